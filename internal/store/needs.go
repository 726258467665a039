package store

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/request"
)

// This file has the indexes of the requests that need a person. A size of one is a count for any number of records.

// Troubles counts the requests that need a person, by state.
type Troubles map[request.State]int64

// troubledStates are those in which a request can need a person.
var troubledStates = []request.State{request.Archived, request.Failed, request.Completed}

// troubleIndex holds a caller's requests that need a person in a state. For the empty name it holds everybody's,
// and with them the stopped ones that were dismissed.
func troubleIndex(caller string, state request.State) string {
	switch {
	case caller != "":
		return "sumeq:index:trouble:" + string(state) + ":" + caller
	case state == request.Completed:
		return "sumeq:index:flawed"
	}
	return stateIndex(state)
}

// failedCallbackIndex holds an account's requests whose callback was given up and not dismissed.
func failedCallbackIndex(a admission.Account) string {
	if a == (admission.Account{}) {
		return "sumeq:index:callback-failed"
	}
	return "sumeq:index:callback-failed:" + db.AccountName(a)
}

// needPositions are a record's places in those indexes, of which most records have none.
func (e *Entry) needPositions() (p []position) {
	if e.NeedsPerson() {
		member := db.Stamp(e.UpdatedAt) + e.ID
		if p = append(p, position{key: troubleIndex(e.Caller, e.State), member: member}); e.Flawed() {
			p = append(p, position{key: troubleIndex("", e.State), member: member})
		}
	}
	if e.CallbackFailed() && !e.CallbackDismissed {
		accounts := []admission.Account{{}, {Caller: e.Caller}}
		if e.Batch != "" {
			accounts = append(accounts, admission.Account{Batch: e.Batch}, admission.Account{Caller: e.Caller, Batch: e.Batch})
		}
		for _, a := range accounts {
			p = append(p, position{key: failedCallbackIndex(a), member: db.Stamp(e.CreatedAt) + e.ID})
		}
	}
	return p
}

func (w *recordWrites) needs(before, after *Entry) {
	for _, p := range before.needPositions() {
		w.move(p, position{})
	}
	for _, p := range after.needPositions() {
		w.move(position{}, p)
	}
}

// IndexNeeds enters requests in those indexes, if they belong there.
func (s *Store) IndexNeeds(ctx context.Context, ids []string) error {
	results := s.LoadMany(ctx, ids)
	for _, r := range results {
		var w recordWrites
		if r.Err == nil {
			w.needs(&Entry{}, r.Entry)
		}
		if len(w.Writes) == 0 {
			continue
		}
		// If the record has been written meanwhile, that write has entered it.
		if _, err := s.db.WriteIf(ctx, RecordKey(r.Entry.ID), "rev", r.Entry.rev, w.Writes); err != nil {
			return err
		}
	}
	return FirstUnavailable(results)
}

// TroublesOf counts a caller's requests that need a person.
func (s *Store) TroublesOf(ctx context.Context, caller string) (Troubles, error) {
	pipe, sizes := s.rdb.Pipeline(), map[request.State]*redis.IntCmd{}
	for _, state := range troubledStates {
		sizes[state] = pipe.ZCard(ctx, troubleIndex(caller, state))
	}
	_, err := pipe.Exec(ctx)
	troubles := Troubles{}
	for state, size := range sizes {
		troubles[state] = size.Val()
	}
	return troubles, db.Unavailable(err)
}

// FailedCallbacks counts, for each account, the requests whose callback was given up and not dismissed.
func (s *Store) FailedCallbacks(ctx context.Context, accounts ...admission.Account) ([]int64, error) {
	pipe, sizes := s.rdb.Pipeline(), make([]*redis.IntCmd, len(accounts))
	for i, a := range accounts {
		sizes[i] = pipe.ZCard(ctx, failedCallbackIndex(a))
	}
	_, err := pipe.Exec(ctx)
	counts := make([]int64, len(accounts))
	for i, size := range sizes {
		counts[i] = size.Val()
	}
	return counts, db.Unavailable(err)
}
