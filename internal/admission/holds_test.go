package admission

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/request"
)

var (
	forbidden = &Refusal{Cause: Cause{Code: "forbidden"}, Action: retrypolicy.Fix, Effect: retrypolicy.HoldKind}
	tooDear   = &Refusal{Cause: Cause{Code: "no_funds"}, Action: retrypolicy.Fix, Effect: retrypolicy.HoldFunds}
)

// constants returns the values of a file's constants of one type.
func constants[T ~string](t *testing.T, file, typeName string) (values []T) {
	parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, 0)
	require.NoError(t, err)
	for node := range ast.Preorder(parsed) {
		if spec, ok := node.(*ast.ValueSpec); ok && fmt.Sprint(spec.Type) == typeName && len(spec.Values) == 1 {
			value, err := strconv.Unquote(spec.Values[0].(*ast.BasicLit).Value)
			require.NoError(t, err)
			values = append(values, T(value))
		}
	}
	require.NotEmpty(t, values)
	return values
}

func TestEveryReasonHasOneRule(t *testing.T) {
	require.ElementsMatch(t, constants[Reason](t, "reasons.go", "Reason"), Reasons())
}

func TestEveryPeriodHasARow(t *testing.T) {
	var everyCap Settings
	for _, field := range reflect.ValueOf(&everyCap).Elem().Fields() {
		if cents := reflect.ValueOf(new(int64)); field.Type() == cents.Type() {
			field.Set(cents)
		}
	}
	for _, p := range constants[Period](t, "limit.go", "Period") {
		require.Contains(t, periods, p)
		if row := periods[p]; p != ForLife {
			require.NotContains(t, []string{row.layout, row.per, row.ends, row.setting, row.flag}, "", p)
			require.True(t, slices.ContainsFunc(everyCap.Limits(), func(l Limit) bool { return l.Period == p }),
				"Settings.Limits leaves out the fleet's cap for %q", p)
		}
	}
}

func TestAPeriodsDaysAreUTCs(t *testing.T) {
	now := time.Date(2027, 3, 3, 0, 30, 0, 0, time.FixedZone("", 3600))
	require.Equal(t, []string{"2027-03-02"}, PerDay.Days(now))
	require.Equal(t, []string{"2027-03-02", "2027-03-01"}, PerMonth.Days(now))
	require.Empty(t, ForLife.Days(now))
}

func TestAHoldNeverCoversACallerThatHasNotFailed(t *testing.T) {
	for _, r := range []*Refusal{overloaded, forbidden, tooDear} {
		s := newScript()
		for _, pattern := range []string{"image/m/%d", "image/%d", "%d/m"} {
			s.fail("a", pattern, r)
		}
		require.NotEmpty(t, s.holds(), r.Code)
		s.SetWaiting(lineBy("a", "image/m/next"), 10, "")
		s.SetWaiting(lineBy("b", "image/m"), 10, "")
		require.Equal(t, map[Line]int{lineBy("b", "image/m"): 10}, s.release(), r.Code)
	}
}

func TestAForbiddenModelHoldsNoOther(t *testing.T) {
	s := newScript()
	s.answer(line("image/no"), 30, forbidden)
	s.SetWaiting(line("image/no"), 3000, "")
	s.SetWaiting(line("image/yes"), 50, "")
	require.Equal(t, map[Line]int{line("image/yes"): 50}, s.release())
}

func TestAnEmptyBalanceHoldsEveryCaller(t *testing.T) {
	s, noMoney := newScript(), *tooDear
	noMoney.NoMoney = true
	s.answer(lineBy("a", "image/m"), 1, &noMoney)
	s.SetWaiting(lineBy("b", "video/v"), 10, "")
	require.Empty(t, s.release())
}

func TestALineThatACapStopsUsesUpNoTrial(t *testing.T) {
	caps, noMoney := map[Account]int64{}, *tooDear
	noMoney.NoMoney = true
	for i := range 8 {
		caps[Account{Batch: fmt.Sprint(i)}] = 0
	}
	b := newBank(caps)
	b.answer(lineBy("a", "image/m"), 1, &noMoney)
	for account := range caps {
		b.enqueue("a", account.Batch, 4, 1)
	}
	b.round()
	b.enqueue("a", "fits", 4, 1)
	for range int(costlyTrials.first) + len(caps) { // a round has one trial
		b.round()
	}
	require.Equal(t, 1, b.sent)
	require.Empty(t, b.holds())
}

func TestUnderACapATrialReusesWhatIsReserved(t *testing.T) {
	b := newBank(map[Account]int64{{}: 5000})
	l := b.enqueue("a", "", 400, 10)
	b.answer(l, inARun.things, overloaded)
	inDoubt := &b.queues[l][0]
	inDoubt.Attempts, inDoubt.Reserved = 3, 400
	b.change(l, func(s *Standing) { s.Reserved = 400 })
	id := inDoubt.ID
	b.wait(seconds(cheapTrials.first))
	picks := b.grant()
	require.Len(t, picks, 1)
	require.Equal(t, id, picks[0].ID)
	require.EqualValues(t, 400, b.accounts[Account{}].Reserved)
}

func TestAHoldWithNothingBehindItNeedsNobody(t *testing.T) {
	s := newScript()
	s.answer(line("image/m"), 1, forbidden)
	s.SetWaiting(line("image/m"), 1, "")
	s.wait(time.Minute)
	require.False(t, s.Holds[0].Idle)
	s.SetWaiting(line("image/m"), 0, "")
	s.wait(busyFor + time.Second)
	require.True(t, s.Holds[0].Idle)
}

// occupy gives n slots to a line, as each poll would report them.
func (s *script) occupy(n int, slot Slot) {
	for i := range n {
		s.Apply(Event{Slot: &SlotChange{ID: fmt.Sprint("job", i), Slot: &slot}}, s.now)
	}
}

func TestLongJobsThatRunAreNoStall(t *testing.T) {
	s := newScript()
	s.fleet.Queued = []request.Priority{request.Default}
	s.SetWaiting(line("video/m"), 100, "")
	s.occupy(40, Slot{Line: line("video/m"), Since: s.now, Accepted: true, Started: true})
	s.wait(10 * time.Minute)
	require.Empty(t, s.codes())
}

func TestAFloodOfHighPriorityAlertsOnce(t *testing.T) {
	s, high := newScript(), line("image/m")
	high.Priority = request.High
	s.SetWaiting(high, 100_000, "")
	s.SetWaiting(line("image/m"), 1, "")
	for range 20 * 6 {
		for _, g := range s.Release(s.now) {
			require.Equal(t, high, g.Line)
			s.Choose([]Grant{g}, map[Line][]Order{high: {{Line: high}}}, Standings{}, s.now)
		}
		s.wait(10 * time.Second)
	}
	require.Equal(t, []string{"starved"}, s.codes())
	require.Len(t, s.Warnings, 1)
	s.SetWaiting(line("image/m"), 0, "")
	s.wait(2 * reportedFor)
	require.Empty(t, s.Warnings)
}

func TestAnOutageNeedsAPersonFromItsAlertOn(t *testing.T) {
	s := newScript()
	s.SetWaiting(line("image/m"), 100, "")
	s.answer(line("image/m"), inARun.things, overloaded)
	require.False(t, s.HoldStatuses()[0].NeedsPerson)
	s.wait(11 * time.Second)
	require.Len(t, s.TakeAlerts(), 1)
	require.True(t, s.HoldStatuses()[0].NeedsPerson)
}

func TestATrialForMoneyGoesToTheLeastTriedRequest(t *testing.T) {
	s, l := newScript(), line("image/m")
	s.answer(l, 1, &Refusal{Cause: Cause{Status: 402}, Effect: retrypolicy.HoldFunds, NoMoney: true})
	s.SetWaiting(l, 10, "")
	s.wait(time.Minute)
	require.Equal(t, []Grant{{Line: l, LeastTried: true}}, s.Release(s.now))
}

func TestNoSlotIsKeptForUrgentJobsThatFail(t *testing.T) {
	s, high := newScript(), line("video/m")
	high.Priority = request.High
	s.occupy(1, Slot{Line: high, Since: s.now, Accepted: true})
	require.Positive(t, s.slotsForHigh(s.now))
	s.Apply(Event{Verdict: &Verdict{ID: "job0", Failure: &Cause{Code: "job_failed"}}}, s.now)
	require.Zero(t, s.slotsForHigh(s.now))
}

func TestHighPriorityStarvesTheOthersEvenWhileSumeRefusesIt(t *testing.T) {
	s, high := newScript(), line("image/m")
	high.Priority = request.High
	s.SetWaiting(line("image/m"), 1, "")
	for range 12 {
		s.countSend(high, s.now)
		s.answer(high, 1, &Refusal{Effect: retrypolicy.Full, Until: s.now.Add(30 * time.Second)})
		require.Empty(t, s.Release(s.now))
		s.wait(30 * time.Second)
	}
	require.Equal(t, []string{"starved"}, s.codes())
}

func TestARareSendBesideAFloodOfHighPriorityDoesNotHideIt(t *testing.T) {
	s, high := newScript(), line("image/m")
	high.Priority = request.High
	s.SetWaiting(high, 100_000, "")
	s.SetWaiting(line("image/m"), 100, "")
	for minute := range 10 {
		s.release()
		s.countSend(high, s.now)
		if minute%4 == 0 {
			s.countSend(line("image/m"), s.now)
		}
		s.wait(time.Minute)
	}
	require.Equal(t, []string{"starved"}, s.codes())
}
