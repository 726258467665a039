package sumetest

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// maxEchoBytes is the largest body that a job shows as its input, so that reads stay cheap.
const maxEchoBytes = 4 << 10

// A binding is what Sume remembers under an idempotency key: a job, or a 402.
type binding struct {
	at      time.Time
	body    string
	job     *job
	refusal apiError
	// inProgress is how long Sume works on the submit that made the binding.
	inProgress time.Duration
}

func (s *Server) submit(c Call, r *http.Request) answer {
	var input struct {
		Model      string `json:"model"`
		Mode       string `json:"mode"`
		WebhookURL string `json:"webhook_url"`
	}
	if err := json.Unmarshal([]byte(c.Body), &input); err != nil {
		return refuse(400, "bad_request", "The body is not valid JSON.")
	}
	if input.Model == "" || (c.Kind == "image" && c.Prompt == "") {
		return refuse(400, "invalid_request", "A request needs a model, and an image needs a prompt.")
	}
	if complaints := unknownFields(c.Kind, c.Body); complaints != nil {
		a := refuse(400, "invalid_request", "The request is not valid.")
		a.err.Details = encode(details{Errors: complaints})
		return a
	}
	if s.cfg.CanonicalBodies {
		body, _ := jsontext.AppendFormat(nil, c.Body, jsontext.ReorderRawObjects(true))
		c.Body = string(body)
	}
	known := s.recall(c)
	if known != nil && !s.cfg.ChecksBeforeKey {
		return s.replay(c, known)
	}
	if known == nil && s.lacksMedia(c.Body, c.Prompt) {
		return refuse(400, "input_media_unreachable", "A file of this request cannot be fetched.")
	}
	plan := s.planFor(c.Kind, c.Prompt)
	plan.Cents = s.price(plan, c.Kind, settingsIn([]byte(c.Body)))
	if a := s.checkRoom(plan); a.err != nil {
		if known == nil && a.status == 402 && !s.cfg.Forgets402 {
			s.bind(c, &binding{refusal: *a.err})
		}
		if s.cfg.RefusalsLeaveJob {
			s.finish(s.newJob(c.At, c.IdempotencyKey, c.Kind, c.Prompt, Plan{}), failed, c.At)
		}
		return a
	}
	if known != nil {
		return s.replay(c, known)
	}
	if s.cfg.BalanceCents != nil {
		*s.cfg.BalanceCents -= plan.Cents
	}
	j := s.newJob(c.At, c.IdempotencyKey, c.Kind, c.Prompt, plan)
	j.origin, j.Model, j.mode = "http://"+r.Host, input.Model, input.Mode
	if len(c.Body) <= maxEchoBytes {
		j.input = c.Body
	}
	if input.WebhookURL != "" && cmp.Or(input.Mode, "webhook") == "webhook" {
		j.mode = "webhook"
		s.wantWebhook(j, input.WebhookURL)
	}
	s.bind(c, &binding{job: j})
	s.queue(j)
	s.fill(c.At)
	return s.accepted(j, c.At, http.StatusAccepted)
}

// recall returns what Sume knows of a submit's key, or nil.
func (s *Server) recall(c Call) *binding {
	b := s.keys[c.IdempotencyKey]
	switch {
	case b == nil:
	case s.cfg.KeyLifetime > 0 && c.At.Sub(b.at) > s.cfg.KeyLifetime:
	case s.cfg.OverlapsBuyTwice && c.At.Sub(b.at) < b.inProgress:
	case s.cfg.ForgetsDeadJobs && b.job != nil && b.job.dead():
	default:
		return b
	}
	return nil
}

func (s *Server) bind(c Call, b *binding) {
	b.at, b.body = c.At, c.Body
	if c.IdempotencyKey != "" {
		s.keys[c.IdempotencyKey] = b
	}
}

func (s *Server) checkRoom(plan Plan) (a answer) {
	if balance := s.cfg.BalanceCents; balance != nil && *balance < plan.Cents {
		a = refuse(402, "insufficient_funds", "The balance does not cover this job.")
		a.err.Details = encode(details{RequiredUSD: dollars(plan.Cents), AvailableUSD: dollars(*balance)})
	} else if s.full() {
		a = refuse(429, "queue_full", "The workspace's queue is full.").retryIn(30 * time.Second)
		a.err.Details = encode(details{Limits: s.limits()})
	}
	return a
}

func (s *Server) replay(c Call, known *binding) answer {
	if known.body != c.Body {
		a := refuse(409, "idempotency_conflict", "This key was used with another body.")
		if known.job != nil {
			a.err.Details = encode(details{JobID: known.job.ID})
		}
		return a
	}
	if known.job == nil {
		return answer{status: 402, err: new(known.refusal)}
	}
	a := s.accepted(known.job, c.At, http.StatusAccepted)
	a.data.IdempotencyHit = true
	if s.cfg.Replay200 {
		a.status = http.StatusOK
	}
	return a
}

func (s *Server) accepted(j *job, now time.Time, status int) answer {
	d := s.progress(j)
	d.Job, d.Limits = s.view(j, now), s.limits()
	d.Job.Usage = nil
	if !s.cfg.HidePrices {
		d.Hold = &hold{USD: dollars(j.plan.Cents)}
	}
	return answer{status: status, data: d}
}

func (s *Server) limits() *limits {
	if s.cfg.HideLimits {
		return nil
	}
	total, accepted := s.cfg.Running+s.cfg.Queued, len(s.running)+len(s.waiting)
	remaining := max(0, total-accepted)
	return &limits{s.cfg.Running, s.cfg.Queued, total, len(s.running), len(s.waiting), accepted, remaining, remaining * 3 / 4}
}

func dollars(cents int64) string { return fmt.Sprintf("%.2f", float64(cents)/100) }
