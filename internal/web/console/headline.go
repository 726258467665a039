package console

import (
	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/ops/status"
	"github.com/sumeq/sumeq/request"
)

// A headline says whether anything needs a person, and then what else is worth knowing.
type headline struct {
	// Tone is "bad", "warn" or "good".
	Tone, Text, More string
}

func headlineOf(f status.Fleet) headline {
	var needs, notes []string
	add := func(to *[]string, applies bool, text string) {
		if applies {
			*to = append(*to, text)
		}
	}
	var outages, otherHolds int64
	for _, h := range f.Holds {
		switch {
		case h.Idle:
		case h.Reason == admission.Outage:
			outages++
		default:
			otherHolds++
		}
	}
	archived, failed := f.States[request.Archived], f.States[request.Failed]
	add(&needs, len(f.Replicas) == 0, "no worker is running")
	add(&needs, f.RedisFull, "Redis is too full for new requests")
	add(&needs, f.Stalled, "nothing has moved for five minutes")
	add(&needs, otherHolds > 0, "work waits behind "+count(otherHolds, "hold"))
	add(&needs, archived > 0, count(archived, "request")+" stopped")
	add(&needs, f.Callbacks.Failed > 0, count(f.Callbacks.Failed, "callback")+" failed")

	add(&notes, outages > 0, "an outage at Sume holds some work, which will resume by itself")
	add(&notes, f.WorkPaused, "some work is paused")
	h := headline{Tone: "good", Text: "Nothing needs a person."}
	if len(needs) > 0 {
		h = headline{Tone: "bad", Text: "A person is needed: " + listed(needs) + "."}
	} else if len(notes) > 0 {
		h.Tone = "warn"
	}
	add(&notes, failed > 0, "Sume refunded "+count(failed, "failed job"))
	notes = append(notes, count(f.States[request.Submitted], "job")+" in flight, "+number(f.States[request.Queued])+" waiting")
	for _, note := range notes {
		h.More += sentence(note) + " "
	}
	return h
}
