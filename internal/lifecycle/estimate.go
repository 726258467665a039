package lifecycle

import (
	"net/http"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/sumeclient"
)

// Estimated says what the reply to a question about the request's price means, as the dispatcher must hear it.
// If Sume cannot price this input, the request can never be sent under a cap. It is then archived, and changed is true.
func (r *Request) Estimated(q admission.Question, cents int64, f *sumeclient.Refusal) (news admission.Estimate, changed bool) {
	news.Key = q.Key
	switch {
	case f == nil:
		news.Cents = &cents
	case f.Code == retrypolicy.CodeUnknownModel: // the routers take more models than the catalog has
	case refusesInput(f):
		news.Void, changed = true, r.Waits() && r.Step == Send
		if unpriced := failure(f, retrypolicy.Fix); changed {
			unpriced.Message = "a cap needs its price, and Sume's estimate refuses it: " + unpriced.Message
			r.archive(unpriced)
		}
	default:
		var wait time.Duration
		if f.HeaderWait.OK || f.BodyWait.OK || f.Status == http.StatusTooManyRequests {
			wait = r.wait(f, 1)
		}
		news.Answer = AnswerOf(admission.Read, sumeclient.Reply{Refusal: f}, r.Now, r.Now.Add(wait))
	}
	return news, changed
}

// FoundNoInput archives a request that waits for an estimate, and has no input to ask about.
func (r *Request) FoundNoInput() (changed bool) {
	if changed = r.Waits() && r.Step == Send; changed {
		r.archive(noInput)
	}
	return changed
}

func refusesInput(f *sumeclient.Refusal) bool {
	aboutInput := f.Status == http.StatusBadRequest || f.Status == http.StatusRequestEntityTooLarge || f.Status == http.StatusUnprocessableEntity
	return aboutInput && f.Code != sumeclient.CodeUnreadable && f.Code != "media_read_unavailable"
}
