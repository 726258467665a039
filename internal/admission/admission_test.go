package admission

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/request"
)

// These tests are short scripts of events. Package scenario plays whole workloads.

type script struct {
	*Admission
	now time.Time
	ids int
}

func newScript() *script {
	s := &script{Admission: New(State{Plan: Plan{Running: 40, Total: 240}, Writes: Budget{Trust: 1}}, Settings{}), now: time.Unix(1e9, 0)}
	s.SetFleet(Fleet{Replicas: []Replica{{KeyMark: "a", Kinds: []string{"image", "video"}}}})
	return s
}

// line reads "kind/model" or "kind/model/batch", of the default caller.
func line(name string) Line { return lineBy(request.DefaultCaller, name) }

func lineBy(caller, name string) Line {
	parts := append(strings.Split(name, "/"), "")
	return Line{Priority: request.Default, Caller: caller, Kind: parts[0], Model: parts[1], Batch: parts[2]}
}

func (s *script) wait(d time.Duration) {
	for end := s.now.Add(d); s.now.Before(end); {
		s.now = s.now.Add(time.Second)
		s.Tick(s.now)
	}
}

// release returns how many grants each line gets, and gives them their slots.
func (s *script) release() map[Line]int {
	counts := map[Line]int{}
	for _, g := range s.Release(s.now) {
		counts[g.Line]++
		s.ids++
		s.Apply(Event{Slot: &SlotChange{ID: fmt.Sprint(s.ids), Slot: &Slot{Line: g.Line, Since: s.now, Accepted: true}}}, s.now)
	}
	return counts
}

// answer answers n different requests of a line. A nil refusal accepts them.
func (s *script) answer(l Line, n int, r *Refusal) {
	for range n {
		s.ids++
		s.now = s.now.Add(time.Millisecond)
		id := fmt.Sprint(s.ids)
		s.Apply(Event{Slot: &SlotChange{ID: id, Slot: &Slot{Line: l, Since: s.now}}}, s.now)
		s.Apply(Event{Answer: &Answer{Call: Submit, ID: id, Line: l, SentAt: s.now, Refusal: r}}, s.now)
		s.Apply(Event{Slot: &SlotChange{ID: id}}, s.now)
	}
}

func (s *script) holds() (names []string) {
	for _, h := range s.Holds {
		names = append(names, strings.TrimSpace(fmt.Sprint(h.Reason, " ", h.Scope.Path(), " ", h.Scope.Batch)))
	}
	return names
}

var (
	overloaded = &Refusal{Cause: Cause{Status: 503, Code: "overloaded"}, Action: retrypolicy.Retry, Effect: retrypolicy.Trouble}
	badInput   = &Refusal{Cause: Cause{Status: 400, Code: "invalid_request"}, Action: retrypolicy.Fix}
)

// fail answers one request in each of as many lines as make a run. pattern has a %d.
func (s *script) fail(caller, pattern string, r *Refusal) {
	for i := range inARun.things {
		s.answer(lineBy(caller, fmt.Sprintf(pattern, i)), 1, r)
	}
}

func TestAHoldWidensWithItsEvidenceAndAlertsOnce(t *testing.T) {
	s := newScript()
	s.answer(line("image/a/one"), inARun.things, overloaded)
	require.Equal(t, []string{"outage image/a one"}, s.holds())
	for _, step := range []struct{ lines, widest string }{
		{"image/a/%d", "outage image/a"}, {"image/%d/one", "outage image/"}, {"%d/c/one", "outage"},
	} {
		require.NotContains(t, s.holds(), step.widest)
		s.fail(request.DefaultCaller, step.lines, overloaded)
		require.Contains(t, s.holds(), step.widest)
	}
	s.wait(time.Minute)
	alerts := s.TakeAlerts()
	require.Len(t, alerts, 1)
	require.Equal(t, Scope{Level: OneCaller, Caller: request.DefaultCaller}, alerts[0].Hold.Scope)
}

func TestASuccessKeepsAHoldNarrow(t *testing.T) {
	s := newScript()
	for _, sick := range []string{"image/a/one", "image/b/one", "video/c/one"} {
		s.answer(line(sick), inARun.things, overloaded)
		s.answer(line("image/a/well"), 1, nil)
	}
	require.Equal(t, []string{"outage image/a one", "outage image/b one", "outage video/c one"}, s.holds())
}

func TestAModelThatStaysDownAfterAWideOutageHidesNoLaterFault(t *testing.T) {
	s := newScript()
	s.SetWaiting(line("image/a"), 100, "")
	s.answer(line("image/a"), inARun.things, overloaded)
	s.answer(line("video/b"), inARun.things, overloaded)
	s.wait(time.Minute)
	s.answer(line("video/b"), 1, nil)
	s.wait(20 * time.Minute)
	s.answer(line("image/well"), 1, nil)
	s.answer(line("image/c"), inARun.things, overloaded)
	s.wait(time.Minute)
	var told []string
	for _, alert := range s.TakeAlerts() {
		told = append(told, fmt.Sprint(alert.Event, " ", alert.Hold.Scope))
	}
	require.Equal(t, []string{"started all sends", "ended all sends", "started sends of image/a", "started sends of image/c"}, told)
}

func TestJobsThatFailSoonerThanTheOthersEndDoNotHoldABatch(t *testing.T) {
	s := newScript()
	s.SetWaiting(line("image/m/b"), 1000, "")
	s.release()
	fail := func(from, step int) {
		for id := from; id <= s.ids; id += step {
			s.Apply(Event{Verdict: &Verdict{ID: fmt.Sprint(id), Failure: &Cause{Code: "content_policy"}}}, s.now)
			s.Apply(Event{Slot: &SlotChange{ID: fmt.Sprint(id)}}, s.now)
		}
	}
	fail(1, 2)
	require.Empty(t, s.holds())
	fail(2, 2)
	require.Equal(t, []string{"rejected image/m b"}, s.holds())
}

func TestTwentyRefusalsWithOneCodeHoldABatch(t *testing.T) {
	s := newScript()
	s.answer(line("image/m/b"), rejectedRun-1, badInput)
	s.answer(line("image/m/b"), 1, nil)
	s.answer(line("image/m/b"), rejectedRun-1, badInput)
	s.answer(line("image/m"), 2*rejectedRun, badInput)
	require.Empty(t, s.holds())
	s.answer(line("image/m/b"), 1, badInput)
	require.Equal(t, []string{"rejected image/m b"}, s.holds())
}

func TestTrialsGoToHighFirstAndThenTakeTurns(t *testing.T) {
	s := newScript()
	s.fail(request.DefaultCaller, "image/m/%d", overloaded)
	high, low := line("image/m"), line("image/m/b")
	high.Priority, low.Priority = request.High, request.Low
	s.SetWaiting(low, 100, "")
	s.SetWaiting(high, 100, "")
	var tried []Line
	for range 45 {
		s.wait(time.Second)
		for _, g := range s.Release(s.now) {
			require.True(t, g.Free && g.LeastTried)
			tried = append(tried, g.Line)
			s.Choose([]Grant{g}, map[Line][]Order{g.Line: {{Line: g.Line}}}, Standings{}, s.now)
		}
	}
	require.Equal(t, []Line{high, low, high, low, high}, tried, "after 2, 4, 8, 13 and 13 s")
}

func TestCallersShareFirstAndThenTheirBatches(t *testing.T) {
	s := newScript()
	of := func(caller, name string) Line {
		l := line(name)
		l.Caller = caller
		s.SetWaiting(l, 1000, "")
		return l
	}
	alone, first, second := of("x", "image/m/1"), of("y", "image/m/1"), of("y", "image/m/2")
	require.Equal(t, map[Line]int{alone: 29, first: 14, second: 14}, s.release())
}

func TestAnUnusedShareGoesToTheOthersAtOnce(t *testing.T) {
	s := newScript()
	s.SetWaiting(line("image/m/small"), 4, "")
	s.SetWaiting(line("image/m/large"), 1000, "")
	require.Equal(t, map[Line]int{line("image/m/small"): 4, line("image/m/large"): 53}, s.release())
}

func TestAPauseIsNoStall(t *testing.T) {
	s := newScript()
	s.fleet.Queued, s.fleet.Paused = []request.Priority{request.Default}, []request.Priority{request.Default}
	s.SetWaiting(line("music/m"), 1, "")
	s.wait(time.Hour)
	require.Empty(t, s.TakeAlerts())

	s.fleet.Paused = nil
	s.wait(time.Hour)
	alerts := s.TakeAlerts()
	require.Len(t, alerts, 1)
	require.Contains(t, alerts[0].Summary, `no running worker has the kind "music"`)
}

func TestAKindThatNoReplicaKnowsIsNoticedWhileOtherWorkMoves(t *testing.T) {
	s := newScript()
	s.SetWaiting(line("music/m"), 1, "")
	for range 180 {
		s.answer(line("image/m"), 1, nil)
		s.wait(time.Minute)
	}
	alerts := s.TakeAlerts()
	require.Len(t, alerts, 1)
	require.Equal(t, "unknown_kind", alerts[0].Hold.Cause.Code)
}

func BenchmarkRelease(b *testing.B) {
	for _, batches := range []int{10, 50_000} {
		b.Run(fmt.Sprint(batches, " batches"), func(b *testing.B) {
			s := newScript()
			for i := range batches {
				s.SetWaiting(line(fmt.Sprint("image/m/", i)), 1<<30, "")
			}
			s.release()
			for oldest := 1; b.Loop(); oldest++ {
				s.Apply(Event{Slot: &SlotChange{ID: fmt.Sprint(oldest)}}, s.now)
				s.release()
			}
		})
	}
}

func TestTrialsCostACallerNoneOfItsShare(t *testing.T) {
	s := newScript()
	dead, healthy, others := lineBy("x", "image/dead/1"), lineBy("x", "image/m"), lineBy("y", "image/m")
	s.answer(dead, inARun.things, overloaded)
	s.SetWaiting(dead, 100, "")
	for range 30 {
		s.wait(10 * time.Second)
		s.answer(dead, 1, overloaded)
	}
	require.Equal(t, []string{"outage image/dead 1"}, s.holds())
	s.SetWaiting(dead, 0, "")
	s.SetWaiting(healthy, 1000, "")
	s.SetWaiting(others, 1000, "")
	granted := s.release()
	require.InDelta(t, granted[others], granted[healthy], 1)
}

func TestWithNoKnownPlanImagesThatStartAtOnceRaiseTheGuess(t *testing.T) {
	sentAfterRounds := func(seenAfter time.Duration) int {
		s := newScript()
		s.Plan = Plan{}
		s.SetWaiting(line("image/m"), 100, "")
		for range 5 {
			s.release()
			s.now = s.now.Add(seenAfter)
			for id, slot := range s.slots {
				started := slot.Slot
				started.Started = true
				s.Apply(Event{Slot: &SlotChange{ID: id, Slot: &started}}, s.now)
			}
		}
		return len(s.slots)
	}
	require.GreaterOrEqual(t, sentAfterRounds(100*time.Millisecond), 40)
	require.Less(t, sentAfterRounds(2*time.Second), smallestTotal, "those may have waited for a slot")
}
