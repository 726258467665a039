package lifecycle

import (
	"strings"
	"time"

	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/request"
)

// Waits reports whether the request is yet to be sent, so that there is a reason to give for that.
func (r *Request) Waits() bool { return r.State == request.Queued && !r.Granted() }

// WhyWaiting says why such a request is not being sent, given why its line is not.
func (r *Request) WhyWaiting(lineReason string) string {
	switch lineMoves := strings.HasPrefix(lineReason, "turn:"); {
	case r.RunAt.After(r.Now):
		return "run_at: it may not be sent before " + r.RunAt.Format(time.RFC3339)
	case r.DearCents > 0 && strings.HasPrefix(lineReason, "cap:"):
		return lineReason + ", and it costs " + usd.Format(r.DearCents)
	case lineMoves && r.Step != Send:
		return "lookup: Sume's job list is being searched, in case an earlier send made a job"
	case lineMoves && r.NotBefore.After(r.Now):
		return "sume_wait: its last send failed, and it waits until " + r.NotBefore.Format(time.RFC3339)
	}
	return lineReason
}
