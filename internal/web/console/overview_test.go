package console

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/ops/status"
	"github.com/sumeq/sumeq/request"
)

func TestTheHeadlineSaysWhetherAPersonIsNeeded(t *testing.T) {
	type fleet = status.Fleet
	holds := func(h admission.HoldStatus) admission.Status {
		return admission.Status{Holds: []admission.HoldStatus{h}}
	}
	for want, f := range map[headline]fleet{
		{"good", "Nothing needs a person.", ""}:                      {Status: holds(admission.HoldStatus{Idle: true})},
		{"warn", "Nothing needs a person.", "Some work is paused. "}: {WorkPaused: true},
		{"warn", "Nothing needs a person.", "A fault at Sume holds some work, and may pass by itself. "}: {
			Status: holds(admission.HoldStatus{Reason: admission.Outage}),
		},
		{"bad", "A person is needed: a, b and c.", "Some work is paused. "}: {
			WorkPaused: true, Needs: request.Needs{{Text: "a"}, {Text: "b"}, {Text: "c"}},
		},
	} {
		f.States = map[request.State]int64{request.Queued: 1200}
		want.More += "0 jobs in flight, 1,200 waiting."
		assert.Equal(t, want, headlineOf(f))
	}
}

func TestARemedyNamesNoCommandThatHasAButton(t *testing.T) {
	assert.Equal(t, []phrase{{"Correct it, or run ", false}, {"sumeqctl check", true}, {" (HTTP 400).", false}},
		phrases("Correct it (`enqueue --replace`, or a PUT), or run `sumeqctl check` (HTTP 400)."))
}

func TestSharesAreTheLargestFewInOrderOfName(t *testing.T) {
	amounts := map[admission.Account]float64{{Caller: "a-small"}: 1, {Caller: "z-large"}: 77}
	for i := range shownRows - 1 {
		amounts[admission.Account{Caller: fmt.Sprintf("m%02d", i)}] = 2
	}
	shares := largestShares(amounts)
	require.Len(t, shares, shownRows)
	assert.Equal(t, share{admission.Account{Caller: "m00"}, 2, 2}, shares[0])
	assert.Equal(t, share{admission.Account{Caller: "z-large"}, 77, 77}, shares[shownRows-1])
}
