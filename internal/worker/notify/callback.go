package notify

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/hibiken/asynq"
	"github.com/rs/zerolog"

	"github.com/sumeq/sumeq/internal/base/logging"
	"github.com/sumeq/sumeq/internal/base/redact"
	"github.com/sumeq/sumeq/internal/base/timing"
	"github.com/sumeq/sumeq/internal/base/traceparent"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/internal/worker/metrics"
	"github.com/sumeq/sumeq/internal/worker/tracing"
	"github.com/sumeq/sumeq/request"
)

const (
	// maxDeliveries, at gaps that double from a second up to an hour, take about twelve hours.
	maxDeliveries = 24
	// A person is alerted when at least largeBacklog callbacks wait, and their number has not
	// fallen after backlogPatience.
	largeBacklog    = 100
	backlogPatience = 30 * time.Second
)

// A Signer returns a callback's webhook-signature header.
type Signer interface {
	Sign(id string, at time.Time, body []byte) (string, error)
}

// Callbacks posts each ending of a request to its callback_url, signed as Standard Webhooks specifies.
type Callbacks struct {
	Store *store.Store
	Fleet *fleet.Fleet
	// Origins are those that callbacks may go to.
	Origins []string
	Signer  Signer
	HTTP    *http.Client
	Metrics *metrics.Counters
	Tracer  *tracing.Tracer
	Log     zerolog.Logger
}

// Handle runs a callback's task after that many earlier tries, and returns what asynq should do with it.
// The context calls limits the HTTP post, and the context writes limits the Redis write that records its result.
func (c Callbacks) Handle(calls, writes context.Context, payload []byte, tries int) error {
	var p queue.CallbackPayload
	if err := json.Unmarshal(payload, &p); err != nil {
		return queue.Archive("the callback cannot be decoded: " + err.Error())
	}
	if e, err := c.Store.Load(calls, p.ID); errors.Is(err, request.ErrUnavailable) {
		return queue.Again{Wait: time.Second, Reason: "Redis was unavailable"}
	} else if err == nil && e.Erased() { // a task that a worker has in hand cannot be deleted
		return nil
	}
	began := c.Store.Now()
	err := c.deliver(calls, p)
	next := redeliver(err, tries)
	delivery, result := request.Delivery{State: request.DeliveryDelivered}, "delivered"
	if err != nil {
		delivery, result = request.Delivery{State: request.DeliveryPending, Error: redact.Message(err.Error())}, "retried"
		if errors.Is(next, asynq.SkipRetry) {
			delivery.State, result = request.DeliveryFailed, "failed"
		}
		logging.Request(c.Log.Warn(), p.ID, p.CallerName(), p.Traceparent).
			Str("error", delivery.Error).Msg("callback " + result)
	}
	c.Metrics.Callbacks.WithLabelValues(result).Inc()
	c.Tracer.CalledBack(p.Payload, delivery, began, c.Store.Now())
	_, err = c.Store.Update(writes, p.ID, func(e *store.Entry) error {
		if e.Endings != p.Ending || e.Erased() {
			return store.ErrUnchanged
		}
		if e.Callback = &delivery; e.CallbackFailed() {
			e.UndeliveredAt = e.Now
		}
		return nil
	})
	if delivery.State != request.DeliveryPending && errors.Is(err, request.ErrUnavailable) {
		return queue.Again{Wait: time.Second, Reason: result + ", but that was not stored"}
	}
	return next
}

var errNotAllowed = errors.New("its origin is not in SUMEQ_CALLBACK_ALLOW, or is kept for another caller")

func (c Callbacks) deliver(ctx context.Context, p queue.CallbackPayload) error {
	origin, _ := validate.Origin(p.URL)
	if !slices.Contains(c.Origins, origin) {
		return errNotAllowed
	}
	// The origin may have been kept since the request was enqueued.
	if rules, err := c.Fleet.Rules(ctx); err != nil {
		return err
	} else if rules.KeptFrom(p.Caller, origin) {
		return errNotAllowed
	}
	id, now := p.EventID(), time.Now()
	signature, err := c.Signer.Sign(id, now, p.Record)
	if err != nil {
		return err
	}
	header := http.Header{
		"Webhook-Id": {id}, "Webhook-Timestamp": {strconv.FormatInt(now.Unix(), 10)}, "Webhook-Signature": {signature},
	}
	if p.Traceparent != "" {
		header.Set(traceparent.Name, string(p.Traceparent))
	}
	return post(ctx, c.HTTP, p.URL, header, p.Record)
}

// redeliver is what asynq should do after a delivery that was preceded by that many tries.
func redeliver(err error, tries int) error {
	switch {
	case err == nil:
		return nil
	case tries+1 >= maxDeliveries || errors.Is(err, errNotAllowed) || isStatus(err, http.StatusGone): // by 410 a receiver refuses for good
		return queue.Archive(fmt.Sprintf("not delivered after %d tries: %v", tries+1, err))
	}
	gap := min(time.Second<<tries, time.Hour)
	wait := max(gap+rand.N(gap/4), askedWait(err)) + time.Second // asynq rounds the time down
	return queue.Again{Wait: wait, Reason: err.Error(), Failure: true}
}

// A BacklogWatch notices callbacks that pile up.
type BacklogWatch struct {
	Haste timing.Haste
	// count is the backlog as it was at the time since. Both are zero while the backlog is below largeBacklog.
	count int64
	since time.Time
}

// Stuck reports whether many callbacks wait, and no fewer than a while ago.
func (b *BacklogWatch) Stuck(waiting int64, now time.Time) bool {
	switch {
	case waiting < largeBacklog:
		b.count, b.since = 0, time.Time{}
	case b.since.IsZero():
		b.count, b.since = waiting, now
	case now.Sub(b.since) >= b.Haste.Of(backlogPatience):
		grew := waiting >= b.count
		b.count, b.since = waiting, now
		return grew
	}
	return false
}
