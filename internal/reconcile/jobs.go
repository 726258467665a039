// Package reconcile compares Sume's job list with the records, and binds the jobs that Redis
// has lost track of. It only reads from Sume, so it buys nothing.
package reconcile

import (
	"cmp"
	"context"
	"time"

	"github.com/sumeq/sumeq/internal/repeat"
	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/internal/validate"
)

// readTries is how often one read is made before its refusal is believed.
const readTries = 4

// A Job is the little of a listed job that is kept, since there may be millions.
type Job struct {
	ID, Key, Status string
	Created         time.Time
	// Dead means that it made nothing and costs nothing.
	Dead bool
	// Cost is its final bill. Price is that, or else Sume's hold. Either is nil if Sume has not said.
	Cost, Price *int64
}

func slim(j sumeclient.Job) *Job {
	cost, _ := j.Cost()
	return &Job{ID: j.ID, Key: j.IdempotencyKey, Status: j.Status, Created: j.CreatedAt.Time, Dead: j.Dead(), Cost: cost, Price: cmp.Or(cost, j.Price())}
}

// Ours reports whether the job looks like sumeq's, and not another application's.
func (j *Job) Ours() bool { return validate.IsKey(j.Key) }

// List reads the jobs that were made since a time, newest first. After each page it
// tells progress how many it has. If a page cannot be read, failed is the reply to that.
func List(ctx context.Context, sume *sumeclient.Client, since time.Time, progress func(jobs int)) (jobs []*Job, failed sumeclient.Reply) {
	read := func(after string) sumeclient.Reply {
		return insist(ctx, func() sumeclient.Reply { return sume.List(ctx, sumeclient.MaxPage, after) })
	}
	for page := range sumeclient.Pages(read) {
		if page.Refusal != nil {
			return nil, page
		}
		for _, job := range page.Jobs {
			if !job.CreatedAt.IsZero() && job.CreatedAt.Before(since) {
				return jobs, failed
			}
			jobs = append(jobs, slim(job))
		}
		progress(len(jobs))
	}
	return jobs, failed
}

// insist repeats a read through passing faults, after the waits that Sume asks for.
func insist(ctx context.Context, read func() sumeclient.Reply) sumeclient.Reply {
	for tries := 1; ; tries++ {
		r := read()
		if retrypolicy.Decide(r.Refusal).Action != retrypolicy.Retry || tries == readTries || !repeat.Sleep(ctx, retrypolicy.Wait(r.Refusal, tries-1)) {
			return r
		}
	}
}
