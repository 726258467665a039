package loss

import (
	"time"

	"github.com/sumeq/sumeq/internal/lifecycle"
)

// laterKeys is how many changes of its idempotency key Redis may have lost with a request's job.
const laterKeys = 4

// An Orphan is a job whose record Redis has lost. If its request is enqueued again, it gets this job and buys no other.
type Orphan struct {
	JobID   string    `json:"job_id"`
	Created time.Time `json:"created"`
	// Cents counts against the fleet's cap on that day until a request has taken the job. It is nil if Sume did not say.
	Cents *int64 `json:"cents"`
}

// Orphans are keyed by their idempotency key.
type Orphans map[string]Orphan

// Orphans returns sumeq's own unrecorded jobs. Of several under one key, a live one wins.
func (l Losses) Orphans() Orphans {
	orphans := Orphans{}
	for _, dead := range []bool{false, true} {
		for _, job := range l.Unrecorded {
			if job.Ours() && job.Dead == dead && orphans[job.Key].JobID == "" {
				orphans[job.Key] = Orphan{JobID: job.ID, Created: job.Created, Cents: job.Price}
			}
		}
	}
	return orphans
}

// Has reports whether the job, or a better one under its key, is kept already.
func (o Orphans) Has(j *Job) bool { return o[j.Key].JobID == j.ID || (j.Dead && o[j.Key].JobID != "") }

// KeysOf lists the idempotency keys under which a request that is about to be sent may have an orphan.
func KeysOf(r *lifecycle.Request) (keys []string) {
	for n := range 1 + laterKeys {
		keys = append(keys, r.NthKey(r.Rekeys+n))
	}
	return keys
}

// Claim gives a request its orphan, and returns that one's key. It is empty if the request has none, and may be sent.
func (o Orphans) Claim(r *lifecycle.Request) string {
	for n, key := range KeysOf(r) {
		if orphan := o[key]; orphan.JobID != "" && r.JobID == "" {
			r.Adopt(orphan.JobID, r.Rekeys+n, orphan.Cents)
			return key
		}
	}
	return ""
}
