package lifecycle

import (
	"iter"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/sumeclient"
)

const (
	// clockSlack takes a search this far back past a request's first send, in case Sume's clock is behind Redis's.
	// It is generous, since a job that is missed could be bought again.
	clockSlack = 5 * time.Minute
	// rekeyPages is the least that is searched before a key changes. After a loss
	// of Redis, the key's job is older than anything in the record.
	rekeyPages = 100
)

// A Query asks for the job under one idempotency key.
type Query struct {
	key   string
	since time.Time
	deep  bool
	// Job is the answer: a live job if there is one, else the newest dead one.
	Job sumeclient.Job
}

// Query returns the query for the request's job.
func (r *Request) Query() *Query {
	since := r.FirstSentAt
	if r.Step == Send { // its earlier sends are known to have made no job, and may be hours old
		since = r.DoubtSince
	}
	return &Query{key: r.IdempotencyKey, since: since.Add(-clockSlack), deep: r.KeyReplays}
}

func (q *Query) foundLive() bool { return q.Job.ID != "" && !q.Job.Dead() }

// Search reads Sume's job list from its newest job until every query is answered, or a page is refused.
// The list has no filter by key, so many queries share one pass over it.
func Search(queries []*Query, pages iter.Seq[sumeclient.Reply]) *sumeclient.Refusal {
	byKey := map[string][]*Query{}
	for _, q := range queries {
		byKey[q.key] = append(byKey[q.key], q)
	}
	open, read := slices.Clone(queries), 0
	for page := range pages {
		if page.Refusal != nil {
			return page.Refusal
		}
		read++
		var oldest time.Time
		for _, job := range page.Jobs {
			oldest = job.CreatedAt.Time
			for _, q := range byKey[job.IdempotencyKey] {
				if q.Job.ID == "" || (!q.foundLive() && !job.Dead()) {
					q.Job = job
				}
			}
		}
		open = slices.DeleteFunc(open, func(q *Query) bool {
			return q.foundLive() || (!oldest.IsZero() && oldest.Before(q.since) && (!q.deep || read >= rekeyPages))
		})
		if len(open) == 0 {
			break
		}
	}
	return nil
}
