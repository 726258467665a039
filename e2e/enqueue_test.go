package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

func TestOneProcessEnqueuesAnotherSubmitsAndTheResultIsReadBack(t *testing.T) {
	s := newRealStack(t, sume{JobTime: 100 * time.Millisecond, CostDelay: 700 * time.Millisecond})
	s.Spawn()
	out := s.Run("enqueue", "--kind", "video", "--model", "m", "--prompt", "waves", "--input", `{"duration":4}`, "--label", "team=a;b", "--wait").OK(t)
	id, printed, _ := strings.Cut(out, "\n")
	rec := testkit.Decode[sumeq.Record](t, printed)
	require.Equal(t, id, rec.ID)
	require.EqualValues(t, 40, *rec.CostUSDCents)
	require.Equal(t, map[string]string{"team": "a;b"}, rec.Labels)
	require.Equal(t, `{"duration":4,"model":"m","prompt":"waves"}`, s.Sends()[0].Body)
	require.Equal(t, rec, testkit.Decode[sumeq.Record](t, s.HTTP("GET", "/v1/requests/"+id, "").Body))

	s.Sume.Inject(sumetest.Submit, refusal(400, "invalid_request"))
	exit := s.Run("enqueue", "--id", "bad", "--kind", "image", "--prompt", "p", "--wait")
	require.Equal(t, 5, exit.Code)
	require.Contains(t, exit.Err, s.Sends()[1].RequestID)
	require.Equal(t, 2, s.Run("enqueue", "--id", "bad", "--kind", "image", "--prompt", "another").Code)
	require.Contains(t, s.Run("enqueue", "--kind", "image", "--input", `{"mode":"sync"}`).Err, "input.mode")
}

func TestAFileIsCheckedWholeAndARepeatBuysNothingTwice(t *testing.T) {
	s := newLightStack(t, sume{})
	file := func(text string, more ...string) testkit.Exit {
		return s.RunWith(text, nil, "enqueue", append([]string{"--file", "-", "--kind", "video", "--model", "m", "--batch", "b"}, more...)...)
	}
	bad := file("prompt,duration,priority\nkite,4,low\nboat,long,low\nfox,4,urgent\n")
	require.Equal(t, 2, bad.Code)
	require.Contains(t, bad.Err, "row 3, column duration")
	require.Contains(t, bad.Err, "row 4, column priority")

	const clean = "prompt,duration\nkite,4\nboat,5\nkite,4\n"
	dry := file(clean, "--dry-run")
	require.Len(t, strings.Split(strings.TrimSpace(dry.OK(t)), "\n"), 3)
	require.Contains(t, dry.Err, "3 new, 0 already known, 0 conflicting")
	require.Zero(t, s.Status().States[sumeq.Queued])

	require.Contains(t, file(clean, "--limit", "2").OK(t), "2 new, 0 already known")
	require.Contains(t, file("\ufeffDuration;Prompt\r\n5;boat\r\n4,0;kite\r\n4;kite\r\n").OK(t), "1 new, 2 already known")
	s.Start()
	waited := file(clean, "--wait")
	require.Equal(t, 3, strings.Count(waited.OK(t), `"state":"completed"`))
	require.Contains(t, waited.Err, "0 new, 3 already known")
	s.RequireCharges(3)

	file("id,prompt\nx,one\n").OK(t)
	conflict := file("id,prompt\ny,new\nx,two\n")
	require.Equal(t, 2, conflict.Code)
	require.Contains(t, conflict.Err, "row 3, column id")
	require.Contains(t, conflict.Err, "1 new, 0 already known, 1 conflicting")
	_, err := s.Client.Get(t.Context(), "y")
	require.ErrorIs(t, err, sumeq.ErrNotFound)
}

func TestASlipOfTheHandOrOfASpreadsheetBuysNothing(t *testing.T) {
	s := newLightStack(t, sume{})
	file := func(text string) testkit.Exit {
		return s.RunWith(text, nil, "enqueue", "--file", "-", "--kind", "image", "--model", "m")
	}
	file("id,prompt\n007,cat\n").OK(t)
	require.Contains(t, file("id,prompt\n7,cat\n").Err, `"7" is known as "007"`)
	file("id,prompt\n7,dog\n").OK(t)
	for _, args := range [][]string{{"--id", ""}, {"--file", ""}, {"--limit", "0"}, {"--id", "a", "--id", "b"}, {"--id", "7", "--dry-run"}} {
		require.Equal(t, 2, s.Run("enqueue", append(args, "--kind", "image", "--prompt", "p")...).Code, args)
	}
	require.Equal(t, 2, s.Run("sumeqctl", "cancel", "--batch", "", "--state", "queued", "--yes").Code)
	require.Contains(t, s.Run("sumeqctl", "cancel", "7", "--batch", "other", "--yes").Err, "does not match")
	require.EqualValues(t, 2, s.Status().States[sumeq.Queued])

	s.Cancel("7")
	require.Contains(t, file("id,prompt\n7,dog\n").Err, "1 known row(s) ended with no result")

	file("prompt,label.sku\nsame,B\n").OK(t)
	require.Contains(t, file("prompt,label.sku\nsame,B\nsame,A\n").OK(t), "1 new, 1 already known")
	require.Len(t, listed(s, "--label", "sku=A"), 1)
	require.Len(t, listed(s, "--label", "sku=B"), 1)
}

func TestABadSettingStopsTheWorkerAndIsNamed(t *testing.T) {
	s := newLightStack(t, sume{})
	help := s.Run("worker", "--help").OK(t)
	for _, setting := range []string{
		"SUME_API_KEY=", "SUME_API_KEY=two TOPSECRET", "SUME_API_KEY_FILE=/no/such/file", "SUME_API_BASE_URL=http://api.example",
		"REDIS_URL=redis://:TOPSECRET^@host", "REDIS_URL=redis://:12/TOPSECRET@host", "REDIS_URL=mysql://:TOPSECRET@host", "SUMEQ_LISTEN=0.0.0.0:8080", "SUMEQ_LISTEN=:8080", "SUMEQ_LISTEN=8080",
		"SUMEQ_MAX_ATTEMPTS=0", "SUMEQ_MAX_ATTEMPTS=many", "SUMEQ_RETENTION=30days", "SUMEQ_LOG_LEVEL=loud",
		"SUMEQ_ROUTES=music=https://evil.example/x", "SUMEQ_ROUTES=music=/v1/../x", "SUMEQ_ALERT_URL=hooks.example/TOPSECRET",
		"SUMEQ_CALLBACK_ALLOW=https://a.example", "SUMEQ_CALLBACK_ALLOW=https://a.example/path", "SUMEQ_CALLBACK_SECRET=TOPSECRET!",
	} {
		exit := s.RunWith("", []string{"SUME_API_KEY=sume_live_TOPSECRET", setting}, "worker") // the simulator's key may use plain http
		name, _, _ := strings.Cut(setting, "=")
		require.Equal(t, 2, exit.Code, setting)
		require.Contains(t, exit.Err, name)
		require.NotContains(t, exit.Err, "TOPSECRET")
		require.Contains(t, help, name)
	}
}

// This test is not parallel, so the programs are built before the others begin and the compiler starves none of them.
func TestEachProgramNamesItsVersion(t *testing.T) {
	s := testkit.New(t, sume{})
	for _, program := range []string{"worker", "enqueue", "sumeqctl", "sumesim"} {
		require.Contains(t, s.Run(program, "--version").OK(t), program+" ")
	}
}
