package console

import (
	"slices"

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
	h := headline{Tone: "good", Text: f.Needs.String()}
	if slices.ContainsFunc(f.Holds, func(h admission.HoldStatus) bool { return !h.Idle && !h.NeedsPerson }) {
		h.Tone, h.More = "warn", "A fault at Sume holds some work, and may pass by itself. "
	}
	if f.WorkPaused {
		h.Tone, h.More = "warn", h.More+"Some work is paused. "
	}
	if len(f.Needs) > 0 {
		h.Tone = "bad"
	}
	h.More += count(f.States[request.Submitted], "job") + " in flight, " + number(f.States[request.Queued]) + " waiting."
	return h
}
