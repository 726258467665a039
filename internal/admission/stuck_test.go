package admission

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/request"
)

func onSmallestPlan() *script {
	s := newScript()
	s.Plan = Plan{Running: 2, Total: 12}
	return s
}

// sendAndSit returns how many jobs are sent in a minute in which Sume starts none.
func (s *script) sendAndSit() int {
	before := s.Held()
	for range 12 {
		s.release()
		s.wait(5 * time.Second)
		for id, used := range s.slots {
			slot := used.Slot
			slot.QueuedAt = s.now
			s.Apply(Event{Slot: &SlotChange{ID: id, Slot: &slot}}, s.now)
		}
	}
	return s.Held() - before
}

// completeLatest has the job that was sent last run to its end.
func (s *script) completeLatest() {
	id := fmt.Sprint(s.ids)
	s.Apply(Event{Verdict: &Verdict{ID: id, Completed: true, Timed: true, Ran: 5}}, s.now)
	s.Apply(Event{Slot: &SlotChange{ID: id}}, s.now)
}

func TestWorkThatStartsNothingTakesAThirdOfTheQueueAndThenOneJobForEachBatch(t *testing.T) {
	for _, priority := range request.Priorities() {
		s := onSmallestPlan()
		var sent []int
		for _, l := range []Line{lineBy("a", "image/m"), lineBy("a", "video/v"), lineBy("b", "image/m")} {
			l.Priority = priority
			s.SetWaiting(l, 100, "")
			sent = append(sent, s.sendAndSit())
		}
		require.Equal(t, []int{3, 1, 1}, sent, priority)
	}
}

func TestOnlyTwoBatchesOfAModelThatStartsNothingAreTried(t *testing.T) {
	s := onSmallestPlan()
	s.SetWaiting(line("image/m/first"), 100, "")
	s.sendAndSit()
	for i := range 100 {
		s.SetWaiting(line(fmt.Sprint("image/m/", i)), 1, "")
	}
	require.Equal(t, 1, s.sendAndSit())
}

func TestABatchGetsTheSlotsOnceItsFirstJobHasStarted(t *testing.T) {
	for _, priority := range []request.Priority{request.High, request.Default} {
		s, stuck, well := newScript(), line("video/m/stuck"), line("video/m/well")
		stuck.Priority, well.Priority = priority, priority
		s.SetWaiting(stuck, 1000, "")
		s.sendAndSit()
		s.SetWaiting(well, 1000, "")
		require.Equal(t, map[Line]int{well: 1}, s.release())
		s.completeLatest()
		require.GreaterOrEqual(t, s.release()[well], s.Plan.Running, priority)
	}
}

func TestABatchWhoseJobsStopStartingLeavesRoomToFillTheSlots(t *testing.T) {
	for _, priority := range []request.Priority{request.High, request.Default} {
		s, l := newScript(), line("image/m")
		l.Priority = priority
		s.noteStart(l, s.now)
		s.SetWaiting(l, 1000, "")
		require.LessOrEqual(t, s.sendAndSit(), int(s.room(request.Default))-64, priority)
	}
}

// successor returns the next dispatcher, which has only the state and the records.
func (s *script) successor() *script {
	var slots []SlotChange
	for id, used := range s.slots {
		slots = append(slots, SlotChange{ID: id, Slot: &used.Slot})
	}
	next := &script{Admission: Resume(s.State, Settings{}, slots, nil, s.now), now: s.now, ids: s.ids}
	next.SetFleet(s.fleet)
	return next
}

func TestANewDispatcherKnowsWhichJobsAreStuck(t *testing.T) {
	s := onSmallestPlan()
	s.SetWaiting(line("image/stuck"), 100, "")
	s.sendAndSit()
	s = s.successor()
	s.SetWaiting(line("image/well"), 1, "")
	require.Len(t, s.release(), 1)
}

func TestANewDispatcherTakesNoJobThatHasEndedForAnotherApplications(t *testing.T) {
	s := onSmallestPlan().successor()
	counts := Counts{MaxRunning: 2, MaxQueued: 10, Running: 2, Queued: 2, Counted: true}
	s.Apply(Event{Answer: &Answer{Call: Submit, SentAt: s.now.Add(-5 * time.Second), Counts: counts}}, s.now)
	require.Zero(t, s.Plan.Others)
}
