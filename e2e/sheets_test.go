package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

func enqueueSheet(s *testkit.Stack, text string, args ...string) testkit.Exit {
	s.T.Helper()
	return s.RunWith(text, nil, "enqueue", append([]string{"--file", "-", "--kind", "image", "--model", "m"}, args...)...)
}

func TestAFileThatOnlyLooksNewIsRefusedAsAmbiguous(t *testing.T) {
	t.Parallel()
	const signed = "prompt,mask_url\ncat,https://a.example/1.png?w=2&X-Amz-Signature="
	for name, c := range map[string]struct{ first, second string }{
		"fresh signatures":     {signed + "aaa\n", signed + "bbb\n"},
		"an id as a number":    {"id,prompt\n1.10,cat\n", "id,prompt\n1.1,cat\n"},
		"an id as a date":      {"id,prompt\n3-4,cat\n", "id,prompt\n04-Mar,cat\n"},
		"a blank id filled in": {"id,prompt\n,cat\n", "id,prompt\nc1,cat\n"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newLightStack(t, sume{})
			enqueueSheet(s, c.first).OK(t)
			refused := enqueueSheet(s, c.second)
			require.Equal(t, 2, refused.Code)
			require.Regexp(t, `row 2.*--replace.*--again`, refused.Err)
			require.Contains(t, enqueueSheet(s, c.second, "--replace").OK(t), "0 new")
			require.Len(t, listed(s), 1)
			require.Contains(t, enqueueSheet(s, c.second, "--again").OK(t), "1 new")
			require.Contains(t, enqueueSheet(s, c.second, "--again").OK(t), "0 new, 1 already known")
		})
	}
}

func TestAnotherTeamsFileWithTheSamePromptsIsNotTakenForKnown(t *testing.T) {
	s := newLightStack(t, sume{})
	const text = "prompt\ncat\ndog\n"
	enqueueSheet(s, text, "--batch", "web").OK(t)
	refused := enqueueSheet(s, text, "--batch", "ads", "--label", "team=ads")
	require.Equal(t, 2, refused.Code)
	require.Regexp(t, `the batch "web"; --again`, refused.Err)
	require.Contains(t, enqueueSheet(s, text, "--batch", "ads", "--label", "team=ads", "--again").OK(t), "2 new")
	require.Contains(t, enqueueSheet(s, text, "--batch", "ads").OK(t), "0 new, 2 already known")
	require.Len(t, listed(s, "--label", "team=ads"), 2)
}

func TestAQuoteNamesWhatItCannotPriceAndStoresNothing(t *testing.T) {
	s := newMoneyStack(t, sume{BalanceCents: new(int64(50))})
	s.Sume.Script(func(c sumetest.Call) *fault {
		if c.Op == sumetest.Estimate && testkit.Decode[struct{ Model string }](t, c.Body).Model == "rare" {
			return new(refusal(404, "model_not_found"))
		}
		return nil
	})
	const text = "id,kind,model,prompt\nknown,,,a\nb,,,b\nc,,,c\nd,video,v,d\ne,,rare,e\nf,video,v,f\n"
	enqueueSheet(s, text, "--limit", "1").OK(t)
	enqueueSheet(s, text, "--dry-run").OK(t)
	require.Empty(t, s.Sume.Calls(sumetest.Estimate))

	out := enqueueSheet(s, text, "--quote").OK(t)
	require.Regexp(t, `m +2 +\$0.08\nv +2 +\$0.80\ntotal +4 +\$0.88\n(?s).*\$0.50 does not cover.*row 6 \(rare: model_not_found`, out)
	require.Len(t, s.Sume.Calls(sumetest.Estimate), 3)
	keyless := s.RunWith(text, []string{"SUME_API_KEY="}, "enqueue", "--file", "-", "--kind", "image", "--model", "m", "--quote").OK(t)
	require.NotContains(t, keyless, "balance")
	require.EqualValues(t, 1, s.Status().States[sumeq.Queued])
}

func TestARewrittenIDIsNoticedBesideOtherRowsWithItsInput(t *testing.T) {
	s := newLightStack(t, sume{})
	enqueueSheet(s, "id,prompt\n2.10,boat\n2.11,boat\n", "--batch", "a").OK(t)
	enqueueSheet(s, "id,prompt\nb-1,boat\n", "--batch", "b").OK(t)
	const rewritten = "id,prompt\n2.1,boat\n2.11,boat\n"
	require.Contains(t, enqueueSheet(s, rewritten, "--batch", "a").Err, `"2.1" is known as "2.10"`)
	require.Contains(t, enqueueSheet(s, rewritten, "--batch", "a", "--replace").Err, `row 2, "2.1", is taken for the known "2.10"`)
	require.Len(t, listed(s), 3)
}

func TestReplaceWaitsToLearnWhetherARowHasAJob(t *testing.T) {
	s := newLightStack(t, sume{})
	s.Sume.Inject(sumetest.Submit, fault{Status: 503, Code: "overloaded", RetryAfter: "5"})
	enqueueSheet(s, "id,prompt\na,wrong\n", "--batch", "b", "--priority", "low").OK(t)
	s.Start()
	s.AwaitThat("a", "refused", hasError)
	require.NoError(t, s.Client.PauseBatch(t.Context(), "b"))
	require.Contains(t, enqueueSheet(s, "id,prompt\na,right\n", "--batch", "b", "--replace").OK(t), "1 replaced, 0 left as bought")
	require.NoError(t, s.Client.ResumeBatch(t.Context(), "b"))
	require.Equal(t, sumeq.Low, s.Await("a", sumeq.Completed).Priority)
	require.Equal(t, []string{"wrong", "right"}, prompts(s.Sends()))
}

func TestEnqueueWaitSaysWhyARequestIsNotSent(t *testing.T) {
	s := newLightStack(t, sume{})
	s.Start()
	s.Enqueue("first", inBatch("spring"))
	s.Run("sumeqctl", "pause", "--batch", "spring").OK(t)
	waiter, err := rig.Start(t.TempDir(), s.Env(), testkit.Program(t, "enqueue"), strings.Fields("--id a --batch spring --kind image --model m --prompt p --wait")...)
	require.NoError(t, err)
	defer waiter.Kill()
	s.Until("the reason is printed", func() bool { return strings.Contains(waiter.Log(), `"a" is waiting (paused: `) })
	s.Run("sumeqctl", "resume", "--batch", "spring").OK(t)
	s.Until("the record is printed", func() bool { return strings.Contains(waiter.Log(), `"state":"completed"`) })
}

func TestNamingOneOfSeveralIdenticalRowsBuysNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ first, second string }{
		"the other stays blank": {"id,prompt\n,cat\n,cat\n", "id,prompt\nc1,cat\n,cat\n"},
		"both are named":        {"id,prompt\n,cat\n,cat\n", "id,prompt\nc1,cat\nc2,cat\n"},
		"in two batches":        {"id,prompt,batch\n,cat,a\n,cat,b\n", "id,prompt,batch\nc1,cat,b\nc2,cat,a\n"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newLightStack(t, sume{})
			enqueueSheet(s, c.first).OK(t)
			require.Contains(t, enqueueSheet(s, c.second).Err, `"c1" is known as "row-`)
			require.Contains(t, enqueueSheet(s, c.second, "--replace").OK(t), "0 new, 2 already known")
			require.Len(t, listed(s), 2)
		})
	}
}

func TestARowThatIsAddedBesideAnIdenticalOneKeepsItsOwnFields(t *testing.T) {
	t.Parallel()
	for column, c := range map[string]struct {
		known, added string
		of           func(*store.Entry) string
	}{
		"batch":      {"b", "a", func(e *store.Entry) string { return e.Batch }},
		"caller":     {"shop", "ads", func(e *store.Entry) string { return e.Caller }},
		"priority":   {"low", "high", func(e *store.Entry) string { return string(e.Priority) }},
		"label.size": {"s", "m", func(e *store.Entry) string { return e.Labels["size"] }},
		"run_at":     {"2199-02-01T00:00:00Z", "2199-01-01T00:00:00Z", func(e *store.Entry) string { return e.RunAt.Format(time.RFC3339) }},
	} {
		t.Run(column, func(t *testing.T) {
			s := newLightStack(t, sume{})
			first := fmt.Sprintf("prompt,%s\nkite,%s\n", column, c.known)
			enqueueSheet(s, first).OK(t)
			second := first + "kite," + c.added + "\n" // it sorts before the known row
			require.Contains(t, enqueueSheet(s, second, "--again").OK(t), "1 new, 1 already known")
			require.Contains(t, enqueueSheet(s, second).OK(t), "0 new, 2 already known")
			var stored []string
			for e, err := range s.Store.List(t.Context(), store.Filter{}) {
				require.NoError(t, err)
				stored = append(stored, c.of(e))
			}
			require.ElementsMatch(t, []string{c.known, c.added}, stored)
		})
	}
}

func TestARewrittenIDIsNoticedAfterItsRecordIsDeleted(t *testing.T) {
	s := newLightStack(t, sume{})
	enqueueSheet(s, "id,prompt\n007,cat\n,dog\n").OK(t)
	s.Run("sumeqctl", "cancel", "--all", "--yes").OK(t)
	require.NoError(t, s.Store.Forget(t.Context(), time.Now().Add(time.Minute), time.Now().Add(testkit.Patience)))
	require.Empty(t, listed(s))

	const rewritten = "id,prompt\n7,cat\nd1,dog\n"
	require.Regexp(t, `"7" is known as "007"(?s).*"d1" is known as "row-`, enqueueSheet(s, rewritten).Err)
	require.Contains(t, enqueueSheet(s, rewritten, "--replace").OK(t), "0 new, 2 already known")
	require.Contains(t, enqueueSheet(s, "id,prompt\n7,bird\n").OK(t), "1 new")
	require.Contains(t, enqueueSheet(s, "id,prompt\nads-1,dog\n", "--caller", "ads").OK(t), "1 new")
}

func TestAnIDThatIsGivenByAFlagIsTakenAsTyped(t *testing.T) {
	s := newLightStack(t, sume{})
	one := func(args ...string) testkit.Exit {
		return s.Run("enqueue", append(args, "--kind", "image", "--model", "m", "--prompt", "cat", "--batch", "b")...)
	}
	one("--id", "007").OK(t)
	require.Contains(t, one("--id", "7", "--dry-run").Err, "1 new")
	require.Empty(t, one("--id", "7", "--max-usd", "5", "--replace").Err)
	require.Len(t, listed(s), 2)
}

func TestTheRowsAboveAHeaderAreNamedAsSkipped(t *testing.T) {
	s := newLightStack(t, sume{})
	run := enqueueSheet(s, "a red kite\nprompt\nzebra\n")
	require.Contains(t, run.OK(t), "1 new")
	require.Contains(t, run.Err, `row 1 ("a red kite") stands above the header, and is skipped as a title`)
}

func TestABalanceThatIsExactlyEnoughCoversAQuote(t *testing.T) {
	s := newMoneyStack(t, sume{BalanceCents: new(int64(116))}) // 1.16 times 100 is less than 116 in floating point
	out := enqueueSheet(s, "prompt\n"+strings.Repeat("cat\n", 29), "--quote").OK(t)
	require.Regexp(t, `total +29 +\$1.16\n(?s).*The balance is \$1.16`, out)
}

func TestARowThatWasBoughtAgainKeepsItsRecordWhenTheFileGrows(t *testing.T) {
	t.Parallel()
	const header = "prompt,batch,label.size\n"
	for name, c := range map[string]struct{ others, added string }{
		"beside another batch": {"kite,a,\n", "kite,c,\n"},
		"in its own batch":     {"kite,a,l\n", "kite,b,m\n"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newLightStack(t, sume{})
			enqueueSheet(s, header+c.others).OK(t)
			enqueueSheet(s, header+"kite,b,s\n", "--again").OK(t)
			grown := header + "kite,b,s\n" + c.added
			require.Contains(t, enqueueSheet(s, grown, "--again").OK(t), "1 new, 1 already known")
			require.Contains(t, enqueueSheet(s, grown).OK(t), "0 new, 2 already known")
			require.Len(t, listed(s, "--label", "size=s"), 1)
			require.Len(t, listed(s), 3)
		})
	}
}
