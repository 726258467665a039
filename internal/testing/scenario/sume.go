package scenario

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/sumetest"
)

const keylessWrites = 120

// virtualSume answers calls on a virtual clock, as sumetest does over HTTP. jobs.go runs its jobs.
type virtualSume struct {
	*clock
	story  *Story
	random *rand.Rand
	workspace

	keys              map[string]binding
	writes, estimates window
	// refusals are the times of the sends that it refused. pastLimit counts those for its plan or its rate limit.
	refusals  []time.Duration
	pastLimit int
	// witness, if set, is shown what the checks need.
	witness witness
	// ended is called with each job that ends.
	ended func(*job)
}

// A witness sees each send and its reply, each request that meets a fault, each job that is about to be made, and each
// job that the fleet hears about.
type witness interface {
	sent(*input, sumeclient.Reply)
	failed(*input)
	buying(*job)
	heard(*job, sumeclient.Job)
}

// A binding is what Sume remembers under an idempotency key: a job, or a lack of money.
type binding struct {
	job     *job
	refusal *sumeclient.Refusal
}

func newSume(c *clock, story *Story, random *rand.Rand) *virtualSume {
	return &virtualSume{clock: c, story: story, random: random, workspace: workspace{maxRunning: story.Sume.Running}, keys: map[string]binding{}}
}

func number(n float64) sumeclient.Number { return sumeclient.Number{Value: n, OK: true} }

func refused(status int, code string) sumeclient.Reply {
	return sumeclient.Reply{Status: status, KeyMark: keyMark, Refusal: &sumeclient.Refusal{Status: status, Code: code}}
}

func throttled(code string, wait sumeclient.Number) sumeclient.Reply {
	reply := refused(429, code)
	reply.Refusal.HeaderWait = wait
	return reply
}

func replyTo(fault *sumetest.Fault) sumeclient.Reply {
	reply := refused(fault.Status, cmp.Or(fault.Code, sumeclient.CodeUnreadable))
	if fault.Drop {
		reply = refused(0, sumeclient.CodeNoReply)
	}
	if wait, err := strconv.ParseFloat(fault.RetryAfter, 64); err == nil {
		reply.Refusal.HeaderWait = number(wait)
	}
	return reply
}

// fault returns the fault for a call, or nil. in is nil for a call about no one request.
func (s *virtualSume) fault(op sumetest.Op, in *input) *sumetest.Fault {
	for i := range s.story.Spells {
		if spell := &s.story.Spells[i]; spell.touches(op, in, s.elapsed) && s.random.Float64() < cmp.Or(spell.Share, 1) {
			if s.witness != nil && in != nil {
				s.witness.failed(in)
			}
			return &spell.Fault
		}
	}
	if op == sumetest.Submit && in.work.Fault != nil {
		return s.story.FaultFor(in.ID, s.elapsed)
	}
	return nil
}

// submit answers a send, and says how long the answer takes.
func (s *virtualSume) submit(key string, in *input) (reply sumeclient.Reply, took time.Duration) {
	took = s.story.Sume.SubmitTime + time.Millisecond
	allowed, rate := s.writes.take(s.elapsed, cmp.Or(s.story.Sume.Writes, 1200), s.story.Sume.SlidingWindow)
	switch fault := s.fault(sumetest.Submit, in); {
	case !allowed:
		reply = throttled("rate_limited", rate.Reset)
	case fault == nil:
		reply = s.accept(key, in, false)
	case fault.Accept:
		s.accept(key, in, fault.Code == retrypolicy.CodeOtherBody)
		fallthrough
	default:
		reply, took = replyTo(fault), took+fault.Delay
	}
	if reply.Refusal != nil {
		s.refusals = append(s.refusals, s.elapsed)
	}
	if reply.Status == 429 {
		s.pastLimit++
	}
	if !s.story.Sume.HideLimits {
		reply.Rate = rate
		if reply.Refusal == nil || reply.Refusal.Code == "queue_full" {
			reply.Limits = s.limits()
		}
	}
	if s.witness != nil {
		s.witness.sent(in, reply)
	}
	return reply, took
}

// accept answers a send that no fault has met.
// With otherBody its job is as if an earlier send with another body had made it.
func (s *virtualSume) accept(key string, in *input, otherBody bool) sumeclient.Reply {
	cfg, known := &s.story.Sume, s.keys[key]
	if known.job != nil && cfg.ForgetsDeadJobs && known.job.dead() {
		known = binding{}
	}
	checksFirst := cfg.ChecksBeforeKey || known == binding{}
	switch {
	case checksFirst && s.broke():
		reply := refused(402, "insufficient_funds")
		reply.Refusal.Details.RequiredUSD, reply.Refusal.Details.AvailableUSD = number(0.01), number(0)
		if known == (binding{}) && !cfg.Forgets402 {
			s.keys[key] = binding{refusal: reply.Refusal}
		}
		return reply
	case checksFirst && s.full():
		return throttled("queue_full", number(30))
	case known.refusal != nil:
		return sumeclient.Reply{Status: 402, Refusal: known.refusal}
	case known.job == nil:
		known.job = s.create(key, in, otherBody)
		s.keys[key] = known
	}
	if known.job.otherBody {
		return refused(409, retrypolicy.CodeOtherBody)
	}
	return s.replyAbout(known.job, 202)
}

func (s *virtualSume) broke() bool { return s.story.Broke.has(s.elapsed) }

func (s *virtualSume) balance() sumeclient.Number {
	switch {
	case s.story.Sume.HideBalance || s.fault(sumetest.Balance, nil) != nil:
		return sumeclient.Number{}
	case s.broke():
		return number(0)
	}
	return number(1e6)
}

func (s *virtualSume) estimate(in *input) (cents int64, _ *sumeclient.Refusal) {
	allowed, rate := s.estimates.take(s.elapsed, keylessWrites, s.story.Sume.SlidingWindow)
	switch fault := s.fault(sumetest.Estimate, in); {
	case !allowed:
		return 0, throttled("rate_limited", rate.Reset).Refusal
	case fault != nil:
		return 0, replyTo(fault).Refusal
	case !s.story.model(in).hasEstimate():
		return 0, refused(404, retrypolicy.CodeUnknownModel).Refusal
	}
	return s.story.price(in, s.elapsed).held, nil
}

func (s *virtualSume) status(id string) sumeclient.Reply {
	j := s.job(id)
	if fault := s.fault(sumetest.Status, j.input); fault != nil {
		return replyTo(fault)
	}
	return s.replyAbout(j, 200)
}

func (s *virtualSume) cancel(id string) sumeclient.Reply {
	j := s.job(id)
	s.writes.take(s.elapsed, cmp.Or(s.story.Sume.Writes, 1200), s.story.Sume.SlidingWindow)
	switch fault := s.fault(sumetest.Cancel, j.input); {
	case fault != nil:
		return replyTo(fault)
	case j.status == sumeclient.Processing:
		return refused(409, "job_generation_already_started")
	case j.status == sumeclient.Queued:
		s.ready = slices.DeleteFunc(s.ready, func(other *job) bool { return other == j })
		s.end(j, sumeclient.Canceled)
	case j.status != sumeclient.Canceled:
		return refused(409, "job_not_cancelable")
	}
	return s.replyAbout(j, 200)
}

// list gives the whole job list as one page.
func (s *virtualSume) list() sumeclient.Reply {
	if fault := s.fault(sumetest.List, nil); fault != nil {
		return replyTo(fault)
	}
	reply := sumeclient.Reply{Status: 200, Jobs: make([]sumeclient.Job, 0, len(s.jobs))}
	for _, j := range slices.Backward(s.jobs) {
		if s.elapsed-j.Created >= s.story.Sume.ListLag {
			reply.Jobs = append(reply.Jobs, s.view(j))
		}
	}
	return reply
}

// heard notes that a reply has reached a worker.
func (s *virtualSume) heard(reply sumeclient.Reply) {
	if s.witness != nil && reply.Job.ID != "" {
		s.witness.heard(s.job(reply.Job.ID), reply.Job)
	}
}

// A window has the times of the calls that count against a rate limit. Refused calls count too.
type window []time.Duration

func (w *window) take(now time.Duration, limit int, sliding bool) (allowed bool, rate sumeclient.Rate) {
	start := now.Truncate(time.Minute)
	if sliding {
		start = now - time.Minute
	}
	first, _ := slices.BinarySearch(*w, start)
	*w = append((*w)[first:], now)
	calls := *w
	if sliding {
		start = calls[max(0, len(calls)-limit)]
	}
	return len(calls) <= limit, sumeclient.Rate{
		Limit: number(float64(limit)), Remaining: number(float64(max(0, limit-len(calls)))),
		Reset: number(math.Ceil((start + time.Minute - now).Seconds())),
	}
}

func (w *window) any(since time.Duration) bool { return len(*w) > 0 && (*w)[len(*w)-1] >= since }
