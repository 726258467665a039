package request

import "strings"

// A Need is one reason why a person is needed.
type Need struct {
	// Reason is for programs: a hold's reason, or one of those below.
	Reason NeedReason `json:"reason"`
	// Count is the requests, callbacks, holds or alerts that it concerns, or else 1.
	Count int64 `json:"count"`
	// Text says it to people, as a part of a sentence.
	Text string `json:"text"`
}

// A NeedReason is the sort of a Need.
type NeedReason string

// The reasons, beside those of holds.
const (
	NeedWorker   NeedReason = "no_worker"
	NeedMemory   NeedReason = "memory"
	NeedStalled  NeedReason = "stalled"
	NeedUrgent   NeedReason = "urgent" // a request of high priority has waited long
	NeedAlert    NeedReason = "alert"  // the cause of another alert goes on
	NeedArchived NeedReason = "archived"
	NeedFailed   NeedReason = "failed"
	NeedFlawed   NeedReason = "flawed"
	NeedCallback NeedReason = "callback"
)

// TroubleOf is the reason for which a request in that state may need a person. It is empty if there is none.
func TroubleOf(state State) NeedReason {
	return map[State]NeedReason{Archived: NeedArchived, Failed: NeedFailed, Completed: NeedFlawed}[state]
}

// Needs is all that a person is needed for, gravest first.
type Needs []Need

// Count is that of the need with this reason, or 0.
func (needs Needs) Count(reason NeedReason) int64 {
	for _, need := range needs {
		if need.Reason == reason {
			return need.Count
		}
	}
	return 0
}

// String says in a sentence whether a person is needed, and what for.
func (needs Needs) String() string {
	if len(needs) == 0 {
		return "Nothing needs a person."
	}
	texts := make([]string, len(needs))
	for i, need := range needs {
		texts[i] = need.Text
	}
	if last := len(texts) - 1; last > 0 {
		texts = []string{strings.Join(texts[:last], ", "), texts[last]}
	}
	return "A person is needed: " + strings.Join(texts, " and ") + "."
}
