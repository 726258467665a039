package loss

import (
	"cmp"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/validate"
)

// laterKeys is how many changes of its idempotency key Redis may have lost with a request's job.
const laterKeys = 4

// longestJob is how long an orphan that is found unfinished is taken to need at most.
const longestJob = time.Hour

// An Orphan is a job whose record Redis has lost. If its request is enqueued again, it gets this job and buys no other.
type Orphan struct {
	JobID string `json:"job_id"`
	// BookedAt is when it ended, or when it was found unfinished.
	BookedAt time.Time `json:"created"`
	// Cents counts against the fleet's caps until a request has taken the job. It is nil if Sume did not say.
	Cents *int64 `json:"cents"`
	Dead  bool   `json:"dead,omitzero"`
	// Unfinished means that it had not ended when it was found.
	Unfinished bool `json:"unfinished,omitzero"`
}

// ChargedAt has a time in each day on which the orphan counts against the caps.
// Nobody follows it, so one that may run over midnight counts on both days.
func (o Orphan) ChargedAt() []time.Time {
	if endsBy := o.BookedAt.Add(longestJob); o.Unfinished && admission.Day(endsBy) != admission.Day(o.BookedAt) {
		return []time.Time{o.BookedAt, endsBy}
	}
	return []time.Time{o.BookedAt}
}

// Orphans are keyed by their idempotency key.
type Orphans map[string]Orphan

// Orphans returns sumeq's own unrecorded jobs. Of several under one key, a live one wins.
func (l Losses) Orphans(now time.Time) Orphans {
	orphans := Orphans{}
	for _, dead := range []bool{false, true} {
		for _, job := range l.Unrecorded {
			if job.Ours() && job.Dead == dead && orphans[job.Key].JobID == "" {
				orphans[job.Key] = Orphan{
					JobID: job.ID, BookedAt: cmp.Or(job.Ended, now), Cents: job.Price, Dead: dead, Unfinished: job.Ended.IsZero(),
				}
			}
		}
	}
	return orphans
}

// Has reports whether the job, or a better one under its key, is kept already.
func (o Orphans) Has(j *Job) bool { return o[j.Key].JobID == j.ID || (j.Dead && o[j.Key].JobID != "") }

// KeysOf lists the idempotency keys under which a request that is about to be sent may have an orphan:
// first those of its present input, and then those of the inputs that it had before.
func KeysOf(r *lifecycle.Request) (keys []string) {
	for n := range 1 + laterKeys {
		keys = append(keys, r.NthKey(r.Rekeys+n))
	}
	for _, former := range r.FormerKeys {
		for n := range 1 + laterKeys {
			keys = append(keys, validate.NthKey(former, n))
		}
	}
	return keys
}

// Claim reports whether a request has an orphan, and so must not be sent. If the orphan is for its present
// input, the request gets that job, and taken is the orphan's key. Otherwise the request is archived.
func (o Orphans) Claim(r *lifecycle.Request, priceKey string) (taken string, found bool) {
	keys := KeysOf(r)
	// A live job comes before one that was canceled, and then followed by another.
	n := slices.IndexFunc(keys, func(key string) bool { return o[key].JobID != "" && !o[key].Dead })
	if n < 0 {
		n = slices.IndexFunc(keys[:1+laterKeys], func(key string) bool { return o[key].JobID != "" })
	}
	switch {
	case n < 0 || r.JobID != "":
		return "", false
	case n > laterKeys:
		r.BoughtBefore(o[keys[n]].JobID)
		return "", true
	}
	r.Adopt(o[keys[n]].JobID, r.Rekeys+n, o[keys[n]].Cents, priceKey)
	return keys[n], true
}
