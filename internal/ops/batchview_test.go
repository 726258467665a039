package ops

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

func TestTheETAFollowsTheJobsThatRunNow(t *testing.T) {
	counts := func(queued, submitted int64, jobTime time.Duration) store.BatchCounts {
		return store.BatchCounts{States: map[request.State]int64{request.Queued: queued, request.Submitted: submitted}, JobTime: jobTime}
	}
	assert.Equal(t, new(int64(53)), eta(counts(400, 40, 5*time.Second)))
	assert.Equal(t, new(int64(31)), eta(counts(0, 3, time.Minute)))
	assert.Nil(t, eta(counts(400, 0, 5*time.Second)), "it has no slot")
	assert.Nil(t, eta(counts(400, 40, 0)), "no job has ended")
}

func TestABatchIsInTheFirstStateThatStopsOneOfItsLines(t *testing.T) {
	images := admission.Line{Priority: request.Default, Caller: "a", Batch: "b", Kind: "image", Model: "m"}
	videos := images
	videos.Kind = "video"
	hold := func(reason admission.Reason, l admission.Line) func(*fleet.Overview) {
		return func(o *fleet.Overview) {
			o.State.Holds = append(o.State.Holds, &admission.Hold{Reason: reason, Scope: l.Scope(admission.OneModel)})
		}
	}
	fleetsCap := func(o *fleet.Overview) {
		o.State.Capped = []admission.CapHold{{SomeLines: admission.SomeLines{Lines: []admission.Line{images}}}}
	}
	for i, c := range []struct {
		want   request.BatchState
		causes []func(*fleet.Overview)
	}{
		{request.BatchRunning, nil},
		{request.BatchRunning, []func(*fleet.Overview){hold(admission.Outage, videos)}},
		{request.BatchHeld, []func(*fleet.Overview){hold(admission.Outage, images)}},
		{request.BatchNeedsPerson, []func(*fleet.Overview){hold(admission.Rejected, images)}},
		{request.BatchCapped, []func(*fleet.Overview){fleetsCap}},
		{request.BatchPaused, []func(*fleet.Overview){fleetsCap, func(o *fleet.Overview) { o.Paused = admission.AccountSet{{Caller: "a"}: true} }}},
		{request.BatchPaused, []func(*fleet.Overview){func(o *fleet.Overview) { o.State.Paused = []request.Priority{request.Default} }}},
	} {
		overview := &fleet.Overview{Heartbeats: []fleet.Heartbeat{{Replica: admission.Replica{Kinds: []string{"image"}}}}}
		for _, cause := range c.causes {
			cause(overview)
		}
		counts := store.BatchCounts{States: map[request.State]int64{request.Queued: 5, request.Submitted: 1}, Total: 6, JobTime: time.Second}
		b := batchView{
			part: admission.Account{Batch: "b"}, parts: store.BatchParts{"": counts, "a": counts}, lines: []admission.Line{images}, fleet: overview,
		}.describe()
		assert.Equal(t, c.want, b.State, i)
		assert.Equal(t, c.want == request.BatchRunning, b.ETASeconds != nil, i)
		assert.Equal(t, c.want == request.BatchRunning, b.Waiting == "", i)
	}
}
