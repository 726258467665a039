package sumetest

import (
	"slices"
	"time"

	"github.com/google/uuid"
)

const (
	queued     = "queued"
	processing = "processing"
	completed  = "completed"
	failed     = "failed"
	canceled   = "canceled"
)

type job struct {
	Job
	plan  Plan
	index int
	// origin is the simulator's address as the job's submit named it.
	origin string
	// input is the submit's body, unless that is large, and mode says how the job's end is reported.
	input, mode string
	webhookURL  string
	// large is the job's file if its plan gives a size.
	large file
}

func (j *job) ended() bool    { return !j.Ended.IsZero() }
func (j *job) dead() bool     { return j.Status == failed || j.Status == canceled }
func (j *job) end() time.Time { return j.Started.Add(j.plan.Time) }

// workspace holds the jobs. They need no timers: each call first replays what has happened since the last.
type workspace struct {
	id      string
	jobs    []*job
	byID    map[string]*job
	waiting []*job // first come, first served
	running []*job // by their end
	others  int
}

func (s *Server) planFor(kind, prompt string) Plan {
	if s.cfg.Plan != nil {
		return s.cfg.Plan(kind, prompt)
	}
	if kind == "video" {
		return Plan{Time: s.cfg.JobTime, Cents: 40}
	}
	return Plan{Time: s.cfg.JobTime, Cents: 4}
}

func (s *Server) newJob(at time.Time, key, kind, prompt string, plan Plan) *job {
	j := &job{plan: plan, index: len(s.jobs)}
	j.Job = Job{ID: "job_" + uuid.NewString(), IdempotencyKey: key, Kind: kind, Prompt: prompt, Status: queued, Created: at}
	s.jobs, s.byID[j.ID] = append(s.jobs, j), j
	return j
}

// nextChange is when a job next ends, or starts. It is zero if none will.
func (s *Server) nextChange() (at time.Time, ending bool) {
	if len(s.running) > 0 {
		at, ending = s.running[0].end(), true
	}
	if len(s.waiting) > 0 && len(s.running) < s.cfg.Running {
		if ready := s.readyAt(s.waiting[0]); at.IsZero() || ready.Before(at) {
			return ready, false
		}
	}
	return at, ending
}

func (s *Server) advance(now time.Time) {
	for {
		at, ending := s.nextChange()
		if at.IsZero() || at.After(now) {
			return
		}
		if ending {
			j := s.running[0]
			s.running = s.running[1:]
			if j.plan.Fail {
				s.finish(j, failed, at)
			} else {
				s.finish(j, completed, at)
			}
		}
		s.fill(at)
	}
}

// fill lets the other application top up its jobs, and starts what can start.
func (s *Server) fill(at time.Time) {
	for s.others < s.cfg.OtherJobs && !s.full() {
		plan := s.planFor("image", "")
		j := s.newJob(at, "", "image", "", Plan{Time: max(plan.Time, time.Millisecond)})
		j.Other, s.others = true, s.others+1
		s.queue(j)
	}
	for len(s.waiting) > 0 && len(s.running) < s.cfg.Running && !s.readyAt(s.waiting[0]).After(at) {
		j := s.waiting[0]
		s.waiting, j.Status, j.Started = s.waiting[1:], processing, at
		i, _ := slices.BinarySearchFunc(s.running, j, func(a, b *job) int { return a.end().Compare(b.end()) })
		s.running = slices.Insert(s.running, i, j)
	}
	s.setAlarm()
}

func (s *Server) readyAt(j *job) time.Time { return j.Created.Add(s.cfg.StartDelay + j.plan.Sit) }

// queue puts a job behind all those that may start no later than it.
func (s *Server) queue(j *job) {
	i := len(s.waiting)
	for i > 0 && s.readyAt(s.waiting[i-1]).After(s.readyAt(j)) {
		i--
	}
	s.waiting = slices.Insert(s.waiting, i, j)
}

func (s *Server) full() bool { return len(s.running)+len(s.waiting) >= s.cfg.Running+s.cfg.Queued }

func (s *Server) finish(j *job, status string, at time.Time) {
	j.Status, j.Ended = status, at
	s.sendWebhook(j)
	switch {
	case j.Other:
		s.others--
	case status == completed:
		j.ChargedCents = j.plan.Cents + j.plan.ExtraCents
		if s.cfg.BalanceCents != nil {
			*s.cfg.BalanceCents -= j.plan.ExtraCents
		}
	case s.cfg.BalanceCents != nil:
		*s.cfg.BalanceCents += j.plan.Cents
	}
}
