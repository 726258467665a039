package lifecycle

import (
	"cmp"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/base/when"
	"github.com/sumeq/sumeq/internal/sumeclient"
)

// startOf returns when the request's job began to run, or the zero time if it never did. The job has ended.
func (r *Request) startOf(job sumeclient.Job) time.Time {
	if job.CreatedAt.IsZero() || job.StartedAt.IsZero() {
		if job.Dead() && !r.JobStarted {
			return time.Time{}
		}
		return when.Later(r.SubmittedAt, r.JobQueuedAt) // the last time at which it is not known to have run
	}
	// Sume's clock may differ from ours. By ours, the job was made between the first send and the news of it.
	created := within(job.CreatedAt.Time, cmp.Or(r.FirstSentAt, r.CreatedAt), r.SubmittedAt)
	return within(created.Add(job.StartedAt.Sub(job.CreatedAt.Time)), created, r.Now)
}

// within returns the time nearest to t in a range. If the range is empty, that is latest.
func within(t, earliest, latest time.Time) time.Time {
	if t = when.Later(t, earliest); t.After(latest) {
		return latest
	}
	return t
}

// Wait returns when a request that has just ended became due, and when it stopped waiting: at its job's start,
// or at its job's acceptance if no start is known, or at its own end if it has no job.
func (r *Request) Wait() (from, until time.Time) {
	until = cmp.Or(r.JobStartedAt, r.SubmittedAt, r.EndedAt)
	return within(r.RunAt, r.OpenedAt(), until), until
}

// HadEarlierJob reports whether the request had another job before a redrive or a replace.
func (r *Request) HadEarlierJob() bool {
	return slices.ContainsFunc(r.History, func(h Happening) bool { return h.What == Accepted })
}
