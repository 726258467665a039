package scenario

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/request"
	"github.com/sumeq/sumeq/sumetest"
)

// virtualSume is Sume's plan and write budget on a virtual clock. It behaves as sumetest does over HTTP.
type virtualSume struct {
	*clock
	*Result
	maxRunning int
	// unfinished counts the jobs, running those that have started, and others those of the other application.
	unfinished, running, others int
	// ready holds the indexes in Jobs of those that may start, first come first.
	ready  []int
	writes []time.Duration
}

func number(n float64) sumeclient.Number { return sumeclient.Number{Value: n, OK: true} }

func (s *virtualSume) maxQueued() int { return 5 * s.maxRunning }
func (s *virtualSume) full() bool     { return s.unfinished >= s.maxRunning+s.maxQueued() }

func (s *virtualSume) submit(id string) (reply sumeclient.Reply) {
	refuse := func(status int, code string, wait sumeclient.Number) {
		reply.Status, reply.Refusal = status, &sumeclient.Refusal{Status: status, Code: code, HeaderWait: wait}
		s.Refusals = append(s.Refusals, s.elapsed)
		if status == 429 {
			s.PastLimit++
		}
	}
	allowed, rate := s.takeWrite()
	switch fault := s.FaultFor(id, s.elapsed); {
	case !allowed:
		refuse(429, "rate_limited", rate.Reset)
	case fault != nil:
		wait, err := strconv.ParseFloat(fault.RetryAfter, 64)
		refuse(fault.Status, fault.Code, sumeclient.Number{Value: wait, OK: err == nil})
	case s.full():
		refuse(429, "queue_full", number(30))
	default:
		reply.Status, reply.Job = 202, s.status(s.create(id)).Job
	}
	if s.Sume.HideLimits {
		return reply
	}
	reply.Rate = rate
	if reply.Refusal == nil || reply.Refusal.Code == "queue_full" {
		reply.Limits = sumeclient.Limits{
			MaxRunning: number(float64(s.maxRunning)), MaxQueued: number(float64(s.maxQueued())),
			Running: number(float64(s.running)), Queued: number(float64(s.unfinished - s.running)),
		}
	}
	return reply
}

func (s *virtualSume) takeWrite() (allowed bool, rate sumeclient.Rate) {
	limit, start := cmp.Or(s.Sume.Writes, 1200), s.elapsed.Truncate(time.Minute)
	if s.Sume.SlidingWindow {
		start = s.elapsed - time.Minute
	}
	first, _ := slices.BinarySearch(s.writes, start)
	allowed, s.writes = len(s.writes)-first < limit, append(s.writes[first:], s.elapsed)
	if s.Sume.SlidingWindow {
		start = s.writes[max(0, len(s.writes)-limit)]
	}
	reset := math.Ceil((start + time.Minute - s.elapsed).Seconds())
	return allowed, sumeclient.Rate{Limit: number(float64(limit)), Remaining: number(float64(max(0, limit-len(s.writes)))), Reset: number(reset)}
}

func (s *virtualSume) create(id string) (index int) {
	index, s.Jobs = len(s.Jobs), append(s.Jobs, Job{ID: id, Created: s.elapsed, Started: Never, Ended: Never})
	s.unfinished++
	join := func() { s.ready = append(s.ready, index); s.fill() }
	if delay := s.Sume.StartDelay + s.planOf(index).Sit; delay > 0 {
		s.after(delay, join)
	} else {
		join()
	}
	return index
}

func (s *virtualSume) planOf(index int) sumetest.Plan {
	return s.Plan(cmp.Or(s.Jobs[index].ID, "other-"+strconv.Itoa(index)))
}

// fill lets the other application top up its jobs, and starts what can start.
func (s *virtualSume) fill() {
	for s.others < s.Sume.OtherJobs && !s.full() {
		s.others++
		s.create("")
	}
	for len(s.ready) > 0 && s.running < s.maxRunning {
		index := s.ready[0]
		s.ready, s.running, s.Jobs[index].Started = s.ready[1:], s.running+1, s.elapsed
		s.after(s.planOf(index).Time, func() {
			if s.Jobs[index].ID == "" {
				s.others--
			}
			s.Jobs[index].Ended, s.running, s.unfinished = s.elapsed, s.running-1, s.unfinished-1
			s.fill()
		})
	}
}

var madeImage = &sumeclient.Result{Artifacts: []request.Artifact{{Type: "image", URL: "https://media.sume.example/image.png"}}}

func (s *virtualSume) status(index int) sumeclient.Reply {
	j, stamp := s.Jobs[index], func(at time.Duration) sumeclient.Timestamp { return sumeclient.Timestamp{Time: epoch.Add(at)} }
	job := sumeclient.Job{ID: strconv.Itoa(index), Status: sumeclient.Queued}
	if j.Ended != Never {
		job.Status, job.CreatedAt, job.StartedAt, job.CompletedAt = sumeclient.Completed, stamp(j.Created), stamp(j.Started), stamp(j.Ended)
		job.Result, job.Usage = madeImage, &sumeclient.Usage{Final: true, CapturedCents: number(4)}
	} else if j.Started != Never {
		job.Status = sumeclient.Processing
	}
	return sumeclient.Reply{Status: 200, Job: job}
}
