package scenario

import (
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/request"
)

// These stand for the real fleet's own delays and settings.
const (
	roundTime    = 5 * time.Millisecond
	idleRound    = 500 * time.Millisecond
	maxQueueLag  = 100 * time.Millisecond // from a grant or a due time until asynq starts the handler
	takeoverTime = 3 * time.Second
	maxTries     = 8
	retention    = 30 * 24 * time.Hour
	keyMark      = "key"
)

var replicas = []admission.Replica{{KeyMark: keyMark, Kinds: []string{"image", "video"}}}

// A fleet is the workers with their Redis and their Sume.
type fleet struct {
	clock
	story  Story
	random *rand.Rand
	// trace is nil unless somebody reads it.
	trace io.Writer
	sume  *virtualSume
	data  *data
	leader

	// down means that no worker runs. life changes whenever the workers lose the sends that they have in hand.
	down bool
	life int
	// looksNew means that they found Redis empty before the job list showed any job, which
	// nothing can tell from a first start.
	looksNew bool
	// sawData means that the workers have seen a saved state. redisSince is when Redis last started.
	sawData    bool
	redisSince time.Time
	// readFailed means that the last read that was reported had failed.
	readFailed bool
	webhooks   lifecycle.Webhooks

	alerts   []admission.Alert
	mostHeld int
}

func newFleet(s Story, trace io.Writer) *fleet {
	f := &fleet{clock: clock{start: s.Start}, story: s, random: rand.New(rand.NewPCG(s.Seed, 1)), trace: trace, data: newData()}
	f.sume, f.redisSince = newSume(&f.clock, &f.story, f.random), s.Start.Add(-time.Hour)
	f.sume.ended = f.deliverWebhook
	f.sume.fill()
	f.takeLead()
	return f
}

func (f *fleet) log(format string, args ...any) {
	if f.trace != nil {
		fmt.Fprintf(f.trace, "%9.3f %s\n", f.elapsed.Seconds(), fmt.Sprintf(format, args...))
	}
}

func (f *fleet) moment() lifecycle.Moment {
	return lifecycle.Moment{Now: f.now(), Chance: f.random.Float64()}
}

func (f *fleet) lag() time.Duration { return time.Duration(f.random.Int64N(int64(maxQueueLag))) }

func (f *fleet) tell(events ...admission.Event) {
	if len(events) > 0 {
		f.data.events = append(f.data.events, events...)
		f.planRound(roundTime)
	}
}

func (f *fleet) enqueue(in *input) {
	created := request.Record{
		ID: in.ID, Kind: in.Kind, Model: in.Model, Priority: in.Priority, Caller: in.Caller, Batch: in.Batch,
		IdempotencyKey: in.Key, ExpiresAt: in.ExpiresAt,
	}
	f.commit(&record{}, &record{Request: lifecycle.New(created, "", "", f.moment()), input: in})
}

// update changes a copy of a record and stores it, unless change reports false or there is no such record.
func (f *fleet) update(id string, change func(*record) bool) bool {
	before := f.data.records[id]
	if before == nil {
		return false
	}
	after := *before
	after.Moment = f.moment()
	if !change(&after) {
		return false
	}
	f.commit(before, &after)
	return true
}

// commit does what the store does in one write, and what asynq then does with the record's task.
func (f *fleet) commit(before, after *record) {
	after.Settle()
	after.inLine = after.MayBeInLine() && (after.inLine || before.State != request.Queued)
	if !after.Sending() {
		after.task = f.count + 1
	}
	f.data.put(before, after)
	f.mostHeld = max(f.mostHeld, f.data.held)
	f.tell(lifecycle.Events(&before.Request, &after.Request)...)
	if after.State != before.State {
		f.log("%s is %s %s", after.ID, after.State, after.Problem())
		if notice := after.Notice(); notice != nil {
			f.tell(admission.Event{Notice: notice})
		}
	}
	if after.inLine || after.WantsCancel() {
		f.planRound(roundTime)
	}
	f.planStep(after)
}

// killWorkers is kill -9 of all workers. New ones start after a while, and are told what became of Redis meanwhile.
func (f *fleet) killWorkers(downFor time.Duration, meanwhile func()) {
	f.stopLeader()
	f.down, f.sawData = true, false
	f.life++
	life := f.life
	f.after(downFor, func() {
		meanwhile()
		if f.life != life { // they were killed again
			return
		}
		f.down = false
		f.findTasks()
		f.takeLead()
	})
}

// findTasks is for workers that meet data which they did not write.
func (f *fleet) findTasks() {
	for r := range f.data.all() {
		f.planStep(r)
	}
	f.after(takeoverTime, func() { f.takeOver(f.now().Add(-takeoverTime)) })
}

// useData is a restore, or with empty data a wipe.
func (f *fleet) useData(d *data) {
	f.stopLeader()
	f.data = d
	if !f.down {
		f.findTasks()
		f.killLeader()
	}
}
