package loss

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/request"
)

// A Matcher crosses jobs off as it is shown their records.
type Matcher struct {
	// open has the jobs that no record has accounted for yet, by id.
	open    map[string]*Job
	byKey   map[string][]*Job
	unbound []Unbound
	// known has the keys of the jobs that a record has, and waitsSince is when the oldest
	// request with no job was enqueued.
	known      map[string]bool
	waitsSince time.Time
}

// NewMatcher returns a Matcher for these jobs.
func NewMatcher(jobs []*Job) *Matcher {
	m := &Matcher{open: map[string]*Job{}, byKey: map[string][]*Job{}, known: map[string]bool{}}
	for _, job := range jobs {
		m.open[job.ID], m.byKey[job.Key] = job, append(m.byKey[job.Key], job)
	}
	return m
}

// Match returns the listed job that the record names, the first time that it is asked.
func (m *Matcher) Match(r *lifecycle.Request) *Job {
	defer m.forgetCanceled(r)
	if len(m.byKey[r.IdempotencyKey]) > 0 {
		m.known[r.IdempotencyKey] = true
	}
	job := m.open[r.JobID]
	delete(m.open, r.JobID)
	if r.JobID != "" {
		return job
	}
	if job := m.jobUnderKey(r); job != nil {
		delete(m.open, job.ID)
		if !r.Sending() { // its worker is about to write down the answer
			m.unbound = append(m.unbound, Unbound{job, r.ID, r.InDoubt() || r.SaidToHaveJob()})
		}
	} else if r.State == request.Queued && (m.waitsSince.IsZero() || r.CreatedAt.Before(m.waitsSince)) {
		m.waitsSince = r.CreatedAt
	}
	return nil
}

// forgetCanceled crosses off the canceled jobs that a record has left behind, under any of its keys.
func (m *Matcher) forgetCanceled(r *lifecycle.Request) {
	for n := range r.Rekeys + 1 {
		for _, job := range m.byKey[r.NthKey(n)] {
			if job.Dead {
				delete(m.open, job.ID)
			}
		}
	}
}

// jobUnderKey returns the job that a record with none should follow. A canceled job counts, so that the
// request is not bought after all. A failed one does not: a mere refusal can leave one behind.
func (m *Matcher) jobUnderKey(r *lifecycle.Request) (found *Job) {
	for _, job := range m.byKey[r.IdempotencyKey] {
		switch {
		case m.open[job.ID] == nil:
		case !job.Dead:
			return job
		case job.Matters() && !r.KeySpent && r.DeadJobID == "" && found == nil:
			found = job
		}
	}
	return found
}

// Done reports whether every job has been accounted for.
func (m *Matcher) Done() bool { return len(m.open) == 0 }

// Losses sums up once all records have been matched. Jobs made before since are not expected to have one.
func (m *Matcher) Losses(since time.Time) Losses {
	jobs := slices.DeleteFunc(slices.Collect(maps.Values(m.open)), func(j *Job) bool {
		return !j.Matters() || (!j.Created.IsZero() && j.Created.Before(since))
	})
	slices.SortFunc(jobs, func(a, b *Job) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) })
	mayBeReplaced := !m.waitsSince.IsZero() && slices.ContainsFunc(jobs, func(j *Job) bool {
		return j.Ours() && !j.Dead && !m.known[j.Key] && j.Created.After(m.waitsSince)
	})
	return Losses{Unbound: m.unbound, Unrecorded: jobs, MayBeReplaced: mayBeReplaced}
}
