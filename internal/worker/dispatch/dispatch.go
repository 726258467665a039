// Package dispatch is the work of the one elected replica, the dispatcher. It releases
// waiting tasks as package admission decides (release.go), repairs what is late or
// missing (sweep.go), and repeats the fleet's slower work (loops.go).
package dispatch

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/logging"
	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/migrate"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/internal/worker/metrics"
	"github.com/sumeq/sumeq/internal/worker/notify"
)

const (
	// electionGap is the pause between a follower's looks at the leader.
	electionGap = 500 * time.Millisecond
	// leaderSilence is how long the leader's token may stay the same before a follower takes over.
	// Each follower times that on its own clock, so no clocks need agree.
	leaderSilence = 2500 * time.Millisecond
)

// A Replica is what the dispatcher needs of the replica that it runs on.
type Replica interface {
	RedisFull() bool
	RunWithoutAsynq(*store.Entry)
	ProbeFunds(context.Context, []*admission.Hold)
	ReportBalance(context.Context) error
	SettleDoubts(context.Context) error
}

// A Dispatcher stands for election, and dispatches while it leads.
type Dispatcher struct {
	DB        *db.DB
	Ledger    *ledger.Ledger
	Fleet     *fleet.Fleet
	Store     *store.Store
	Migration *migrate.Migration
	Sume      *sumeclient.Client
	Replica   Replica
	Alerts    notify.Alerts
	Metrics   *metrics.Counters
	Log       zerolog.Logger

	// Name is this replica's.
	Name        string
	Settings    admission.Settings
	MaxAttempts int
	Retention   time.Duration

	// sawData means that this replica has seen a saved state, so a Redis that has none has lost everything.
	sawData bool
}

// Run returns when ctx ends.
func (d *Dispatcher) Run(ctx context.Context) {
	var failures repeat.FailureLog
	var lastToken string
	for since := time.Now(); ; {
		leader, err := d.Fleet.Leader(ctx)
		d.sawData = d.sawData || leader.HasSaved
		if err != nil || leader.Token != lastToken {
			lastToken, since = leader.Token, time.Now()
		}
		if err == nil && (leader.Token == "" || leader.Name == d.Name || time.Since(since) >= leaderSilence) {
			err = d.lead(ctx, leader.Token)
		}
		if errors.Is(err, fleet.ErrDeposed) {
			err = nil
		}
		if failures.IsNews(err) && ctx.Err() == nil {
			d.Log.Warn().Err(err).Msg("cannot dispatch; nothing is sent meanwhile")
		}
		if !repeat.Sleep(ctx, electionGap) {
			return
		}
	}
}

// A term is one spell as the dispatcher. After any error what it remembers may differ
// from Redis, so it ends, and the next one starts from what Redis has.
type term struct {
	*Dispatcher
	lead *fleet.Lead
	// admission belongs to the release loop alone.
	admission *admission.Admission

	fleet atomic.Pointer[fleetView]
	// gap is a copy of admission's, and migrated means that the migration is done.
	gap      atomic.Pointer[admission.Gap]
	migrated atomic.Bool
	loops    sync.WaitGroup
	// wakeRelease and wakeSweep cut those loops' pauses short.
	wakeRelease, wakeSweep repeat.Signal
}

func (d *Dispatcher) lead(ctx context.Context, token string) error {
	if err := d.Migration.CheckNoOldWorker(ctx); err != nil {
		return err
	}
	lead, err := d.Fleet.TakeLead(ctx, d.Name, token)
	if err != nil {
		return err
	}
	defer func() {
		if ctx.Err() != nil {
			_ = lead.Resign(context.WithoutCancel(ctx)) // failing that, the others notice the silence
		}
	}()
	t := &term{Dispatcher: d, lead: lead, wakeRelease: repeat.NewSignal(), wakeSweep: repeat.NewSignal()}
	if err := t.load(ctx, token == ""); err != nil {
		return err
	}
	d.Log.Debug().Msg("this replica is now the dispatcher")

	during, end := context.WithCancel(ctx)
	defer t.loops.Wait()
	defer end()
	t.loops.Go(func() { d.Fleet.Wakes(during, func() { t.wakeRelease.Send(); t.wakeSweep.Send() }) })
	t.loops.Go(func() { t.sweepLoop(during) })
	t.loops.Go(func() { t.searchGaps(during) })
	for _, c := range t.slowLoops() {
		t.loops.Go(func() { repeat.Every(during, c.pause, logging.Cannot(d.Log, c.name), c.run) })
	}
	return t.release(during)
}

// load reads what the last dispatcher left.
func (t *term) load(ctx context.Context, resigned bool) error {
	if err := errors.Join(t.Migration.ConvertSlots(ctx), t.watchFleet(ctx)); err != nil {
		return err
	}
	// The state is read again, because others read the view's copy.
	overview, err := t.Fleet.Overview(ctx)
	if err != nil {
		return err
	}
	slots, slotsErr := t.Fleet.Slots(ctx)
	prices, pricesErr := t.Ledger.Prices(ctx)
	if err := cmp.Or(slotsErr, pricesErr); err != nil {
		return err
	}
	t.admission = admission.Resume(overview.State, t.Settings, slots, prices, t.Store.Now())
	if err := t.noteSilence(ctx, resigned); err != nil {
		return err
	}
	var writes db.Writes
	if err := t.Migration.CarryOn(ctx, t.admission, t.Sume.KeyMark(), t.Alerts, &writes); err != nil {
		return err
	}
	t.raiseAlerts(ctx, &writes)
	if err := t.lead.Save(ctx, &t.admission.State, 0, writes); err != nil {
		return err
	}
	t.sawData = true
	return nil
}
