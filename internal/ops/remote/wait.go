package remote

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// Any number of waiters share a few long polls, each for up to ops.MaxIDs of them. A poll cannot take in a
// waiter who comes later. So the newcomers have short polls of their own, until the next long one begins.
const (
	longPoll, shortPoll = 20 * time.Second, 250 * time.Millisecond
	// pollsAtOnce bounds the connections of either kind. With more waiters than they hold, all polls are short.
	pollsAtOnce = 4
	// restPerID paces the polls, since a worker reads every id at the start of one.
	restPerID = 100 * time.Microsecond
)

type waiter struct {
	// inLongPoll means that a long poll has it, or is about to again.
	inLongPoll bool
	result     chan ops.Found
}

type waits struct {
	sync.Mutex
	byID  map[string][]*waiter
	lanes sync.WaitGroup
	// running has the kinds of poll whose loop runs.
	running map[time.Duration]bool
}

// Wait is the ops.Door's. Once it has seen the request, it outlasts any absence of the workers.
func (d *Door) Wait(ctx context.Context, id string) (request.Record, error) {
	if !validate.CouldBeID(id) { // it would spoil the poll of the others
		return request.Record{}, fmt.Errorf("request %.200q: %w", id, request.ErrNotFound)
	}
	w := d.addWaiter(id)
	defer d.dropWaiter(id, w)
	select {
	case f := <-w.result:
		if f.Error != nil {
			return request.Record{}, f.Error.Err()
		}
		return *f.Record, nil
	case <-d.life.Done():
		return request.Record{}, fmt.Errorf("%w: the client is closed", request.ErrUnavailable)
	case <-ctx.Done():
		moment, stop := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer stop()
		last, _ := ops.Get.Call(moment, d, ops.GetInput{ByID: ops.ByID{ID: id}}) // it stays empty if no worker answers
		return last, ctx.Err()
	}
}

func (d *Door) addWaiter(id string) *waiter {
	all, w := &d.waits, &waiter{result: make(chan ops.Found, 1)}
	all.Lock()
	defer all.Unlock()
	if all.byID == nil {
		all.byID, all.running = map[string][]*waiter{}, map[time.Duration]bool{}
	}
	all.byID[id] = append(all.byID[id], w)
	for _, wait := range []time.Duration{longPoll, shortPoll} {
		if !all.running[wait] && d.life.Err() == nil {
			all.running[wait] = true
			all.lanes.Go(func() { d.lane(wait) })
		}
	}
	return w
}

func (d *Door) dropWaiter(id string, w *waiter) {
	all := &d.waits
	all.Lock()
	defer all.Unlock()
	if all.byID[id] = slices.DeleteFunc(all.byID[id], func(other *waiter) bool { return other == w }); len(all.byID[id]) == 0 {
		delete(all.byID, id)
	}
}

// take returns the ids for the next poll of a kind. Once it has returned none, that kind's loop must end.
func (all *waits) take(wait time.Duration) (ids []string) {
	all.Lock()
	defer all.Unlock()
	for id, waiters := range all.byID {
		if wait == longPoll || slices.ContainsFunc(waiters, func(w *waiter) bool { return !w.inLongPoll }) {
			ids = append(ids, id)
		}
		for _, w := range waiters {
			w.inLongPoll = w.inLongPoll || wait == longPoll
		}
	}
	all.running[wait] = len(ids) > 0
	return ids
}

func (all *waits) answer(f ops.Found) {
	all.Lock()
	defer all.Unlock()
	for _, w := range all.byID[f.ID] {
		w.result <- f
	}
	delete(all.byID, f.ID)
}

// lane makes polls of one kind while there are waiters for them.
func (d *Door) lane(wait time.Duration) {
	for ids := d.waits.take(wait); len(ids) > 0; ids = d.waits.take(wait) {
		if d.poll(ids, wait); d.life.Err() != nil {
			return
		}
	}
}

// poll asks once about each id, in groups. Each group goes on asking about the rest of its ids until the time is up.
func (d *Door) poll(ids []string, wait time.Duration) {
	var groups errgroup.Group
	groups.SetLimit(pollsAtOnce)
	if len(ids) > pollsAtOnce*ops.MaxIDs {
		wait = shortPoll
	}
	for group := range slices.Chunk(ids, ops.MaxIDs) {
		groups.Go(func() error {
			for end := time.Now().Add(wait); len(group) > 0 && time.Now().Before(end) && d.life.Err() == nil; {
				group = d.pollGroup(group, max(0, time.Until(end)))
				repeat.Sleep(d.life, time.Duration(len(group))*restPerID)
			}
			return nil
		})
	}
	_ = groups.Wait() // none fails
}

// pollGroup makes one call, answers the waiters that it can, and returns the ids that still have one.
func (d *Door) pollGroup(ids []string, wait time.Duration) (open []string) {
	found, err := ops.Await.Call(d.life, d, ops.AwaitInput{Patience: ops.Patience{Wait: wait}, Body: ops.IDs{IDs: ids}})
	if err != nil && (!errors.Is(err, request.ErrUnavailable) || !d.answered.Load()) {
		for _, id := range ids {
			found.Found = append(found.Found, ops.Found{ID: id, Error: ops.ProblemOf(err)})
		}
	}
	for _, f := range found.Found {
		d.waits.answer(f)
	}
	d.waits.Lock()
	defer d.waits.Unlock()
	return slices.DeleteFunc(ids, func(id string) bool { return d.waits.byID[id] == nil })
}
