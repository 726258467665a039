// Package sumetest simulates Sume over real HTTP on loopback: idempotency keys,
// request budgets, admission, uploads, jobs and their bills. It takes scripted faults and
// keeps a ledger, so a test can check what was charged. It follows Sume's public
// material; where that is silent, Config can choose either behaviour.
package sumetest

import (
	"cmp"
	"context"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/google/uuid"
)

// DefaultKey is the API key that a Server accepts unless Config names another.
const DefaultKey = "sume_live_simulated"

// Config describes the workspace. The zero value is the largest plan, with instant jobs and no end of money.
type Config struct {
	Key string
	// FullKey makes it a key that reads /v1/me and /v1/balance. By default it is a
	// model key, which is refused there and reads /v1/open/balance.
	FullKey bool
	// Running and Queued bound the jobs. They default to 40 and five times Running.
	Running, Queued int
	// Writes and Reads are per Window. They default to 1,200, forty times Writes, and a minute.
	Writes, Reads int
	Window        time.Duration
	// BalanceCents is the money left, or nil for no limit.
	BalanceCents *int64
	// Plan decides each job. By default it takes JobTime and costs 4 cents, or 40 for a video.
	Plan    func(kind, prompt string) Plan
	JobTime time.Duration
	// PriceBySettings makes a plan's Cents the price at the usual settings, which an input's own then scale.
	PriceBySettings bool
	// VideoModels are the models that an estimate, which names no kind, prices as videos.
	VideoModels []string
	// StartDelay keeps each job queued for that long, even while slots are free.
	StartDelay time.Duration
	// SubmitTime delays the answer to a submit. The job exists from the start.
	SubmitTime time.Duration
	// CostDelay is the time from a job's end until its bill is final.
	CostDelay time.Duration
	// PollHint defaults to 2 s. A negative one is sent as 0.
	PollHint time.Duration
	// OtherJobs is how many jobs another application keeps in the workspace.
	OtherJobs int
	// Posters adds an image with the stage "poster" to each video's artifacts.
	Posters bool
	// WebhookSecret signs the webhooks that submits ask for. While it is empty none is sent.
	WebhookSecret string

	// The rest chooses among behaviours that are not published.

	// SlidingWindow replaces the fixed window.
	SlidingWindow bool
	// CountRefused counts throttled calls against the budget.
	CountRefused bool
	// ChecksBeforeKey tests funds and capacity before looking for a replay.
	ChecksBeforeKey bool
	// Replay200 answers a replay with 200 in place of 202.
	Replay200 bool
	// KeyLifetime is how long a key is remembered. Zero is for ever.
	KeyLifetime time.Duration
	// Forgets402 leaves a key free after a 402, and ForgetsDeadJobs after its job has failed or was canceled.
	Forgets402, ForgetsDeadJobs bool
	// OverlapsBuyTwice makes a second job when a submit arrives while another with its key is still in progress.
	OverlapsBuyTwice bool
	// ListLag is how long a new job is missing from the job list.
	ListLag time.Duration
	// CanonicalBodies ignores key order and spacing when it compares a replay's body.
	CanonicalBodies bool
	// RefusalsLeaveJob lists a failed job under the key after a 402 or a queue_full.
	RefusalsLeaveJob bool
	// HideLimits sends no ratelimit headers and no generation_limits.
	HideLimits bool
	// HideBalance refuses both routes that show the balance.
	HideBalance bool
	// HidePrices refuses estimates, and names no job's price before its bill.
	HidePrices bool
	// BareStatus leaves the optional job out of a status reply.
	BareStatus bool
}

// A Plan is the fate of one job.
type Plan struct {
	Time  time.Duration
	Cents int64
	Fail  bool
	// FailureCode is the code of a job that fails. It defaults to generation_failed.
	FailureCode string
	// ExtraCents is by how much the bill exceeds Cents, which the estimate and the hold name.
	ExtraCents int64
	// Sit keeps the job queued for that long, even while slots are free. Later jobs pass it.
	Sit time.Duration
	// Bytes replaces the job's small picture or video with a file of that many zeros.
	Bytes int64
	// Result is JSON that replaces a completed job's result, such as null.
	Result string
	// State replaces the name "completed" in Sume's replies. The job is charged all the same.
	State string
}

// A Server is a simulator.
type Server struct {
	// URL is the value for SUME_API_BASE_URL, once Start has run the server.
	URL  string
	http *httptest.Server
	mux  http.Handler
	// open ends at Close, and with it the delays of calls and the webhooks in flight.
	open     context.Context
	close    context.CancelFunc
	webhooks webhooks

	mu                     sync.Mutex
	cfg                    Config
	writes, reads, keyless budget
	workspace
	assets assets
	keys   map[string]*binding
	faults map[Op][]Fault
	script func(Call) *Fault
	calls  []Call
}

// New returns a simulator for you to serve on a listener of your own. Close it afterwards.
func New(cfg Config) *Server {
	now := time.Now()
	s := &Server{
		keys: map[string]*binding{}, faults: map[Op][]Fault{}, assets: assets{byID: map[string]*asset{}},
		writes: budget{began: now}, reads: budget{began: now}, keyless: budget{began: now},
		workspace: workspace{id: "ws_" + uuid.NewString(), byID: map[string]*job{}},
	}
	s.open, s.close = context.WithCancel(context.Background())
	s.mux, s.webhooks.client = s.routes(), &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}, Timeout: 10 * time.Second}
	s.Update(func(c *Config) { *c = cfg })
	return s
}

// ServeHTTP answers a call as Sume would.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.mux.ServeHTTP(w, r) }

// Start runs a simulator on a free loopback port until Close.
func Start(cfg Config) *Server {
	s := New(cfg)
	s.http = httptest.NewServer(s)
	s.URL = s.http.URL
	return s
}

// Close stops the server.
func (s *Server) Close() {
	s.close()
	s.webhooks.client.CloseIdleConnections()
	if s.http != nil {
		s.http.CloseClientConnections()
		s.http.Close()
	}
}

// Update changes the workspace while it runs: to revoke the key, top up or change the plan.
func (s *Server) Update(change func(*Config)) {
	now := s.lock()
	defer s.mu.Unlock()
	c := &s.cfg
	change(c)
	c.Key, c.Running, c.Writes = cmp.Or(c.Key, DefaultKey), cmp.Or(c.Running, 40), cmp.Or(c.Writes, 1200)
	c.Queued, c.Reads = cmp.Or(c.Queued, 5*c.Running), cmp.Or(c.Reads, 40*c.Writes)
	c.Window, c.PollHint = cmp.Or(c.Window, time.Minute), cmp.Or(c.PollHint, 2*time.Second)
	if c.BalanceCents != nil {
		c.BalanceCents = new(*c.BalanceCents)
	}
	s.fill(now)
}

// lock takes the mutex and brings the jobs up to the present.
func (s *Server) lock() time.Time {
	s.mu.Lock()
	now := time.Now()
	s.advance(now)
	return now
}

// A Job is one line of the ledger.
type Job struct {
	ID, IdempotencyKey, Kind, Model, Prompt string
	// Status is queued, processing, completed, failed or canceled.
	Status string
	// ChargedCents is 0 unless the job has completed.
	ChargedCents            int64
	Created, Started, Ended time.Time
	// Other marks a job of another application.
	Other bool
}

// Ledger returns every job so far, oldest first.
func (s *Server) Ledger() []Job {
	s.lock()
	defer s.mu.Unlock()
	ledger := make([]Job, len(s.jobs))
	for i, j := range s.jobs {
		ledger[i] = j.Job
	}
	return ledger
}

// Charged returns how many jobs were charged and their total, without those of other applications.
func (s *Server) Charged() (jobs int, cents int64) {
	for _, j := range s.Ledger() {
		if j.Status == completed && !j.Other {
			jobs, cents = jobs+1, cents+j.ChargedCents
		}
	}
	return jobs, cents
}
