package admission

import (
	"slices"
	"time"
)

// An upload takes one of Sume's writes. It waits for its turn like a send of default priority, but needs no slot.

// TurnRepeat is how often a worker asks again for an upload's turn. A dispatcher forgets an upload after three such
// times of silence, and a new one learns of it in one.
const TurnRepeat = time.Second

// A Turn is what an upload waits for.
type Turn struct {
	ID     string `json:"id"`
	Caller string `json:"caller"`
}

type uploads struct {
	// callers take turns in this order, and waiting has each one's uploads, oldest first.
	callers []string
	waiting map[string][]string
	// askedAt also has the uploads that have just had their turn, so that a late repeat gets no second one.
	askedAt map[Turn]time.Time
	// sendsSince counts the grants since the last upload's turn.
	sendsSince int
}

func newUploads() uploads {
	return uploads{waiting: map[string][]string{}, askedAt: map[Turn]time.Time{}}
}

func (u *uploads) want(t Turn, now time.Time) {
	_, known := u.askedAt[t]
	if u.askedAt[t] = now; known {
		return
	}
	if len(u.waiting[t.Caller]) == 0 {
		u.callers = append(u.callers, t.Caller)
	}
	u.waiting[t.Caller] = append(u.waiting[t.Caller], t.ID)
}

// next takes the first caller's oldest upload, and sends that caller to the back.
func (u *uploads) next() (id string) {
	caller := u.callers[0]
	id, u.waiting[caller], u.callers = u.waiting[caller][0], u.waiting[caller][1:], u.callers[1:]
	if len(u.waiting[caller]) > 0 {
		u.callers = append(u.callers, caller)
	} else {
		delete(u.waiting, caller)
	}
	u.sendsSince = 0
	return id
}

func (u *uploads) forgetSilent(now time.Time) {
	for t, at := range u.askedAt {
		if now.Sub(at) > 3*TurnRepeat {
			delete(u.askedAt, t)
		}
	}
	u.callers = slices.DeleteFunc(u.callers, func(caller string) bool {
		u.waiting[caller] = slices.DeleteFunc(u.waiting[caller], func(id string) bool { return u.askedAt[Turn{id, caller}].IsZero() })
		if len(u.waiting[caller]) == 0 {
			delete(u.waiting, caller)
		}
		return u.waiting[caller] == nil
	})
}

// uploadIsDue reports whether an upload goes before the sends, so that while writes are short each caller that uploads
// gets about as many as each that sends.
// It never does while calls go one at a time, since high priority would then wait.
func (a *Admission) uploadIsDue() bool {
	return a.Writes.Trust == 1 && a.uploads.sendsSince*len(a.uploads.callers) >= max(1, len(a.Senders))
}

// grantUploads gives at most that many uploads their turn. They leave what the budget keeps for urgent calls.
func (a *Admission) grantUploads(most int, now time.Time) (ids []string) {
	for len(ids) < most && len(a.uploads.callers) > 0 && !a.Writes.NextAt(now, false).After(now) {
		a.Writes.Spend(now)
		ids = append(ids, a.uploads.next())
	}
	return ids
}
