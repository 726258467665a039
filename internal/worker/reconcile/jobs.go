// Package reconcile compares Sume's job list with the records, and binds the jobs that Redis
// has lost track of. It only reads from Sume, so it buys nothing.
package reconcile

import (
	"context"
	"time"

	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/lifecycle/loss"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/sumeclient"
)

// List reads the jobs that were made since a time, newest first. After each page it
// tells progress how many it has. If a page cannot be read, failed is the reply to that.
func List(ctx context.Context, sume *sumeclient.Client, since time.Time, progress func(jobs int)) (jobs []*loss.Job, failed sumeclient.Reply) {
	read := func(after string) sumeclient.Reply {
		return readWithRetries(ctx, func() sumeclient.Reply { return sume.List(ctx, sumeclient.MaxPage, after) })
	}
	for page := range sumeclient.Pages(read) {
		if page.Refusal != nil {
			return nil, page
		}
		for _, job := range page.Jobs {
			if !job.CreatedAt.IsZero() && job.CreatedAt.Before(since) {
				return jobs, failed
			}
			jobs = append(jobs, loss.JobOf(job))
		}
		progress(len(jobs))
	}
	return jobs, failed
}

func readWithRetries(ctx context.Context, read func() sumeclient.Reply) (r sumeclient.Reply) {
	_ = repeat.Call(ctx, func() *sumeclient.Refusal { r = read(); return r.Refusal })
	return r
}

// Data is what Redis has: the records, and in the ledger the jobs that have none.
type Data struct {
	*store.Store
	Ledger *ledger.Ledger
}
