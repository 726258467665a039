package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/request"
)

var partOfA = admission.Account{Caller: "a", Batch: "spring"}

// enqueueSpring enqueues five rows in the batch spring, and returns the standard error.
func enqueueSpring(s *testkit.Stack, prefix, rowsCaller string, args ...string) string {
	s.T.Helper()
	rows := "id,model,prompt,caller\n"
	for i := range 5 {
		rows += fmt.Sprintf("%s%d,m,%[1]s%[2]d,%s\n", prefix, i, rowsCaller)
	}
	args = slices.Concat(strings.Fields("--file - --kind image --batch spring"), args)
	exit := s.RunWith(rows, nil, "enqueue", args...)
	exit.OK(s.T)
	return exit.Err
}

func requireCaps(s *testkit.Stack, batch string, want ...string) {
	s.T.Helper()
	b := testkit.Do(s, ops.CapBatch, ops.CapInput{Part: ops.Part{Name: batch}, DryRun: true})
	limits := slices.DeleteFunc(b.Caps, func(l request.Limit) bool { return l.Batch == "" })
	var got []string
	for _, l := range limits {
		got = append(got, fmt.Sprintf("%s/%d/team=%t", l.Caller, l.USDCents, l.Owner == "team"))
	}
	require.Equal(s.T, want, got)
}

func changeAs(s *testkit.Stack, token, method, path, body string) ops.ChangedBatch {
	s.T.Helper()
	reply := as(s, token, method, "/v1/batches/"+path, body)
	require.Equal(s.T, 200, reply.Status, reply.Body)
	return testkit.Decode[ops.ChangedBatch](s.T, reply.Body)
}

func TestRepeatingAnEnqueueRaisesNoCapAndSaysWhatWould(t *testing.T) {
	s := newMoneyStack(t, sume{})
	require.Empty(t, enqueueSpring(s, "r", "", "--max-usd", "150"))
	s.Run("sumeqctl", "cap", "--batch", "spring", "0.12").OK(t)
	said := enqueueSpring(s, "r", "", "--max-usd", "150")
	require.Contains(t, said, `An operator's cap of $0.12 for the batch "spring" stays`)
	requireCaps(s, "spring", "/12/team=false")
	require.Empty(t, enqueueSpring(s, "r", "default", "--max-usd", "0.08"), "it may lower one")
	s.Start()
	awaitCap(s, admission.Account{Batch: "spring"})
	requireCharged(s, 8)

	_, command, _ := strings.Cut(said, "This does: sumeqctl ")
	s.Run("sumeqctl", strings.Fields(command)...).OK(t)
	s.AwaitCount(sumeq.Completed, 5)
}

func TestAnEnqueueCapsOnlyItsCallersPartOfABatch(t *testing.T) {
	s := newMoneyStack(t, sume{})
	enqueueSpring(s, "a", "", "--caller", "a", "--max-usd", "0.12")
	require.Empty(t, enqueueSpring(s, "b", "", "--caller", "b", "--max-usd", "100"))
	require.Empty(t, enqueueSpring(s, "c", "c", "--max-usd", "0.04"), "every row names its caller")
	require.Contains(t, enqueueSpring(s, "d", "", "--max-usd", "50"), "sumeqctl cap --batch spring --caller a 50.00")
	requireCaps(s, "spring", "/5000/team=false", "a/12/team=false", "b/10000/team=false", "c/4/team=false")
	s.Start()
	s.AwaitCount(sumeq.Completed, 3+5+1+5)
	awaitCap(s, partOfA)
	awaitCap(s, admission.Account{Caller: "c", Batch: "spring"})
	requireCharged(s, 4*(3+5+1+5))

	args := strings.Fields("--file - --kind image --batch spring --caller a --max-usd 1")
	exit := s.RunWith("model,prompt,caller\nm,p,b\n", nil, "enqueue", args...)
	require.Contains(t, exit.Err, `row 2 has the caller "b", whose part --max-usd would not cap`)
	for _, command := range []string{"cap 1", "pause"} {
		exit = s.Run("sumeqctl", strings.Fields(command+" --batch spring --caller default")...)
		require.Equal(t, 2, exit.Code)
		require.Contains(t, exit.Err, "the default caller has no part of its own")
	}
	require.Equal(t, 400, s.HTTP("GET", "/console/actions/cap?batch=spring&caller=default&usd=1", "").Status)
}

func TestATeamCannotLoosenAnOperatorsCap(t *testing.T) {
	s := newMoneyStack(t, sume{})
	a := addCaller(s, "a")
	s.Run("sumeqctl", "cap", "--batch", "spring", "--caller", "a", "0.08").OK(t)
	s.Run("sumeqctl", "cap", "--batch", "spring", "77.77").OK(t)
	enqueueN(s, "a", 5, byCaller("a"), inBatch("spring"))
	s.Enqueue("b", byCaller("b"), inBatch("spring"))
	s.Start(withBothTokens)
	for _, cents := range []string{"10000", "null", "12"} {
		answer := changeAs(s, a, "PUT", "spring/cap", `{"usd_cents":`+cents+`}`)
		require.EqualValues(t, 8, answer.Cap.USDCents)
		require.Equal(t, []string{
			`An operator's cap for the batch "spring" as a whole stays, and binds too.`,
			`An operator's cap of $0.08 for the batch "spring" of the caller "a" stays, and binds.`,
		}, answer.Stays)
	}
	for _, query := range []string{"owner=operator", "caller=b", "caller=nobody&owner=team"} {
		require.Equal(t, 403, as(s, a, "PUT", "/v1/batches/spring/cap?"+query, `{"usd_cents":null}`).Status, query)
	}
	s.Await("b", sumeq.Completed)
	awaitCap(s, partOfA)
	requireCharged(s, 8+4)

	// An operator changes the team's own cap only by naming it.
	require.EqualValues(t, 12, changeAs(s, "api", "PUT", "spring/cap?caller=a", `{"usd_cents":null}`).Cap.USDCents)
	require.Contains(t, s.Run("sumeqctl", "cap", "--batch", "spring", "none").Err, "The team's own cap of $0.12")
	page := textOf(as(s, "admin", "GET", "/console/batches/spring", ""))
	require.Contains(t, page, "The part of a has a cap of $0.12, which its team set.")
	require.Regexp(t, `cap of a +\$0\.12, which its team set`, s.Run("sumeqctl", "status", "--batch", "spring").OK(t))
	requireCaps(s, "spring", "a/12/team=true")
	s.Run("sumeqctl", "cap", "--batch", "spring", "--caller", "a", "--owner", "team", "none").OK(t)
	s.AwaitCount(sumeq.Completed, 6)
}

func TestATeamLiftsOnlyItsOwnPause(t *testing.T) {
	s := newStack(t, sume{})
	a, b := addCaller(s, "a"), addCaller(s, "b")
	s.Start(withBothTokens)
	changeAs(s, a, "PUT", "spring/cap", `{"usd_cents":100}`) // so that the part exists
	changeAs(s, a, "POST", "spring/pause", "")
	s.Enqueue("a1", byCaller("a"), inBatch("spring"))
	s.Enqueue("b1", byCaller("b"), inBatch("spring"))
	s.Await("b1", sumeq.Completed)
	require.Empty(t, changeAs(s, b, "POST", "spring/resume", "").Stays)
	awaitWaiting(s, "a1", "paused:")

	s.Run("sumeqctl", "pause", "--batch", "spring", "--caller", "a").OK(t)
	answer := changeAs(s, a, "POST", "spring/resume", "")
	require.Equal(t, sumeq.BatchPaused, answer.State)
	require.Equal(t, []string{`An operator's pause on the batch "spring" of the caller "a" stays.`}, answer.Stays)
	s.Enqueue("b2", byCaller("b"), inBatch("spring"))
	s.Await("b2", sumeq.Completed)
	require.Zero(t, s.Entry("a1").Attempts)

	changeAs(s, a, "POST", "spring/pause", "")
	require.Empty(t, changeAs(s, "api", "POST", "spring/resume", "").Stays)
	s.Await("a1", sumeq.Completed)
}
