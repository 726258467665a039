package sumetest

import (
	"cmp"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// The shapes of Sume's JSON.

type envelope struct {
	Data  *data     `json:"data,omitzero"`
	Error *apiError `json:"error,omitzero"`
}

type data struct {
	RequestID      string         `json:"request_id,omitzero"`
	JobID          string         `json:"job_id,omitzero"`
	Status         string         `json:"status,omitzero"`
	SumeStatus     string         `json:"sume_status,omitzero"`
	IdempotencyHit bool           `json:"idempotency_hit,omitzero"`
	Job            *jobView       `json:"job,omitzero"`
	Result         jsontext.Value `json:"result,omitzero"`
	Limits         *limits        `json:"generation_limits,omitzero"`
	Jobs           []*jobView     `json:"jobs,omitzero"`
	Hold           *hold          `json:"usage,omitzero"`
	NextCursor     string         `json:"next_cursor,omitzero"`
	// progress is in the answers to a submit and to a read of the status.
	*progress

	AssetID       string            `json:"asset_id,omitzero"`
	PublicURL     string            `json:"public_url,omitzero"`
	UploadURL     string            `json:"upload_url,omitzero"`
	UploadMethod  string            `json:"upload_method,omitzero"`
	UploadHeaders map[string]string `json:"upload_headers,omitzero"`

	// Balance is a number for a model key, and a fullBalance for a full key.
	Balance       jsontext.Value `json:"balance,omitzero"`
	BalanceMicros *int64         `json:"balance_usd_micros,omitzero"`
	Account       *account       `json:"account,omitzero"`
	Model         string         `json:"model,omitzero"`
	Currency      string         `json:"currency,omitzero"`
	USD           string         `json:"usd,omitzero"`
	USDMicros     *int64         `json:"usd_micros,omitzero"`
	Billing       *billing       `json:"billing,omitzero"`
}

type progress struct {
	Terminal     bool     `json:"terminal"`
	ResultReady  bool     `json:"result_ready"`
	NextAction   string   `json:"next_action"`
	NextPoll     *float64 `json:"next_poll_after_seconds"`
	PollInterval *float64 `json:"recommended_poll_interval_seconds"`
	Cancelable   bool     `json:"cancelable"`
	CancelURL    *string  `json:"cancel_url"`
	StatusURL    string   `json:"status_url"`
	ResultURL    string   `json:"result_url"`
}

type billing struct {
	Unit     string  `json:"unit"`
	Quantity float64 `json:"quantity"`
	Seconds  float64 `json:"duration_seconds,omitzero"`
}

type hold struct {
	USD string `json:"usd"`
}

type fullBalance struct {
	Credits int64  `json:"available_credits"`
	USD     string `json:"available_usd"`
	State   string `json:"state"`
}

type account struct {
	WorkspaceID string `json:"workspace_id"`
}

type complaint struct {
	Path    string `json:"path"`
	Message string `json:"message"`
}

type apiError struct {
	Code         string         `json:"code"`
	Message      string         `json:"message"`
	RequestID    string         `json:"request_id,omitzero"`
	PublicReason string         `json:"public_reason,omitzero"`
	Retryable    jsontext.Value `json:"retryable,omitzero"`
	RetryAfter   jsontext.Value `json:"retry_after_seconds"`
	Details      jsontext.Value `json:"details,omitzero"`
}

type details struct {
	JobID        string      `json:"job_id,omitzero"`
	RequiredUSD  string      `json:"required_usd,omitzero"`
	AvailableUSD string      `json:"available_usd,omitzero"`
	Limits       *limits     `json:"generation_limits,omitzero"`
	Errors       []complaint `json:"errors,omitzero"`
}

type limits struct {
	MaxRunning  int `json:"concurrency_limit"`
	MaxQueued   int `json:"queued_jobs_limit"`
	MaxAccepted int `json:"accepted_generation_jobs_limit"`
	Running     int `json:"active_generation_jobs"`
	Queued      int `json:"queued_generation_jobs"`
	Accepted    int `json:"accepted_generation_jobs"`
	Remaining   int `json:"queue_capacity_remaining"`
	WaveSize    int `json:"wave_size_hint"`
}

type jobView struct {
	ID             string         `json:"id"`
	Type           string         `json:"type"`
	Status         string         `json:"status"`
	Model          string         `json:"model"`
	Input          jsontext.Value `json:"input"`
	Mode           string         `json:"communication_mode"`
	IdempotencyKey string         `json:"idempotency_key"`
	CreatedAt      *time.Time     `json:"created_at"`
	StartedAt      *time.Time     `json:"started_at"`
	CompletedAt    *time.Time     `json:"completed_at"`
	Result         jsontext.Value `json:"result"`
	Error          *apiError      `json:"error"`
	Usage          *usage         `json:"usage_summary"`
}

type result struct {
	Artifacts []artifact `json:"artifacts"`
	PosterURL string     `json:"poster_url,omitzero"`
}

type artifact struct {
	ID          string `json:"id"`
	Type        string `json:"type"`
	URL         string `json:"url"`
	Visibility  string `json:"visibility"`
	ContentType string `json:"content_type"`
	SizeBytes   int64  `json:"size_bytes"`
	Width       int    `json:"width"`
	Height      int    `json:"height"`
	Millis      int    `json:"duration_ms,omitzero"`
	Checksum    string `json:"checksum_sha256"`
	Stage       string `json:"stage,omitzero"`
}

type usage struct {
	Status   string `json:"status"`
	Final    bool   `json:"final"`
	Reserved int64  `json:"reserved_usd_cents,omitzero"`
	Captured int64  `json:"captured_usd_cents"`
	Refunded int64  `json:"refunded_usd_cents"`
}

var statusNames = map[string]string{
	queued: "IN_QUEUE", processing: "IN_PROGRESS", completed: "COMPLETED", failed: "FAILED", canceled: "CANCELED",
}

func (s *Server) progress(j *job) *data {
	url := j.origin + "/v1/jobs/" + j.ID
	p := &progress{
		Terminal: j.ended(), NextAction: "inspect_events", StatusURL: url + "/status", ResultURL: url + "/result",
	}
	if j.Status == queued {
		p.Cancelable, p.CancelURL = true, new(url+"/cancel")
	}
	if j.Status == completed {
		p.ResultReady, p.NextAction = true, "fetch_result"
	} else if !j.ended() {
		hint := max(0, s.cfg.PollHint.Seconds())
		p.NextAction, p.NextPoll, p.PollInterval = "poll_status", &hint, &hint
	}
	return &data{RequestID: j.ID, progress: p}
}

func (s *Server) view(j *job, now time.Time) *jobView {
	v := &jobView{
		ID: j.ID, Type: j.Kind + "_generation", Status: j.shownState(), IdempotencyKey: j.IdempotencyKey,
		Model: j.Model, Input: jsontext.Value(cmp.Or(j.input, "{}")), Mode: cmp.Or(j.mode, "async"),
		CreatedAt: stamp(j.Created), StartedAt: stamp(j.Started), CompletedAt: stamp(j.Ended),
		Usage: &usage{Status: "reserved", Reserved: j.plan.Cents},
	}
	if s.cfg.HidePrices {
		v.Usage.Reserved = 0
	}
	switch j.Status {
	case completed:
		v.Result = s.resultOf(j)
		if now.Sub(j.Ended) >= s.cfg.CostDelay {
			v.Usage.Status, v.Usage.Final, v.Usage.Captured = "captured", true, j.ChargedCents
		}
	case failed:
		v.Error = &apiError{
			Code: cmp.Or(j.plan.FailureCode, "generation_failed"), Message: "The provider refused the prompt.", PublicReason: "content_policy_rejected",
		}
		fallthrough
	case canceled:
		v.Usage.Status, v.Usage.Final, v.Usage.Refunded = "refunded", true, j.plan.Cents
	}
	return v
}

func (j *job) shownState() string {
	if j.Status == completed {
		return cmp.Or(j.plan.State, completed)
	}
	return j.Status
}

func (s *Server) resultOf(j *job) jsontext.Value {
	if j.plan.Result != "" {
		return jsontext.Value(j.plan.Result)
	}
	if j.Kind != "video" {
		return encode(result{Artifacts: []artifact{j.artifact(j.Kind, imageName)}})
	}
	r := result{Artifacts: []artifact{j.artifact(j.Kind, videoName)}}
	if s.cfg.Posters {
		poster := j.artifact("image", posterName)
		poster.Stage = "poster"
		r.Artifacts, r.PosterURL = append(r.Artifacts, poster), poster.URL
	}
	return encode(r)
}

func stamp(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return new(t.UTC().Truncate(time.Millisecond))
}
