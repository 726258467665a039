package lifecycle

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/when"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/request"
)

// A walk takes one request through random faults, against the least helpful Sume that sumeq allows for: its job
// list lags, overlapping submits make two jobs, it forgets keys after an hour, and it may repeat a 402 or a dead job.
type walk struct {
	Request
	random *rand.Rand
	jobs   []*fakeJob
	// refusedKeys have met a 402, which Sume repeats if remembers402 is set.
	refusedKeys           map[string]bool
	remembers402, noMoney bool
	// stopped means that a cancel stands. earliest is the end of Sume's last wait.
	stopped  bool
	earliest time.Time
	trace    []string
}

type fakeJob struct {
	id, key, status      string
	created, submitEnded time.Time
}

func (w *walk) chance(percent int) bool { return w.random.IntN(100) < percent }

func refusal(status int, code string, wait float64) sumeclient.Reply {
	return sumeclient.Reply{Status: status, Refusal: &sumeclient.Refusal{Status: status, Code: code, HeaderWait: sumeclient.Number{Value: wait, OK: true}}}
}

// accept is what Sume does with a submit that reaches it, and that it works on for that long.
func (w *walk) accept(working time.Duration) sumeclient.Reply {
	key := w.IdempotencyKey
	for _, j := range slices.Backward(w.jobs) {
		if j.key == key && !w.Now.Before(j.submitEnded) && w.Now.Sub(j.created) <= keyTrustedFor {
			return sumeclient.Reply{Status: 202, Job: sumeclient.Job{ID: j.id, Status: j.status}}
		}
	}
	if w.noMoney || (w.remembers402 && w.refusedKeys[key]) {
		w.refusedKeys[key] = true
		reply := refusal(402, "insufficient_funds", 0)
		reply.Refusal.Details.RequiredUSD = sumeclient.Number{Value: 0.04, OK: true}
		return reply
	}
	j := &fakeJob{fmt.Sprint("job", len(w.jobs)), key, sumeclient.Queued, w.Now, w.Now.Add(working)}
	w.jobs = append(w.jobs, j)
	return sumeclient.Reply{Status: 202, Job: sumeclient.Job{ID: j.id, Status: j.status}}
}

func (w *walk) send(t *testing.T) {
	w.Grant(admission.Pick{Free: w.chance(20)})
	w.Claim("key", true)
	if !w.Sending() {
		return
	}
	require.False(t, w.stopped, "sent after a cancel: %v", w.trace)
	require.False(t, w.Now.Before(w.earliest), "sent early: %v", w.trace)
	var reply sumeclient.Reply
	switch n := w.random.IntN(10); {
	case n < 3: // the worker or the connection dies while Sume works
		if w.chance(60) {
			w.accept(10 * time.Second)
		}
		reply = refusal(0, sumeclient.CodeNoReply, 0)
		if n == 0 {
			w.WorkerLost(4)
			return
		}
	case n < 6:
		if w.chance(40) {
			w.accept(0)
		}
		reply = []sumeclient.Reply{refusal(500, "internal_error", 1), refusal(503, "overloaded", 600), refusal(409, "job_not_completed", 1)}[n-3]
	default:
		reply = w.accept(0)
	}
	if w.IsReplay(reply, sumeclient.Number{Value: 100, OK: !w.noMoney && w.chance(50)}) {
		w.Replayed()
		return
	}
	if reply.Status >= 500 {
		w.earliest = w.Now.Add(w.WaitAfter(reply))
	}
	w.Answered(reply, w.WaitAfter(reply), 4)
}

// listed is what a search of the job list finds.
func (w *walk) listed() (found sumeclient.Job) {
	for _, j := range w.jobs {
		if j.key == w.IdempotencyKey && w.Now.Sub(j.created) >= 10*time.Second && (found.ID == "" || found.Dead()) {
			found = sumeclient.Job{ID: j.id, Status: j.status}
		}
	}
	return found
}

func (w *walk) follow() {
	w.earliest = time.Time{} // the send that was asked to wait has its job
	j := w.jobs[slices.IndexFunc(w.jobs, func(j *fakeJob) bool { return j.id == w.JobID })]
	switch {
	case j.status != sumeclient.Queued:
	case w.WantsCancel() && w.chance(50):
		j.status = sumeclient.Canceled
	case w.chance(50):
		j.status = []string{sumeclient.Completed, sumeclient.Failed}[w.random.IntN(2)]
	}
	reply := sumeclient.Reply{Job: sumeclient.Job{Status: j.status, Result: &sumeclient.Result{}, Usage: &sumeclient.Usage{Final: true}}}
	if reply.Job.Ended() {
		w.JobEnded(reply.Job, reply, true)
	} else {
		w.Polled(reply)
	}
}

func (w *walk) step(t *testing.T) {
	w.Now = when.Later(w.Now, w.DueAt()).Add([]time.Duration{0, 0, time.Second, 2 * time.Hour}[w.random.IntN(4)])
	switch w.Step {
	case Send:
		w.send(t)
	case LookUp, LookBeforeResend:
		lookup := Lookup{Began: w.Now, Job: w.listed()}
		if w.chance(20) {
			lookup = Lookup{Began: w.Now, Refusal: refusal(403, "insufficient_scope", 0).Refusal}
		}
		w.LookedUp(lookup)
	case None:
		if w.IdleInDoubt() && !w.Now.Before(w.ListTrustedAt()) {
			w.LookedUpWhileIdle(Lookup{Began: w.Now, Job: w.listed()})
		}
	default:
		w.follow()
	}
}

func (w *walk) meddle() {
	switch w.random.IntN(12) {
	case 0:
		w.RequestCancel()
		w.stopped = w.Cancel != ""
	case 1, 2, 3:
		_ = w.Redrive()
	case 4:
		if named := w.Request; w.State.Ended() {
			named.WithdrawCancel()
			if named.Redrive() == nil {
				w.Request, w.stopped = named, false
			}
		}
	case 5:
		_ = w.Park()
	case 6:
		w.noMoney = !w.noMoney && w.chance(50)
	}
}

func TestNoWalkBuysTwiceSendsEarlyForgetsACancelOrLosesAJob(t *testing.T) {
	endings := map[request.State]int{}
	for seed := range uint64(5000) {
		w := &walk{random: rand.New(rand.NewPCG(seed, 0)), refusedKeys: map[string]bool{}, remembers402: seed%2 == 0}
		w.Request = New(request.Record{ID: "a", IdempotencyKey: "first"}, "", "", Moment{Now: time.Unix(1e9, 0)})
		for i := 0; i < 25 || w.Step != None || w.IdleInDoubt(); i++ {
			require.Less(t, i, 500, "seed %d never ends: %v", seed, w.trace)
			w.step(t)
			if i < 25 {
				w.Settle()
				w.meddle()
			}
			w.Settle()
			w.trace = append(w.trace, fmt.Sprint(seed, w.State, "/", w.Step, "/", len(w.jobs)))
			require.Equal(t, w.Step == Poll || w.Step == Cancel, w.Slot() != admission.Slot{}, "%v", w.trace)
			live := slices.DeleteFunc(slices.Clone(w.jobs), func(j *fakeJob) bool { return sumeclient.Job{Status: j.status}.Dead() })
			require.LessOrEqual(t, len(live), 1, "bought twice: %v", w.trace)
			if len(live) == 1 && w.Step == None && !w.IdleInDoubt() {
				require.Equal(t, live[0].id, w.JobID, "a job was lost: %v", w.trace)
			}
		}
		endings[w.State]++
	}
	for _, state := range []request.State{request.Completed, request.Failed, request.Canceled, request.Archived} {
		require.Greater(t, endings[state], 50, "the walks hardly reach %s", state)
	}
}
