package lifecycle

import (
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/request"
)

// Waits reports whether the request is yet to be sent, so that there is a reason to give for that.
func (r *Request) Waits() bool { return r.State == request.Queued && !r.Granted() }

// WhyWaiting says why such a request is not being sent, given why its line is not.
func (r *Request) WhyWaiting(lineReason string) string {
	switch lineMoves := admission.KindOf(lineReason) == admission.ForTurn; {
	case r.RunAt.After(r.Now):
		return admission.ForRunAt.Because("it may not be sent before %s", r.RunAt.Format(time.RFC3339))
	case r.DearCents > 0 && admission.KindOf(lineReason) == admission.ForCap:
		return lineReason + ", and it costs " + usd.Format(r.DearCents)
	case lineMoves && r.Step != Send:
		return admission.ForLookup.Because("Sume's job list is being searched, in case an earlier send made a job")
	case lineMoves && r.NotBefore.After(r.Now):
		return admission.ForSume.Because("its last send failed, and it waits until %s", r.NotBefore.Format(time.RFC3339))
	}
	return lineReason
}
