package tasks

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/uuid"
	"github.com/hibiken/asynq"

	"github.com/sumeq/sumeq/internal/record"
	"github.com/sumeq/sumeq/internal/redact"
	"github.com/sumeq/sumeq/request"
)

const (
	deliveryTimeout = 15 * time.Second
	// maxDeliveries, at gaps that double from a second up to an hour, take about twelve hours.
	maxDeliveries = 24
)

// errGone is a receiver's 410, by which Standard Webhooks lets it refuse for good.
var errGone = errors.New("the receiver answered HTTP 410")

// callback posts one ending of a request, signed as Standard Webhooks specifies.
func (w *Worker) callback(life lifetimes, payload []byte, tries int) error {
	var p record.CallbackPayload
	if err := json.Unmarshal(payload, &p); err != nil {
		return archive("the callback cannot be decoded: " + err.Error())
	}
	if origin, _ := record.Origin(p.URL); !slices.Contains(w.CallbackOrigins, origin) {
		return archive("its origin is not in SUMEQ_CALLBACK_ALLOW")
	}
	// The body is fixed when the request ends, so the id is the same for every try.
	id, now := "msg_"+uuid.NewSHA1(uuid.Nil, p.Record).String(), time.Now()
	signature, err := w.CallbackSigner.Sign(id, now, p.Record)
	if err == nil {
		err = w.post(life.calls, p.URL, http.Header{
			"Webhook-Id": {id}, "Webhook-Timestamp": {strconv.FormatInt(now.Unix(), 10)}, "Webhook-Signature": {signature},
		}, p.Record)
	}

	next := redeliver(err, tries)
	delivery, result := request.Delivery{State: "delivered"}, "delivered"
	if err != nil {
		delivery, result = request.Delivery{State: "pending", Error: redact.Message(err.Error())}, "retried"
		if errors.Is(next, asynq.SkipRetry) {
			delivery.State, result = "failed", "failed"
		}
		w.Log.Warn().Str("id", p.ID).Str("error", delivery.Error).Msg("callback " + result)
	}
	w.Metrics.Callbacks.WithLabelValues(result).Inc()
	_, err = w.Store.Update(life.writes, p.ID, func(e *record.Entry) error {
		if e.Endings != p.Ending {
			return record.ErrUnchanged
		}
		e.Callback = &delivery
		return nil
	})
	if next == nil && errors.Is(err, request.ErrUnavailable) {
		return again{reason: "delivered, but that was not stored"}
	}
	return next
}

// redeliver is asynq's verdict after a delivery that was preceded by that many tries.
func redeliver(err error, tries int) error {
	switch {
	case err == nil:
		return nil
	case tries+1 >= maxDeliveries || errors.Is(err, errGone):
		return archive(fmt.Sprintf("not delivered after %d tries: %v", tries+1, err))
	}
	gap := min(time.Second<<tries, time.Hour)
	return again{wait: gap + rand.N(gap/4), reason: err.Error(), failure: true}
}

// post sends JSON to a receiver. Its error leaves out the URL, whose path may be a secret.
func (w *Worker) post(ctx context.Context, target string, header http.Header, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, deliveryTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, target, bytes.NewReader(body))
	if err != nil {
		return errors.New("the URL is not valid")
	}
	maps.Copy(req.Header, header)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "sumeq")
	resp, err := w.notify.Do(req)
	if e, ok := errors.AsType[*url.Error](err); ok {
		return e.Err
	} else if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 64<<10) // so that the connection can be used again
	switch {
	case resp.StatusCode == http.StatusGone:
		return errGone
	case resp.StatusCode/100 != 2:
		return fmt.Errorf("the receiver answered HTTP %d", resp.StatusCode)
	}
	return nil
}
