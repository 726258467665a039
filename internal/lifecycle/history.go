package lifecycle

import (
	"cmp"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/base/redact"
	"github.com/sumeq/sumeq/request"
)

// maxHistory bounds a request's history. Past it the first happenings and the latest are kept.
const maxHistory = 40

// A Happening is one entry in a request's timeline.
type Happening struct {
	At   time.Time `json:"at"`
	What What      `json:"what"`
	// State is that of an ending, or of a callback after a delivery.
	State string `json:"state"`
	JobID string `json:"job_id"`
	// Failure is Sume's refusal, the error of an ending, or a callback's.
	Failure request.Failure `json:"failure"`
	// Until is the end of the wait that followed.
	Until time.Time `json:"until"`
}

// What names a sort of Happening.
type What string

// The sorts.
const (
	Enqueued    What = "enqueued"
	SendFailed  What = "send_failed"
	Accepted    What = "accepted"
	PollFailed  What = "poll_failed"
	CancelAsked What = "cancel_asked"
	Ended       What = "ended"
	Redriven    What = "redriven"
	Replaced    What = "replaced"
	CalledBack  What = "called_back"
	// LeftOut stands for the happenings that did not fit.
	LeftOut What = "left_out"
)

// Timeline lists what has happened to the request, oldest first.
func (r *Request) Timeline() []Happening {
	all := slices.Concat([]Happening{{At: r.CreatedAt, What: Enqueued}}, r.History)
	// The record's own fields tell the rest, so a request that meets no trouble needs no history.
	for _, h := range slices.Concat(r.acceptance(), r.ending()) {
		place := len(all)
		for place > 1 && all[place-1].At.After(h.At) {
			place--
		}
		all = slices.Insert(all, place, h)
	}
	return all
}

// OpenedAt is when the request was enqueued, or last redriven or replaced.
func (r *Request) OpenedAt() time.Time {
	for _, h := range slices.Backward(r.History) {
		if h.What == Redriven || h.What == Replaced {
			return h.At
		}
	}
	return r.CreatedAt
}

func (r *Request) acceptance() []Happening {
	if r.JobID == "" {
		return nil
	}
	return []Happening{{At: r.SubmittedAt, What: Accepted, JobID: r.JobID}}
}

func (r *Request) ending() []Happening {
	if !r.State.Ended() {
		return nil
	}
	return []Happening{{At: r.EndedAt, What: Ended, State: string(r.State), Failure: *cmp.Or(r.Error, &request.Failure{})}}
}

// Reopened reports whether the request has left the ending that it had as before.
func (r *Request) Reopened(before *Request) bool {
	return before.State.Ended() && (!r.State.Ended() || r.Endings != before.Endings)
}

// NoteChanges adds to the history what has happened since the request was as before.
func (r *Request) NoteChanges(before *Request) {
	replaced := r.NthKey(0) != before.NthKey(0)
	reopened := r.Reopened(before)
	if r.JobID != before.JobID {
		r.remember(before.acceptance()...)
	}
	if reopened {
		r.remember(before.ending()...)
	}
	switch {
	case replaced:
		r.remember(Happening{At: r.Now, What: Replaced})
	case before.Cancel == "" && r.Cancel != "":
		r.remember(Happening{At: r.Now, What: CancelAsked})
	case reopened && r.Cancel == "" && (r.JobID == "" || r.JobID == before.JobID): // otherwise a lookup has found its job
		r.remember(Happening{At: r.Now, What: Redriven})
	}
	r.noteFailedCall(before)
	if c := r.Callback; c != nil && c != before.Callback && (c.State != request.DeliveryPending || c.Error != "") {
		r.remember(Happening{At: r.Now, What: CalledBack, State: c.State, Failure: request.Failure{Message: c.Error}})
	}
}

func (r *Request) noteFailedCall(before *Request) {
	h := Happening{At: r.Now, What: PollFailed}
	if r.Error != nil && r.Error != before.Error {
		h.Failure = *r.Error
	}
	if !r.State.Ended() && r.NotBefore.After(r.Now) {
		h.Until = r.NotBefore
	}
	switch {
	case r.JobID == "" && r.LastSentAt.After(before.LastSentAt):
		h.At, h.What = r.LastSentAt, SendFailed
		r.remember(h)
	case r.State == request.Submitted && r.Error != nil && before.Error == nil: // only the first of a run
		r.remember(h)
	}
}

func (r *Request) remember(happenings ...Happening) {
	for _, h := range happenings {
		h.Failure.Message = redact.Text(h.Failure.Message, 200)
		// Other copies of the request share the old list.
		if r.History = append(slices.Clip(r.History), h); len(r.History) > maxHistory {
			const first = maxHistory / 4
			r.History = slices.Replace(r.History, first, first+2, Happening{At: r.History[first].At, What: LeftOut})
		}
	}
}

// Aliases lists the names that Sume has given to the request's jobs and failed calls.
func (r *Request) Aliases() []string {
	names := []string{r.JobID}
	if r.Error != nil {
		names = append(names, r.Error.RequestID)
	}
	for _, h := range r.History {
		names = append(names, h.JobID, h.Failure.RequestID)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}
