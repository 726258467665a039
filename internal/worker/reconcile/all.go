package reconcile

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/sumeq/sumeq/internal/lifecycle/loss"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/request"
)

// A Report is every difference between the records and Sume's jobs.
type Report struct {
	loss.Losses
	// Records counts the records that were read.
	Records int
	// Jobless are the records that name a job which Sume does not have.
	Jobless []Mismatch
	// Miscosted are the records whose final cost is not Sume's.
	Miscosted []Mismatch
}

// A Mismatch is a record that disagrees with Sume. A cost is nil where there is none.
type Mismatch struct {
	RequestID, JobID       string
	RecordCents, SumeCents *int64
}

// All compares every record with the jobs that were listed since a time. It calls progress after each record.
func All(ctx context.Context, records Data, sume *sumeclient.Client, jobs []*loss.Job, since time.Time, progress func()) (r Report, err error) {
	m := loss.NewMatcher(jobs)
	for e, err := range records.List(ctx, store.Filter{}) {
		if errors.Is(err, request.ErrUnavailable) {
			return r, err
		} else if err != nil {
			continue // its job is then reported as unrecorded
		}
		r.Records++
		progress()
		job := m.Match(&e.Request)
		if e.JobID == "" || (job == nil && e.SubmittedAt.Before(since)) {
			continue
		}
		if job == nil { // the list may lag, or not reach back far enough
			if job, err = readJob(ctx, sume, e.JobID); err != nil {
				return r, err
			}
		}
		switch {
		case job == nil:
			r.Jobless = append(r.Jobless, Mismatch{e.ID, e.JobID, e.CostUSDCents, nil})
		case job.Cost != nil && e.CostUSDCents != nil && *job.Cost != *e.CostUSDCents:
			r.Miscosted = append(r.Miscosted, Mismatch{e.ID, e.JobID, e.CostUSDCents, job.Cost})
		}
	}
	if r.Losses, err = losses(ctx, m, records, since); err != nil {
		return r, err
	}
	r.Unrecorded, err = withoutOrphans(ctx, records, r.Unrecorded)
	return r, err
}

// readJob returns nil if Sume has no such job.
func readJob(ctx context.Context, sume *sumeclient.Client, id string) (*loss.Job, error) {
	reply := readWithRetries(ctx, func() sumeclient.Reply { return sume.Job(ctx, id) })
	switch f := reply.Refusal; {
	case f == nil:
		return loss.JobOf(reply.Job), nil
	case f.Status == http.StatusNotFound && f.Code != sumeclient.CodeUnreadable:
		return nil, nil
	default:
		return nil, fmt.Errorf("read the job %q: %w", id, f)
	}
}
