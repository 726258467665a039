package tasks

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/uuid"
	"github.com/hibiken/asynq"
	"github.com/rs/zerolog"

	"github.com/sumeq/sumeq/internal/gate"
	"github.com/sumeq/sumeq/internal/queue"
)

// alertBody is what SUMEQ_ALERT_URL receives. Slack and its like show the text.
type alertBody struct {
	Text  string    `json:"text"`
	Event string    `json:"event"`
	At    time.Time `json:"at"`
	gate.Cause
}

// sendPages logs each of the gate's pages and queues it for SUMEQ_ALERT_URL.
func (w *Worker) sendPages(ctx context.Context) error {
	if !w.sweeps.leading.Load() {
		return nil
	}
	return w.Gate.DrainPages(ctx, func(p gate.Page) error {
		body := alertBody{Text: pageText(p), Event: p.Event, At: p.Time(), Cause: p.Hold.Cause}
		if w.AlertURL != "" {
			payload, err := json.Marshal(body)
			if err != nil {
				return err
			}
			// The id makes it harmless to queue a page twice.
			_, err = asynq.NewClientFromRedisClient(w.Redis).EnqueueContext(ctx, asynq.NewTask(queue.TypeAlert, payload),
				asynq.Queue(queue.Alert), asynq.TaskID(uuid.NewSHA1(uuid.Nil, payload).String()),
				asynq.MaxRetry(2*maxDeliveries), asynq.Retention(24*time.Hour))
			if err != nil && !errors.Is(err, asynq.ErrTaskIDConflict) {
				return err
			}
		}
		level := zerolog.ErrorLevel
		if p.Event == "ended" {
			level = zerolog.InfoLevel
		}
		w.Log.WithLevel(level).Bool("alert", p.Event != "ended").Str("event", p.Event).
			Str("code", body.Code).Str("request_id", body.RequestID).Msg(body.Text)
		return nil
	})
}

// chatMarkup keeps text from Sume or a producer from becoming a mention or a link.
var chatMarkup = strings.NewReplacer("<", "‹", ">", "›")

func pageText(p gate.Page) string {
	h := p.Hold
	what := "all sends"
	if h.Scope != "" {
		what = "sends of " + strings.TrimSuffix(h.Scope, "/")
	}
	answer := fmt.Sprintf("%s (HTTP %d, request_id %q)", h.Code, h.Status, h.RequestID)
	text := fmt.Sprintf("sumeq archived a request that needs a look: %s. %s", answer, h.Remedy)
	switch p.Event {
	case "started":
		text = fmt.Sprintf("sumeq is holding %s (%s): %s. %s", what, h.Reason, answer, h.Remedy)
	case "ended":
		text = fmt.Sprintf("sumeq has resumed: the hold on %s (%s) lifted after %s. `sumeqctl status` shows what needs a redrive.",
			what, h.Reason, p.Time().Sub(time.UnixMilli(h.Since)).Round(time.Second))
	}
	return chatMarkup.Replace(text)
}

func (w *Worker) alert(ctx context.Context, body []byte, tries int) error {
	return redeliver(w.post(ctx, w.AlertURL, nil, body), tries)
}
