package record

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/request"
)

// watchers share one subscription among all who wait on a store.
type watchers struct {
	sync.Mutex
	sub  *redis.PubSub
	byID map[string]map[chan struct{}]bool
}

// Wait returns the entry once its request has ended. When ctx ends first, it
// returns the last entry that it read, if any, with ctx's error.
func (s *Store) Wait(ctx context.Context, id string) (*Entry, error) {
	changed, stop := s.watch(id)
	defer stop()
	var last *Entry
	for {
		// A message can be lost with its connection, so look now and then anyway.
		pause := 10 * time.Second
		switch e, err := s.Load(ctx, id); {
		case err == nil && e.State.Ended():
			return e, nil
		case err == nil:
			last = e
		case last != nil && errors.Is(err, request.ErrUnavailable):
			pause = time.Second // outlast a restart of Redis
		default:
			return nil, err
		}
		select {
		case _, open := <-changed:
			if !open {
				return last, Unavailable(redis.ErrClosed)
			}
		case <-time.After(pause):
		case <-ctx.Done():
			return last, ctx.Err()
		}
	}
}

func (s *Store) watch(id string) (changed chan struct{}, stop func()) {
	w := &s.watchers
	changed = make(chan struct{}, 1)
	w.Lock()
	defer w.Unlock()
	if w.byID == nil {
		w.byID = map[string]map[chan struct{}]bool{}
	}
	if w.sub == nil {
		w.sub = s.rdb.Subscribe(context.Background())
		go w.listen(w.sub)
	}
	if w.byID[id] == nil {
		w.byID[id] = map[chan struct{}]bool{}
	}
	w.byID[id][changed] = true
	return changed, func() {
		w.Lock()
		defer w.Unlock()
		if delete(w.byID[id], changed); len(w.byID[id]) == 0 {
			delete(w.byID, id)
		}
	}
}

func (w *watchers) listen(sub *redis.PubSub) {
	_ = sub.Subscribe(context.Background(), endedChannel) // go-redis subscribes again after a failure
	for event := range sub.ChannelWithSubscriptions() {
		w.Lock()
		if message, ok := event.(*redis.Message); ok {
			w.wake(message.Payload)
		} else {
			for id := range w.byID { // just (re)subscribed: anything may have ended before
				w.wake(id)
			}
		}
		w.Unlock()
	}
}

func (w *watchers) wake(id string) {
	for changed := range w.byID[id] {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
}

// Close ends every Wait, and the subscription that they share. The Redis client stays open.
func (s *Store) Close() {
	s.watchers.Lock()
	defer s.watchers.Unlock()
	if s.watchers.sub != nil {
		_ = s.watchers.sub.Close()
	}
	for _, waiters := range s.watchers.byID {
		for changed := range waiters {
			close(changed)
		}
	}
	s.watchers.sub, s.watchers.byID = nil, nil
}
