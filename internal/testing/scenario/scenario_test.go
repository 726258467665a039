package scenario

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/request"
	"github.com/sumeq/sumeq/sumetest"
)

// run plays a scenario in a parallel subtest, and hands the fleet to check.
func run(t *testing.T, v Virtual, s Scenario, check func(*testing.T, *Virtual)) {
	t.Run(s.Name, func(t *testing.T) {
		t.Parallel()
		v.Run(s)
		check(t, &v)
	})
}

func (v *Virtual) count(state request.State) int {
	return len(slices.DeleteFunc(slices.Clone(v.Requests), func(r request.Record) bool { return r.State != state }))
}

func (v *Virtual) alertEvents() (events []string) {
	for _, alert := range v.Alerts {
		events = append(events, alert.Event)
	}
	return events
}

func TestTheSlotsStayBusy(t *testing.T) {
	for _, s := range SlotBound() {
		run(t, Virtual{}, s, func(t *testing.T, v *Virtual) {
			require.GreaterOrEqual(t, v.Busy(), 0.98)
			require.LessOrEqual(t, v.RefusalsPer100(), 1.0)
			require.LessOrEqual(t, v.UrgentWait(0.5), 5*time.Second+s.Sume.StartDelay)
			require.Empty(t, v.Alerts)
		})
	}
}

func TestSumesQueueIsAsShortAsTheMeasuredDelayAllows(t *testing.T) {
	for webhooks, wait := range map[bool]time.Duration{true: 300 * time.Millisecond, false: 1200 * time.Millisecond} {
		run(t, Virtual{}, UrgentBehindImages(webhooks), func(t *testing.T, v *Virtual) {
			t.Log(v.Busy(), v.UrgentWait(0.5))
			require.LessOrEqual(t, v.UrgentWait(0.5), wait)
			require.GreaterOrEqual(t, v.Busy(), 0.97)
		})
		run(t, Virtual{}, OnlyImages(webhooks), func(t *testing.T, v *Virtual) { require.GreaterOrEqual(t, v.Busy(), 0.99) })
	}
}

func TestTheSlotsFillAgainSoonAfterWebhooksStop(t *testing.T) {
	behindVideos := WebhooksStop()
	behindVideos.Name, behindVideos.Work = "videos", []Work{videos(time.Minute, 500)}
	for _, s := range []Scenario{WebhooksStop(), behindVideos} {
		for s.Seed = range 5 {
			run(t, Virtual{}, s, func(t *testing.T, v *Virtual) {
				t.Log(v.FullAgainAfter(v.WebhooksEnd))
				require.LessOrEqual(t, v.FullAgainAfter(v.WebhooksEnd), 15*time.Second)
			})
		}
	}
}

func TestAStartDelayAtSumeDoesNotLengthenItsQueue(t *testing.T) {
	for _, delay := range []time.Duration{9 * time.Second, 15 * time.Second} {
		s := underBacklog(delay.String(), sumetest.Config{Running: 40, StartDelay: delay}, imageTime)
		run(t, Virtual{}, s, func(t *testing.T, v *Virtual) {
			require.GreaterOrEqual(t, v.Busy(), 0.98)
			require.LessOrEqual(t, v.UrgentWait(0.5), delay+3*time.Second)
		})
	}
}

func TestTheWriteBudgetIsUsed(t *testing.T) {
	for _, s := range WriteBound() {
		run(t, Virtual{}, s, func(t *testing.T, v *Virtual) {
			require.GreaterOrEqual(t, v.WritesUsed(), 0.95)
			require.Less(t, v.UrgentWait(0.5), time.Second)
			if !s.Sume.HideLimits { // otherwise only a refusal can show the limit
				require.Empty(t, v.Refusals)
			}
		})
	}
}

func TestHighStartsAtOnceBehindVideos(t *testing.T) {
	for _, videoTime := range []time.Duration{time.Minute, 5 * time.Minute} {
		run(t, Virtual{}, UrgentBehindVideos(videoTime, 20*time.Minute), func(t *testing.T, v *Virtual) {
			require.Less(t, v.UrgentWait(0.5), time.Second)
			require.LessOrEqual(t, v.UrgentWait(0.95), 5*time.Second)
			require.GreaterOrEqual(t, v.Busy(), 0.95)
		})
		s := UrgentAfterQuiet(videoTime, 15*time.Minute, 9)
		s.Length += 10 * time.Minute
		run(t, Virtual{}, s, func(t *testing.T, v *Virtual) {
			require.LessOrEqual(t, v.UrgentTurnovers(), 3)
			require.Zero(t, v.Admission.SlotsForHigh, "with no high traffic no slot is kept")
		})
	}
}

func TestHealthyWorkPassesAModelInTrouble(t *testing.T) {
	for _, s := range []Scenario{ModelDown(), ModelRetired(), ModelSits()} {
		run(t, Virtual{}, s, func(t *testing.T, v *Virtual) {
			require.GreaterOrEqual(t, v.Busy(), 0.98)
			require.LessOrEqual(t, v.RefusalsBefore(time.Minute), 100)
			if s.Work[0].Fault != nil {
				require.Equal(t, []string{admission.Started}, v.alertEvents())
			}
		})
	}
}

func TestHighJobsThatSitLeaveRoomForOtherWork(t *testing.T) {
	s := ModelSits()
	s.Work[0].Priority = request.High
	run(t, Virtual{}, s, func(t *testing.T, v *Virtual) { require.GreaterOrEqual(t, v.Busy(), 0.98) })
}

func TestLongJobsOfLowPriorityDoNotCrowdOutDefault(t *testing.T) {
	s := Scenario{Name: "low videos", Sume: largestPlan, Length: 10 * time.Minute, Work: []Work{images(Second, backlog), videos(5*time.Minute, 500)}}
	s.Work[0].Priority = request.Default
	run(t, Virtual{}, s, func(t *testing.T, v *Virtual) { require.InDelta(t, 0.2, v.Share(Backlog), 0.05) })
}

func TestBatchesShareTheSlots(t *testing.T) {
	run(t, Virtual{}, SecondBatch(), func(t *testing.T, v *Virtual) { require.LessOrEqual(t, v.Stretch(Second), 1.2) })
	run(t, Virtual{}, ImagesBesideVideos(), func(t *testing.T, v *Virtual) { require.InDelta(t, 0.5, v.Share(Second), 0.05) })
}

func TestAnOutageOfAnyLengthArchivesNothingAndIsOneIncident(t *testing.T) {
	for _, c := range []struct {
		requests int
		lasts    time.Duration
		share    float64
	}{{2, 6 * time.Hour, 1}, {9, 150 * time.Second, 1}, {9, 6 * time.Hour, 1}, {1000, 6 * time.Hour, 1}, {1000, 150 * time.Second, 2.0 / 3}} {
		work := images(Backlog, c.requests)
		work.Fault, work.FaultShare, work.FaultEnds = &sumetest.Fault{Status: 500, Code: "internal_error"}, c.share, c.lasts
		s := Scenario{Name: fmt.Sprint(c), Sume: largestPlan, Length: c.lasts + 10*time.Minute, Work: []Work{work}}
		run(t, Virtual{KillLeaderEvery: 50 * time.Minute}, s, func(t *testing.T, v *Virtual) {
			require.Equal(t, c.requests, v.count(request.Completed))
			require.Equal(t, []string{admission.Started, admission.Ended}, v.alertEvents())
		})
	}
}

func TestSumeGoingDownUnderFullSlotsAlertsWithinHalfAMinute(t *testing.T) {
	const from, until = time.Minute, 4 * time.Hour
	down := Spell{Calls: []sumetest.Op{sumetest.Status}, Fault: sumetest.Fault{Status: 502}, From: from, Until: until}
	work := Work{Name: Backlog, Video: true, Priority: request.Low, Count: 40, JobTime: 10 * time.Minute}
	run(t, Virtual{Spells: []Spell{down}}, Scenario{Name: "hours", Sume: largestPlan, Length: until + 5*time.Minute, Work: []Work{work}}, func(t *testing.T, v *Virtual) {
		require.Equal(t, []string{admission.Started, admission.Ended}, v.alertEvents())
		require.Less(t, v.Alerts[0].At.Sub(epoch), from+30*time.Second)
		require.Equal(t, 40, v.count(request.Completed))
	})
}

func TestWorkThatStandsStillAlertsOnce(t *testing.T) {
	hanging := Work{Name: Backlog, Video: true, Priority: request.Low, Count: 100, JobTime: 10 * time.Hour}
	run(t, Virtual{}, Scenario{Name: "jobs hang", Sume: largestPlan, Length: 50 * time.Minute, Work: []Work{hanging}}, func(t *testing.T, v *Virtual) {
		require.Len(t, v.Alerts, 2)
		require.Equal(t, []string{"job_overdue", "stalled"}, []string{v.Alerts[0].Hold.Cause.Code, v.Alerts[1].Hold.Cause.Code})
		require.InDelta(t, 30, v.Alerts[0].At.Sub(epoch).Minutes(), 0.5, "until then they may be ordinary long videos")
	})
}

func randomScenario(seed uint64) (Scenario, Virtual) {
	random := rand.New(rand.NewPCG(seed, 2))
	pick := func(choices ...int) int { return choices[random.IntN(len(choices))] }
	s := Scenario{Name: fmt.Sprint("seed ", seed), Seed: seed, Length: 3 * time.Hour, Sume: sumetest.Config{
		Running: pick(2, 10, 40), Writes: pick(120, 1200), SlidingWindow: pick(0, 1) == 0,
		SubmitTime: time.Duration(pick(0, 0, 3)) * time.Second, StartDelay: time.Duration(pick(0, 0, 8)) * time.Second,
	}}
	for i := range 2 + random.IntN(4) {
		w := Work{
			Name: fmt.Sprint("w", i), Video: pick(0, 1) == 0, Priority: request.Priorities()[random.IntN(3)], Count: pick(1, 10, 80),
			At: time.Duration(random.IntN(100)) * time.Second, Every: time.Duration(pick(0, 0, 3)) * time.Second, JobTime: time.Duration(pick(1, 5, 30)) * time.Second,
		}
		if w.Count > 1 && random.IntN(4) == 0 {
			w.Fault, w.FaultEnds = &sumetest.Fault{Status: 503, Code: "overloaded", RetryAfter: "3"}, w.At+time.Duration(pick(5, 600))*time.Second
		}
		s.Work = append(s.Work, w)
	}
	return s, Virtual{Settings: admission.Settings{MaxJobs: pick(0, 0, 3, 20), MaxWritesPerMinute: pick(0, 0, 30)}, KillLeaderEvery: time.Duration(pick(17, 600)) * time.Second}
}

func TestAnyMixKeepsToEveryLimitStarvesNoLineAndLeaksNoSlot(t *testing.T) {
	for seed := range uint64(30) {
		s, fleet := randomScenario(seed)
		run(t, fleet, s, func(t *testing.T, v *Virtual) {
			require.Zero(t, v.PastLimit, "sends that Sume refused for its plan or its rate limit")
			if most := v.Settings.MaxJobs; most > 0 {
				require.LessOrEqual(t, v.MostHeld, most)
			}
			sends := slices.Clone(v.Refusals)
			for _, j := range v.Jobs {
				sends = append(sends, j.Created)
			}
			slices.Sort(sends)
			for i, most := 0, v.Settings.MaxWritesPerMinute; most > 0 && i+most < len(sends); i++ {
				require.GreaterOrEqual(t, sends[i+most]-sends[i], time.Minute)
			}
			require.Equal(t, len(v.Requests), v.count(request.Completed))
			require.Len(t, v.Jobs, len(v.Requests))
			require.Empty(t, v.Admission.Holds)
			require.Zero(t, v.Admission.Held())
		})
	}
}
