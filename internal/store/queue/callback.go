package queue

import (
	"cmp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"
	"github.com/hibiken/asynq"
)

// A CallbackPayload carries one ending of a request to its receiver.
type CallbackPayload struct {
	Payload
	Ending int            `json:"ending"`
	URL    string         `json:"url"`
	Record jsontext.Value `json:"record"`
	// ResentID is the event's id when it is resent, since the record may have changed meanwhile.
	ResentID string `json:"resent_id,omitzero"`
}

// EventID is the webhook-id, which is the same for every delivery of one ending.
func (p CallbackPayload) EventID() string {
	return cmp.Or(p.ResentID, "msg_"+uuid.NewSHA1(uuid.Nil, p.Record).String())
}

// IsCallback reports whether a queue is a receiver's.
func IsCallback(queue string) bool { return strings.HasPrefix(queue, CallbackPrefix) }

// CallbacksWaiting counts the deliveries in these queues that are still being tried.
func CallbacksWaiting(infos map[string]*asynq.QueueInfo) (waiting int64) {
	for name, info := range infos {
		if IsCallback(name) {
			waiting += Unfinished(info)
		}
	}
	return waiting
}
