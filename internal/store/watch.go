package store

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

const (
	// readAgain is the pause between reads when no message comes, since one can be lost with its connection.
	readAgain = 10 * time.Second
	// retryRead is the pause between reads while Redis is away.
	retryRead = time.Second
	// firstReadPatience lets a Wait that starts during a restart of Redis outlast it, and
	// still ends one with a wrong URL.
	firstReadPatience = 10 * time.Second
)

// watchers share one subscription among all who wait on a store.
type watchers struct {
	sync.Mutex
	sub  *redis.PubSub
	byID map[string]map[*Watch]bool // by folded id
}

// A Watch hears when one of some requests may have ended.
type Watch struct {
	store *Store
	// ids has the watched ids by their folded form, and heard the folded ones that are worth reading again.
	ids   map[string][]string
	heard map[string]bool
	// changed is closed by Store.Close.
	changed chan struct{}
}

// Watch starts to listen for these ids. Read them after it, and not before, so that no end is missed.
func (s *Store) Watch(ids ...string) *Watch {
	watch := &Watch{store: s, ids: map[string][]string{}, heard: map[string]bool{}, changed: make(chan struct{}, 1)}
	w := &s.watchers
	w.Lock()
	defer w.Unlock()
	if w.byID == nil {
		w.byID = map[string]map[*Watch]bool{}
	}
	for _, id := range ids {
		folded := validate.FoldID(id)
		if w.byID[folded] == nil {
			w.byID[folded] = map[*Watch]bool{}
		}
		w.byID[folded][watch], watch.ids[folded] = true, append(watch.ids[folded], id)
	}
	return watch
}

// Stop ends the watch.
func (watch *Watch) Stop() {
	w := &watch.store.watchers
	w.Lock()
	defer w.Unlock()
	for id := range watch.ids {
		delete(w.byID[id], watch)
		if len(w.byID[id]) == 0 {
			delete(w.byID, id)
		}
	}
}

// Next waits until some of the ids are worth reading again, and returns those.
// It returns nil when ctx ends or the store is closed.
func (watch *Watch) Next(ctx context.Context) (ids []string) {
	watch.store.subscribe()
	all := false
	for len(ids) == 0 {
		select {
		case _, open := <-watch.changed:
			if !open {
				return nil
			}
		case <-time.After(readAgain):
			all = true
		case <-ctx.Done():
			return nil
		}
		watch.store.watchers.Lock()
		for folded, spellings := range watch.ids {
			if all || watch.heard[folded] {
				ids = append(ids, spellings...)
			}
		}
		clear(watch.heard)
		watch.store.watchers.Unlock()
	}
	return ids
}

// Wait returns the entry once its request has ended. When ctx ends first, it
// returns the last entry that it read, if any, with ctx's error.
func (s *Store) Wait(ctx context.Context, id string) (*Entry, error) {
	watch := s.Watch(id)
	defer watch.Stop()
	var last *Entry
	for began := time.Now(); ; {
		e, err := s.Load(ctx, id)
		away := errors.Is(err, request.ErrUnavailable) && !errors.Is(err, redis.ErrClosed)
		var again bool
		switch {
		case err == nil && e.State.Ended():
			return e, nil
		case err == nil:
			last, again = e, watch.Next(ctx) != nil
		case away && (last != nil || time.Since(began) < firstReadPatience):
			again = repeat.Sleep(ctx, retryRead)
		default:
			return nil, err
		}
		switch {
		case again:
		case ctx.Err() == nil:
			return last, db.Unavailable(redis.ErrClosed)
		case last == nil:
			return nil, errors.Join(ctx.Err(), err)
		default:
			s.Explain(context.WithoutCancel(ctx), last)
			return last, ctx.Err()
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
	_ = sub.Subscribe(context.Background(), db.EndedChannel) // go-redis subscribes again after a failure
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
	for watch := range w.byID[id] {
		watch.heard[id] = true
		repeat.Signal(watch.changed).Send()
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
	all := map[*Watch]bool{}
	for _, watches := range s.watchers.byID {
		maps.Copy(all, watches)
	}
	for watch := range all {
		close(watch.changed)
	}
	s.watchers.sub, s.watchers.byID = nil, nil
}
