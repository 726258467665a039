package status

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

func TestWhatNeedsAPerson(t *testing.T) {
	const nobody = "Nothing needs a person."
	held := func(h admission.HoldStatus) func(*Fleet) { return func(f *Fleet) { f.Holds = append(f.Holds, h) } }
	waited := func(p request.Priority, seconds float64, slots int64) func(*Fleet) {
		return func(f *Fleet) {
			f.Backlog, f.Slots.Held = map[request.Priority]store.Backlog{p: {Count: 1, OldestSeconds: seconds}}, slots
		}
	}
	for i, c := range []struct {
		change func(*Fleet)
		want   string
	}{
		{held(admission.HoldStatus{Reason: admission.Funds, Idle: true}), nobody},
		{held(admission.HoldStatus{Reason: admission.Outage}), nobody},
		{held(admission.HoldStatus{Reason: admission.Outage, NeedsPerson: true}), "calls to Sume keep failing."},
		{held(admission.HoldStatus{Reason: admission.Cap, NeedsPerson: true}), "work waits at a cap."},
		{waited(request.Low, 9000, 68), nobody},
		{waited(request.Low, 9000, 0), "nothing moving."},
		{waited(request.High, 601, 68), "high priority"},
		{func(f *Fleet) { f.Stalled = true }, "nothing moving."},
		{func(f *Fleet) { f.Replicas = nil }, "no worker is running."},
		{func(f *Fleet) { f.RedisMemoryShare = 0.5 }, nobody},
		{func(f *Fleet) { f.RedisMemoryShare = 0.65 }, "Redis is over 60% full."},
		{func(f *Fleet) { f.RedisFull = true }, "Redis is too full"},
		{func(f *Fleet) { f.Warnings = []admission.Warning{{Code: "starved"}} }, "(starved)."},
		{func(f *Fleet) {
			f.Troubles, f.Callbacks.Failed = store.Troubles{request.Archived: 1200, request.Failed: 1, request.Completed: 2}, 1
		}, "A person is needed: 1,200 requests stopped, 1 job failed, 2 charged jobs may lack their files and 1 callback failed."},
	} {
		f := Fleet{Replicas: make([]Replica, 1)}
		c.change(&f)
		assert.Contains(t, f.facts().Needs().String(), c.want, i)
	}
}
