package dispatch

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/lifecycle/loss"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/internal/testing/storetest"
	"github.com/sumeq/sumeq/request"
	"github.com/sumeq/sumeq/sumetest"
)

// roomyReplica is one whose Redis is not full. A round asks nothing else of it.
type roomyReplica struct{ Replica }

func (roomyReplica) RedisFull() bool { return false }

// A desk is a term whose rounds the test runs. No worker takes the tasks.
type desk struct {
	*term
	t       *testing.T
	records *storetest.Store
	sume    *sumetest.Server
}

// newDesk starts a term in which the request "a" waits, in the batch "b".
func newDesk(t *testing.T) *desk {
	d, ctx := &desk{t: t, records: storetest.New(t), sume: sumetest.Start(sumetest.Config{})}, t.Context()
	client := sumeclient.New(d.sume.URL, func() string { return sumetest.DefaultKey })
	t.Cleanup(func() { client.Close(); d.sume.Close() })
	d.records.Add("a", "b", request.Queued)
	beat := fleet.Heartbeat{Name: "one", Replica: admission.Replica{Kinds: []string{"image"}}}
	require.NoError(t, d.records.Fleet.Beat(ctx, beat))
	lead, err := d.records.Fleet.TakeLead(ctx, "one", "")
	require.NoError(t, err)
	d.term = &term{
		Dispatcher: &Dispatcher{
			DB: d.records.DB, Ledger: d.records.Ledger, Fleet: d.records.Fleet, Store: d.records.Store, Migration: d.records.Migration,
			Sume: client, Replica: roomyReplica{}, Retention: time.Hour,
		},
		lead: lead, wakeRelease: repeat.NewSignal(), wakeSweep: repeat.NewSignal(),
	}
	require.NoError(t, d.load(ctx, true))
	require.True(t, d.records.Entry("a").InLine)
	return d
}

// search runs the search with which a term begins.
func (d *desk) search() {
	events, done, err := d.searchGap(d.t.Context(), d.admission.Gap)
	require.NoError(d.t, err)
	require.True(d.t, done)
	require.NoError(d.t, d.Fleet.Report(d.t.Context(), fleet.Report{Event: events[0]}))
}

// step runs a round, waits for its estimates, and returns the request.
func (d *desk) step() *store.Entry {
	_, err := d.round(d.t.Context(), false)
	require.NoError(d.t, err)
	d.loops.Wait()
	return d.records.Entry("a")
}

func (d *desk) capBatch(cents int64) {
	_, err := ops.CapBatch.Call(d.t.Context(), d.records.Door, ops.CapInput{Part: ops.Part{Name: "b"}, Body: ops.Amount{USDCents: &cents}})
	require.NoError(d.t, err)
}

func (d *desk) used(a admission.Account) int64 {
	standings, err := d.Ledger.Standings(d.t.Context(), a)
	require.NoError(d.t, err)
	return standings[a].Used(a.Periods()[0])
}

func TestOnAnUnusedRedisNothingIsGrantedBeforeTheSearch(t *testing.T) {
	d := newDesk(t)
	require.False(t, d.step().Granted())
	d.search()
	require.True(t, d.step().Granted())
	require.Empty(t, d.sume.Calls(sumetest.Estimate), "no cap needs a price")
}

func TestUnderACapAGrantWaitsForItsPriceAndReservesIt(t *testing.T) {
	d := newDesk(t)
	d.capBatch(100)
	d.search()
	require.False(t, d.step().Granted())
	require.True(t, d.step().Granted())
	require.EqualValues(t, 4, d.used(admission.Account{Batch: "b"}))
	require.Len(t, d.sume.Calls(sumetest.Estimate), 1)
}

func TestARequestThatIsDearerThanItsCapStandsAside(t *testing.T) {
	d := newDesk(t)
	d.capBatch(3)
	d.search()
	d.step()
	e := d.step()
	require.False(t, e.Granted())
	require.EqualValues(t, 4, e.DearCents)
}

func TestAnEstimateThatRefusesTheInputArchivesItsRequest(t *testing.T) {
	d := newDesk(t)
	d.capBatch(100)
	d.search()
	d.sume.Inject(sumetest.Estimate, sumetest.Fault{Status: 400, Code: "invalid_request"})
	e := d.step()
	require.Equal(t, request.Archived, e.State)
	require.Equal(t, "invalid_request", e.Error.Code)
}

func TestADeposedDispatcherGrantsNothing(t *testing.T) {
	d, ctx := newDesk(t), t.Context()
	d.search()
	leader, err := d.Fleet.Leader(ctx)
	require.NoError(t, err)
	_, err = d.Fleet.TakeLead(ctx, "two", leader.Token)
	require.NoError(t, err)
	_, err = d.round(ctx, false)
	require.ErrorIs(t, err, fleet.ErrDeposed)

	// Nor if it is deposed in the middle of a round.
	_ = d.grantSends(ctx, []admission.Grant{{Line: d.records.Entry("a").Line()}}, false, d.Store.Now())
	require.False(t, d.records.Entry("a").Granted())
}

func TestARequestClaimsItsOrphanInPlaceOfAGrant(t *testing.T) {
	d := newDesk(t)
	d.search()
	orphan := loss.Orphan{JobID: "lost", BookedAt: d.Store.Now().UTC(), Cents: new(int64(30))}
	require.NoError(t, d.Ledger.KeepOrphan(t.Context(), d.records.Entry("a").IdempotencyKey, orphan))
	require.EqualValues(t, 30, d.used(admission.Account{}))
	e := d.step()
	require.Equal(t, "lost", e.JobID)
	require.False(t, e.Granted())
	require.EqualValues(t, 30, d.used(admission.Account{}), "it counts once")
	require.EqualValues(t, 30, d.used(admission.Account{Batch: "b"}))
}
