// Package reconcile compares Sume's job list with the records, and binds the jobs that Redis
// has lost track of. It only reads from Sume, so it buys nothing.
package reconcile

import (
	"cmp"
	"context"
	"time"

	"github.com/sumeq/sumeq/internal/repeat"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/internal/validate"
)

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

// matters reports whether a request must follow the job and buy no other: it is live, or sumeq has canceled it.
func (j *Job) matters() bool { return !j.Dead || (j.Status == sumeclient.Canceled && j.Ours()) }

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

func insist(ctx context.Context, read func() sumeclient.Reply) (r sumeclient.Reply) {
	_ = repeat.Call(ctx, func() *sumeclient.Refusal { r = read(); return r.Refusal })
	return r
}
