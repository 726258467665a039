package store

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

const (
	// readAgain is the pause between reads when no message comes, since one can be lost with its connection.
	readAgain = 10 * time.Second
	// retryRead is the pause between reads while Redis is away.
	retryRead = time.Second
	// firstReadPatience lets a Wait that starts during a restart of Redis outlast it, and still ends one with a wrong URL.
	firstReadPatience = 10 * time.Second
)

// watchers share one subscription among all who wait on a store.
type watchers struct {
	sync.Mutex
	sub  *redis.PubSub
	byID map[string]map[chan struct{}]bool // by folded id
}

// Wait returns the entry once its request has ended. When ctx ends first, it
// returns the last entry that it read, if any, with ctx's error.
func (s *Store) Wait(ctx context.Context, id string) (*Entry, error) {
	changed, stop := s.watch(validate.FoldID(id))
	defer stop()
	var last *Entry
	for began := time.Now(); ; {
		pause := readAgain
		e, err := s.Load(ctx, id)
		away := errors.Is(err, request.ErrUnavailable) && !errors.Is(err, redis.ErrClosed)
		switch {
		case err == nil && e.State.Ended():
			return e, nil
		case err == nil:
			last = e
			s.subscribe()
		case away && (last != nil || time.Since(began) < firstReadPatience):
			pause = retryRead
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
			if last == nil {
				return nil, errors.Join(ctx.Err(), err)
			}
			s.Explain(context.WithoutCancel(ctx), last)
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
	if w.byID[id] == nil {
		w.byID[id] = map[chan struct{}]bool{}
	}
	w.byID[id][changed] = true
	return changed, func() {
		w.Lock()
		defer w.Unlock()
		delete(w.byID[id], changed)
		if len(w.byID[id]) == 0 {
			delete(w.byID, id)
		}
	}
}

// subscribe starts the shared subscription, unless it runs or Close has ended the waits.
func (s *Store) subscribe() {
	w := &s.watchers
	w.Lock()
	defer w.Unlock()
	if w.sub == nil && len(w.byID) > 0 {
		w.sub = s.rdb.Subscribe(context.Background())
		go w.listen(w.sub)
	}
}

func (w *watchers) listen(sub *redis.PubSub) {
	_ = sub.Subscribe(context.Background(), endedChannel) // go-redis subscribes again after a failure
	for event := range sub.ChannelWithSubscriptions() {
		w.Lock()
		if message, ok := event.(*redis.Message); ok {
			w.wake(validate.FoldID(message.Payload))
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
	s.finished.wait()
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
