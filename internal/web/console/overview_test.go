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
	held := func(reason admission.Reason) func(*fleet) {
		return func(f *fleet) { f.Holds = []admission.HoldStatus{{Reason: reason}} }
	}
	for _, c := range []struct {
		change     func(*fleet)
		tone, want string
	}{
		{func(f *fleet) { f.States[request.Queued] = 1200 }, "good", "0 jobs in flight, 1,200 waiting."},
		{func(f *fleet) { f.States[request.Failed] = 1 }, "good", "Sume refunded 1 failed job."},
		{held(admission.Outage), "warn", "will resume by itself."},
		{func(f *fleet) { f.WorkPaused = true }, "warn", "Some work is paused."},
		{func(f *fleet) { f.Pauses = []admission.Account{{Batch: "b"}} }, "good", "0 waiting."},
		{func(f *fleet) { f.Holds = []admission.HoldStatus{{Reason: admission.Funds, Idle: true}} }, "good", "0 waiting."},
		{held(admission.Key), "bad", "work waits behind 1 hold."},
		{held(admission.Cap), "bad", "work waits behind 1 hold."},
		{func(f *fleet) { f.Replicas = nil }, "bad", "no worker is running."},
		{func(f *fleet) { f.RedisFull = true }, "bad", "Redis is too full"},
		{func(f *fleet) { f.Stalled = true }, "bad", "nothing has moved"},
		{func(f *fleet) {
			f.States[request.Archived], f.Callbacks.Failed, f.WorkPaused = 2, 1, true
		}, "bad", "2 requests stopped and 1 callback failed. Some work is paused."},
	} {
		f := fleet{Replicas: make([]status.Replica, 1)}
		f.States = map[request.State]int64{}
		c.change(&f)
		h := headlineOf(f)
		assert.Equal(t, c.tone, h.Tone, c.want)
		assert.Contains(t, h.Text+" "+h.More, c.want)
		assert.Equal(t, c.tone != "bad", h.Text == "Nothing needs a person.", c.want)
	}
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
