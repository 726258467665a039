package sumeclient

import (
	"math"
	"slices"
	"time"
)

// The states of a job that Sume documents.
const (
	Queued     = "queued"
	Processing = "processing"
	Completed  = "completed"
	Failed     = "failed"
	Canceled   = "canceled"
)

// A Job is Sume's account of one generation. Each route fills only some fields.
type Job struct {
	ID             string    `json:"id"`
	Status         string    `json:"status"`
	IdempotencyKey string    `json:"idempotency_key"`
	CreatedAt      Timestamp `json:"created_at"`
	StartedAt      Timestamp `json:"started_at"`
	CompletedAt    Timestamp `json:"completed_at"`
	Result         *Result   `json:"result"`
	Error          *Refusal  `json:"error"`
	Usage          *Usage    `json:"usage_summary"`
	// HoldUSD is the money that Sume set aside for the job, as the answer to its submit gives it.
	HoldUSD Number `json:"-"`
	// Terminal is the reply's own word that the job has ended, whatever its state is called.
	Terminal bool `json:"-"`
}

// Usage is a job's bill.
type Usage struct {
	Final           bool   `json:"final"`
	ReservedCents   Number `json:"reserved_usd_cents"`
	CapturedCents   Number `json:"captured_usd_cents"`
	CapturedCredits Number `json:"captured_credits"`
}

// NewState reports whether the job's state is none that Sume documents.
func (j Job) NewState() bool {
	return !slices.Contains([]string{"", Queued, "in_queue", Processing, "in_progress", Completed, Failed, Canceled}, j.Status)
}

// Waiting reports whether the job is still in Sume's queue.
func (j Job) Waiting() bool { return j.Status == Queued || j.Status == "in_queue" }

// Ended reports whether Sume has given its verdict.
func (j Job) Ended() bool {
	_, billed := j.Cost()
	return j.Status == Completed || j.Dead() || (j.NewState() && (j.Terminal || billed))
}

// Dead reports whether the job ended with nothing made and nothing charged.
func (j Job) Dead() bool {
	if j.NewState() {
		cents, _ := j.Cost()
		return cents != nil && *cents == 0 && (j.Result == nil || len(j.Result.Artifacts) == 0)
	}
	return j.Status == Failed || j.Status == Canceled
}

// Cost returns the captured cents once Sume calls the bill final. The cents stay
// nil when Sume gives only credits, for which it publishes no rate.
func (j Job) Cost() (cents *int64, final bool) {
	switch u := j.Usage; {
	case u == nil || !u.Final:
		return nil, false
	case u.CapturedCents.OK && u.CapturedCents.Value < 1e15:
		return new(int64(math.Round(u.CapturedCents.Value))), true
	case u.CapturedCredits.OK && u.CapturedCredits.Value == 0:
		return new(int64(0)), true
	}
	return nil, true
}

// Price returns the cents that Sume holds for the job, and will charge if it completes. It is nil if Sume has not said.
func (j Job) Price() *int64 {
	cents := j.HoldUSD.Value * 100
	if j.Usage != nil && j.Usage.ReservedCents.Value > 0 {
		cents = j.Usage.ReservedCents.Value
	}
	if cents == 0 {
		return nil
	}
	return wholeCents(cents)
}

// wholeCents rounds up as Sume does, but not for the error in a float's last digits. It is nil for an absurd amount.
func wholeCents(cents float64) *int64 {
	if cents >= 1e12 {
		return nil
	}
	return new(int64(math.Ceil(cents - 1e-6)))
}

// A Timestamp is zero when Sume sent null or junk.
type Timestamp struct{ time.Time }

// UnmarshalJSON never fails, so that one field cannot spoil a reply.
func (t *Timestamp) UnmarshalJSON(data []byte) error {
	if t.Time.UnmarshalJSON(data) != nil {
		t.Time = time.Time{}
	}
	return nil
}
