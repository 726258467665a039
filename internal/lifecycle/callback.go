package lifecycle

import (
	"fmt"
	"time"

	"github.com/sumeq/sumeq/request"
)

// Announcement is the notes on a request's callbacks. Each ending of the request gets one.
type Announcement struct {
	// Endings counts the times that the request has ended; a redrive allows another.
	Endings int `json:"endings"`
	// Announced is the last ending that got a callback task.
	Announced int `json:"announced"`
	// EventID is that callback's webhook-id, and CallbackTask the id of its task.
	EventID      string `json:"event_id"`
	CallbackTask string `json:"callback_task"`
	// UndeliveredAt is when a callback, or the copy of its files, was last given up.
	UndeliveredAt time.Time `json:"undelivered_at"`
	// CallbackDismissed means that an operator has given the failed callback up.
	CallbackDismissed bool `json:"callback_dismissed"`
}

func (r *Request) noteEnding() {
	r.Endings++
	if r.CallbackURL != "" {
		r.Callback, r.EventID, r.CallbackTask, r.CallbackDismissed = &request.Delivery{State: request.DeliveryPending}, "", "", false
	}
}

// NeedsAnnouncing reports whether the present ending needs a callback task. A completed
// job's callback waits for one more read of its bill, which is nearly always final by then,
// and for a while for the copy of its artifacts.
func (r *Request) NeedsAnnouncing() bool {
	waits := (r.Step == ReadBill && r.BillReads == 0) || r.Now.Before(r.CopyAwaitedUntil())
	return r.CallbackURL != "" && r.State.Ended() && r.Announced != r.Endings && !waits
}

// CallbackFailed reports whether the callback of the request's present ending was given up.
func (r *Request) CallbackFailed() bool {
	return r.State.Ended() && r.Callback != nil && r.Callback.State == request.DeliveryFailed
}

// CheckCallbackFailed is CallbackFailed as an error for a person.
func (r *Request) CheckCallbackFailed() error {
	if !r.CallbackFailed() {
		return fmt.Errorf("%w: it has no failed callback", request.ErrState)
	}
	return nil
}

// StopCallback notes that an operator has stopped the callback, and reports false if it was no longer being tried.
// A dismissed one is not counted among the failed.
func (r *Request) StopCallback(dismiss bool) bool {
	if r.Callback == nil || r.Callback.State != request.DeliveryPending {
		return false
	}
	r.Callback, r.CallbackDismissed = &request.Delivery{State: request.DeliveryFailed, Error: "an operator stopped it"}, dismiss
	r.UndeliveredAt = r.Now
	return true
}

// RetryCallback gives a failed callback fresh tries.
func (r *Request) RetryCallback() error {
	if err := r.CheckCallbackFailed(); err != nil {
		return err
	}
	r.Callback, r.CallbackDismissed = &request.Delivery{State: request.DeliveryPending}, false
	r.AnnounceAgain()
	return nil
}

// AnnounceAgain asks for a new callback task, with the same webhook-id.
func (r *Request) AnnounceAgain() { r.Announced = 0 }
