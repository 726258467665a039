package admission

import (
	"cmp"
	"time"

	"github.com/sumeq/sumeq/internal/retrypolicy"
)

// An Event is one thing that a replica or a record has to tell. Exactly one of its fields is set.
type Event struct {
	Slot     *SlotChange `json:"slot,omitzero"`
	Answer   *Answer     `json:"answer,omitzero"`
	Verdict  *Verdict    `json:"verdict,omitzero"`
	Probe    *Probe      `json:"probe,omitzero"`
	Notice   *Notice     `json:"notice,omitzero"`
	Estimate *Estimate   `json:"estimate,omitzero"`
	Bill     *Bill       `json:"bill,omitzero"`
	// BalanceUSD is a reading of the balance at Sume.
	BalanceUSD *float64   `json:"balance_usd,omitzero"`
	GapSearch  *GapSearch `json:"gap_search,omitzero"`
	// Resume is an operator's word that the holds which wait for a person may be lifted.
	Resume bool `json:"resume,omitzero"`
	// Lift is the same for the one hold whose status has this ID.
	Lift string `json:"lift,omitzero"`
	// Unpaused is an account that a person has resumed, perhaps after correcting its inputs.
	Unpaused *Account `json:"unpaused,omitzero"`
	// Turn is an upload that waits for a write.
	Turn *Turn `json:"turn,omitzero"`
	// UnusedGrant is the time of a grant whose call was never made.
	UnusedGrant time.Time `json:"unused_grant,omitzero"`
}

// A SlotChange gives a request's slot as it now is. Slot is nil once it is free.
type SlotChange struct {
	ID   string `json:"id"`
	Slot *Slot  `json:"slot,omitzero"`
}

// Call is the sort of call that an Answer is to.
type Call string

// The calls. All but reads draw on the write budget.
const (
	Submit Call = "submit"
	Cancel Call = "cancel"
	Upload Call = "upload"
	Read   Call = "read"
)

// An Answer is what Sume said to one call.
type Answer struct {
	Call Call `json:"call"`
	// ID and Line are those of the request that the call was for, if any.
	ID     string    `json:"id,omitzero"`
	Line   Line      `json:"line,omitzero"`
	SentAt time.Time `json:"sent_at"`
	Rate   Rate      `json:"rate,omitzero"`
	Counts Counts    `json:"counts,omitzero"`
	// Refusal is nil when the call did what was asked.
	Refusal *Refusal `json:"refusal,omitzero"`
}

// A Refusal is an error from Sume, with what the retry policy made of it.
type Refusal struct {
	Cause
	Action retrypolicy.Action `json:"action"`
	Effect retrypolicy.Effect `json:"effect,omitzero"`
	// Until is the end of the wait that Sume asked for.
	Until time.Time `json:"until,omitzero"`
	// KeyMark and Replica say who made the call.
	KeyMark string `json:"key_mark,omitzero"`
	Replica string `json:"replica,omitzero"`
	// NeedUSD and HaveUSD come from a 402. NoMoney means that not even the cheapest work can be paid for.
	NeedUSD float64 `json:"need_usd,omitzero"`
	HaveUSD float64 `json:"have_usd,omitzero"`
	NoMoney bool    `json:"no_money,omitzero"`
}

// A Cause is the error that a hold or an alert is about.
type Cause struct {
	Status    int    `json:"status"`
	Code      string `json:"code"`
	RequestID string `json:"request_id"`
	Remedy    string `json:"remedy"`
}

// A Verdict is the end of a request's job. It comes before the slot is freed.
type Verdict struct {
	ID string `json:"id"`
	// Waited and Ran are the seconds that the job spent in Sume's queue and running.
	// Timed is false if Sume did not say.
	Waited float64 `json:"waited"`
	Ran    float64 `json:"ran"`
	Timed  bool    `json:"timed"`
	// Completed is true for a job that made its result, and Failure is set for one that failed.
	Completed bool   `json:"completed"`
	Failure   *Cause `json:"failure,omitzero"`
	// PriceKey and RefundedCents are set if Sume named the job's price only when it refunded it.
	PriceKey      string `json:"price_key,omitzero"`
	RefundedCents int64  `json:"refunded_cents,omitzero"`
}

// Apply takes in an event.
func (a *Admission) Apply(e Event, now time.Time) {
	switch {
	case e.Slot != nil:
		var was Slot
		if slot := a.slots[e.Slot.ID]; slot != nil {
			was = slot.Slot
		}
		a.learnPrice(was, *cmp.Or(e.Slot.Slot, &Slot{}), now)
		a.changeSlot(*e.Slot, now)
	case e.Answer != nil:
		a.answered(*e.Answer, now)
	case e.Verdict != nil:
		a.judged(*e.Verdict, now)
	case e.Probe != nil:
		a.probed(*e.Probe, now)
	case e.Notice != nil:
		a.notice(*e.Notice, now)
	case e.Estimate != nil:
		a.estimated(*e.Estimate, now)
	case e.Bill != nil:
		a.Prices.billed(*e.Bill, now)
	case e.BalanceUSD != nil:
		a.balanceRead(*e.BalanceUSD, now)
	case e.GapSearch != nil:
		a.gapSearched(*e.GapSearch, now)
	case e.Resume:
		a.resumed(now)
	case e.Lift != "":
		a.resumedOne(e.Lift, now)
	case e.Unpaused != nil:
		a.liftWhere(func(h *Hold) bool {
			return h.Reason == Rejected && h.Scope.Level == OneBatch && e.Unpaused.Covers(Line{Caller: h.Scope.Caller, Batch: h.Scope.Batch})
		}, now)
	case e.Turn != nil:
		a.uploads.want(*e.Turn, now)
	case !e.UnusedGrant.IsZero():
		a.Writes.Refund(e.UnusedGrant)
	}
}

func (a *Admission) answered(answer Answer, now time.Time) {
	throttledAgain := false
	if answer.Call != Read {
		throttledAgain = a.Writes.Learn(answer, now)
	} else if answer.Rate.Limit > 0 {
		a.Reads = answer.Rate
	}
	if answer.Call == Upload { // it says nothing about sends or polls
		return
	}
	if answer.Call == Submit {
		a.learnPlan(answer, now)
		a.countWaste(answer)
	}
	if answer.Call == Submit && answer.Refusal == nil {
		a.moved(now)
	}
	a.weighAnswer(answer, throttledAgain, now)
}

func (a *Admission) judged(v Verdict, now time.Time) {
	a.Plan.FullUntil = time.Time{}
	a.moved(now)
	if v.PriceKey != "" {
		a.Prices.named(v.PriceKey, v.RefundedCents, now)
	}
	if slot := a.slots[v.ID]; slot != nil && !slot.judged {
		slot.judged = true
		a.learnPace(slot, v, now)
		if v.Completed || v.Timed {
			a.noteStart(slot.Line, now)
		}
		if v.Failure != nil { // no slot is kept for jobs that fail
			a.forgetUrgent(v.ID)
		}
		a.weighVerdict(slot, v, now)
	}
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

// compare orders the slots by age.
func (c SlotChange) compare(other SlotChange) int {
	return cmp.Or(c.Slot.Since.Compare(other.Slot.Since), cmp.Compare(c.ID, other.ID))
}
