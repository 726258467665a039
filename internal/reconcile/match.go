package reconcile

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

// Losses are the jobs that the records do not name.
type Losses struct {
	// Unbound jobs were made under the key of a record that has no job.
	Unbound []Unbound
	// Unrecorded jobs have no record at all. Failed ones are left out, as are those that are kept as orphans already.
	Unrecorded []*Job
}

// An Unbound job is the record's own.
type Unbound struct {
	*Job
	RequestID string
	// InDoubt means that the record knows that it may have a job, so nothing was lost.
	InDoubt bool
}

// Count returns how many of sumeq's own jobs show that Redis has lost writes: with a record that shows no send, and with no record.
func (l Losses) Count() (unsent, unrecorded int) {
	for _, job := range l.Unbound {
		if !job.InDoubt {
			unsent++
		}
	}
	for _, job := range l.Unrecorded {
		if job.Ours() {
			unrecorded++
		}
	}
	return unsent, unrecorded
}

// A matcher crosses jobs off as it is shown their records.
type matcher struct {
	// open has the jobs that no record has accounted for yet, by id.
	open    map[string]*Job
	byKey   map[string][]*Job
	unbound []Unbound
}

func newMatcher(jobs []*Job) *matcher {
	m := &matcher{open: map[string]*Job{}, byKey: map[string][]*Job{}}
	for _, job := range jobs {
		m.open[job.ID], m.byKey[job.Key] = job, append(m.byKey[job.Key], job)
	}
	return m
}

// match returns the listed job that the record names, the first time that it is asked.
func (m *matcher) match(e *store.Entry) *Job {
	defer m.forgetCanceled(e)
	job := m.open[e.JobID]
	delete(m.open, e.JobID)
	if e.JobID != "" {
		return job
	}
	if job := m.jobUnderKey(e); job != nil {
		delete(m.open, job.ID)
		if !e.Sending() { // its worker is about to write down the answer
			m.unbound = append(m.unbound, Unbound{job, e.ID, e.InDoubt()})
		}
	}
	return nil
}

// forgetCanceled crosses off the canceled jobs that a record has left behind, under any of its keys.
func (m *matcher) forgetCanceled(e *store.Entry) {
	for n := range e.Rekeys + 1 {
		for _, job := range m.byKey[e.NthKey(n)] {
			if job.Dead {
				delete(m.open, job.ID)
			}
		}
	}
}

// jobUnderKey returns the job that a record with none should follow. A canceled job counts, so that the
// request is not bought after all. A failed one does not: a mere refusal can leave one behind.
func (m *matcher) jobUnderKey(e *store.Entry) (found *Job) {
	for _, job := range m.byKey[e.IdempotencyKey] {
		switch {
		case m.open[job.ID] == nil:
		case !job.Dead:
			return job
		case job.matters() && !e.KeyMayReplay && e.DeadJobID == "" && found == nil:
			found = job
		}
	}
	return found
}

// losses sums up once all records have been matched. Jobs made before since are not expected to have one.
func (m *matcher) losses(ctx context.Context, records *store.Store, since time.Time) (Losses, error) {
	forgotten, err := records.ForgottenUntil(ctx)
	jobs := slices.DeleteFunc(slices.Collect(maps.Values(m.open)), func(j *Job) bool {
		return !j.matters() || (!j.Created.IsZero() && (j.Created.Before(since) || !j.Created.After(forgotten)))
	})
	keys := make([]string, len(jobs))
	for i, job := range jobs {
		keys[i] = job.Key
	}
	orphans, orphansErr := records.Orphans(ctx, keys)
	jobs = slices.DeleteFunc(jobs, func(j *Job) bool { return orphans[j.Key].JobID == j.ID || (j.Dead && orphans[j.Key].JobID != "") })
	slices.SortFunc(jobs, func(a, b *Job) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) })
	return Losses{Unbound: m.unbound, Unrecorded: jobs}, cmp.Or(err, orphansErr)
}

// Adopt binds each unbound job to its record, and keeps each of sumeq's unrecorded jobs for its request. It is safe to repeat.
func (l Losses) Adopt(ctx context.Context, records *store.Store) error {
	for page := range slices.Chunk(l.Unbound, 500) {
		jobs := map[string]*Job{}
		for _, job := range page {
			jobs[job.RequestID] = job.Job
		}
		for _, r := range records.UpdateMany(ctx, slices.Collect(maps.Keys(jobs)), func(e *store.Entry) error {
			job := jobs[e.ID]
			if e.JobID != "" || e.Sending() || e.IdempotencyKey != job.Key {
				return store.ErrUnchanged
			}
			e.Adopt(job.ID, e.Rekeys, job.Price)
			return nil
		}) {
			if r.Err != nil && !errors.Is(r.Err, request.ErrNotFound) {
				return r.Err
			}
		}
	}
	if err := l.forgetOrphans(ctx, records); err != nil {
		return err
	}
	for _, dead := range []bool{false, true} { // a key keeps its first orphan, and a live job must win
		for _, job := range l.Unrecorded {
			if !job.Ours() || job.Dead != dead {
				continue
			}
			if err := records.KeepOrphan(ctx, job.Key, store.Orphan{JobID: job.ID, Created: job.Created, Cents: job.Price}); err != nil {
				return err
			}
		}
	}
	return nil
}

// forgetOrphans is for the jobs that were kept as orphans before their records came back.
func (l Losses) forgetOrphans(ctx context.Context, records *store.Store) error {
	keys := make([]string, len(l.Unbound))
	for i, job := range l.Unbound {
		keys[i] = job.Key
	}
	orphans, err := records.Orphans(ctx, keys)
	for key, orphan := range orphans {
		err = cmp.Or(err, records.ForgetOrphan(ctx, key, orphan))
	}
	return err
}
