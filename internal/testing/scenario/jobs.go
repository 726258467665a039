package scenario

import (
	"strconv"
	"time"

	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/request"
	"github.com/sumeq/sumeq/sumetest"
)

// A job is a line of the virtual Sume's ledger.
type job struct {
	Job
	id, key, status string
	// input is nil for a job of another application.
	input *input
	plan  sumetest.Plan
	price
	// otherBody means that Sume answers each send under its key with a conflict.
	otherBody bool
}

func (j *job) dead() bool { return j.status == sumeclient.Failed || j.status == sumeclient.Canceled }

// A workspace is Sume's jobs.
type workspace struct {
	jobs       []*job
	maxRunning int
	// unfinished counts the jobs, running those that have started, and others those of the other application.
	unfinished, running, others int
	lastStart                   time.Duration
	// ready holds those that may start, first come first.
	ready []*job
}

func (w *workspace) maxQueued() int { return 5 * w.maxRunning }
func (w *workspace) full() bool     { return w.unfinished >= w.maxRunning+w.maxQueued() }

func (w *workspace) job(id string) *job {
	index, _ := strconv.Atoi(id)
	return w.jobs[index]
}

func (w *workspace) limits() sumeclient.Limits {
	return sumeclient.Limits{
		MaxRunning: number(float64(w.maxRunning)), MaxQueued: number(float64(w.maxQueued())),
		Running: number(float64(w.running)), Queued: number(float64(w.unfinished - w.running)),
	}
}

func (s *virtualSume) create(key string, in *input, otherBody bool) *job {
	j := &job{
		Job: Job{Created: s.elapsed, Started: Never, Ended: Never}, id: strconv.Itoa(len(s.jobs)),
		key: key, status: sumeclient.Queued, input: in, otherBody: otherBody,
	}
	if in == nil {
		j.plan = s.story.Plan("other-" + j.id)
	} else {
		j.ID, j.plan, j.price = in.ID, s.story.fate(in, s.random), s.story.price(in, s.elapsed)
	}
	if in != nil && s.witness != nil {
		s.witness.buying(j)
	}
	s.jobs = append(s.jobs, j)
	s.unfinished++
	join := func() {
		if j.status == sumeclient.Queued {
			s.ready = append(s.ready, j)
			s.fill()
		}
	}
	if delay := s.story.Sume.StartDelay + j.plan.Sit; delay > 0 {
		s.after(delay, join)
	} else {
		join()
	}
	return j
}

// fill lets the other application top up its jobs, and starts what can start.
func (s *virtualSume) fill() {
	for s.others < s.story.Sume.OtherJobs && !s.full() {
		s.others++
		s.create("", nil, false)
	}
	for len(s.ready) > 0 && s.running < s.maxRunning {
		j := s.ready[0]
		s.ready, s.running, j.Started, j.status = s.ready[1:], s.running+1, s.elapsed, sumeclient.Processing
		s.lastStart = s.elapsed
		s.after(j.plan.Time, func() {
			s.running--
			if j.plan.Fail {
				s.witness.failed(j.input)
				s.end(j, sumeclient.Failed)
			} else {
				s.end(j, sumeclient.Completed)
			}
		})
	}
}

func (s *virtualSume) end(j *job, status string) {
	if j.input == nil {
		s.others--
	}
	j.Ended, j.status = s.elapsed, status
	s.unfinished--
	s.ended(j)
	s.fill()
}

var madeImage = &sumeclient.Result{Artifacts: []request.Artifact{{Type: "image", URL: "https://media.sume.example/image.png"}}}

func (s *virtualSume) view(j *job) sumeclient.Job {
	stamp := func(at time.Duration) (t sumeclient.Timestamp) {
		if at != Never {
			t.Time = s.start.Add(at)
		}
		return t
	}
	view := sumeclient.Job{
		ID: j.id, Status: j.status, IdempotencyKey: j.key, Usage: &sumeclient.Usage{ReservedCents: number(float64(j.held))},
		CreatedAt: stamp(j.Created), StartedAt: stamp(j.Started), CompletedAt: stamp(j.Ended),
	}
	if j.status == sumeclient.Completed {
		view.Result = madeImage
		view.Usage.Final, view.Usage.CapturedCents = s.elapsed-j.Ended >= s.story.Sume.CostDelay, number(float64(j.billed))
	} else if j.dead() {
		view.Usage.Final, view.Usage.CapturedCents = true, number(0)
	}
	return view
}

func (s *virtualSume) replyAbout(j *job, status int) sumeclient.Reply {
	reply := sumeclient.Reply{Status: status, Job: s.view(j)}
	if s.story.SlowHints && j.Ended == Never {
		reply.PollAfter = number(min(30, max(2, (s.elapsed-j.Created).Seconds()/2)))
	}
	return reply
}
