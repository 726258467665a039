package store

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/validate"
)

var (
	//go:embed commit.lua
	commitLua    string
	commitScript = redis.NewScript(db.RunLua + commitLua)
)

// A call is one run of commit.lua: a read, or a write that makes the record `after` and leaves chores to do.
type call struct {
	id     string
	keys   []string
	args   []any
	after  *Entry
	chores []chore
	// ends means that the write ends the request.
	ends bool
}

// recordKeys are the keys that show whether an id has a record, in any spelling.
func recordKeys(id string) []string {
	folded := validate.FoldID(id)
	return append(make([]string, 0, 4), RecordKey(id), RecordKey(folded), spellingsKey(folded))
}

// find is the call that reads an id's record in any spelling, or else its receipt.
func find(id string) call {
	key, field := receiptPlace(id)
	return call{id: id, keys: append(recordKeys(id), key), args: []any{field}}
}

// commit completes a changed entry, and returns the call that stores it.
func (s *Store) commit(before, after *Entry, term string) call {
	c := call{id: before.ID, keys: []string{RecordKey(before.ID)}, args: []any{""}}
	if before.ID == "" {
		c = find(after.ID)
	}
	c.after = after
	if after.ID != "" {
		after.Settle()
		c.ends = after.State.Ended() && (before.ID == "" || !before.State.Ended())
		after.freeInput(before)
		if after.Erased() {
			after.strip()
		} else if before.ID != "" {
			after.NoteChanges(&before.Request)
		}
		after.Size = after.size()
		c.chores = append(after.placeTask(before, after.Step == lifecycle.Send && !s.groups.admit(after.Line(), time.Now())), after.announce()...)
	} else if before.TaskID != "" {
		c.chores = []chore{before.dropTask()}
	}
	c.chores = append(c.chores, trackCallbacks(before, after)...)
	ranFromLine := after.fate == taskInHandler && before.TaskGroup != ""
	after.rev, after.fate = db.NewRev(), taskAsNeeded
	w := append(slices.Clone(after.also), diff(before, after)...)
	after.newBody, after.also = nil, nil
	if ranFromLine { // its writer may have died before crossing it off, and it must not be added again
		w.Add("HDEL", outboxKey, addField(before.TaskID))
	}
	sameEnding := after.State.Ended() && after.Endings == before.Endings
	if before.CallbackTask != "" && sameEnding && after.Callback != before.Callback { // nor must a callback, once tried
		w.Add("HDEL", outboxKey, addField(before.CallbackTask))
	}
	addChores(&w, c.chores, s.Now())
	c.args = slices.Concat(c.args, []any{before.rev, after.rev, term}, w)
	return c
}

// run returns each call's `after` when it was written, and otherwise what Redis holds.
func (s *Store) run(ctx context.Context, calls []call) []Result {
	switch {
	case len(calls) == 0:
		return nil
	case len(calls) == 1 && s.ShareTrips:
		shared := &sharedCall{call: calls[0]}
		s.calls.Do(shared, func(all []*sharedCall) struct{} { return s.runShared(context.WithoutCancel(ctx), all) })
		return s.resultsOf(ctx, calls, []*redis.Cmd{shared.reply}, shared.pipeErr)
	}
	cmds, err := s.send(ctx, calls)
	return s.resultsOf(ctx, calls, cmds, err)
}

// A sharedCall is a call that travels with others.
type sharedCall struct {
	call
	reply   *redis.Cmd
	pipeErr error
}

func (s *Store) runShared(ctx context.Context, all []*sharedCall) (done struct{}) {
	calls := make([]call, len(all))
	for i, shared := range all {
		calls[i] = shared.call
	}
	cmds, err := s.send(ctx, calls)
	for i, shared := range all {
		shared.reply, shared.pipeErr = cmds[i], err
	}
	return done
}

func (s *Store) send(ctx context.Context, calls []call) ([]*redis.Cmd, error) {
	if len(calls) == 1 {
		return []*redis.Cmd{commitScript.Run(ctx, s.rdb, calls[0].keys, calls[0].args...)}, nil
	}
	pipe := s.rdb.Pipeline()
	cmds := addCalls(ctx, pipe, calls)
	_, err := pipe.Exec(ctx)
	return cmds, err
}

func addCalls(ctx context.Context, pipe redis.Pipeliner, calls []call) []*redis.Cmd {
	cmds := make([]*redis.Cmd, len(calls))
	eval := commitScript.Eval // the first call carries the source, in case Redis has forgotten it
	for i, c := range calls {
		cmds[i] = eval(ctx, pipe, c.keys, c.args...)
		eval = commitScript.EvalSha
	}
	return cmds
}

// runConfirmed is run for writes that will be acknowledged. It sends them only to a Redis
// that is proved to take them whole, and fails them unless they would survive a failover.
func (s *Store) runConfirmed(ctx context.Context, calls []call) []Result {
	alone, err := s.db.Alone(ctx)
	if err != nil {
		return slices.Repeat([]Result{{Err: err}}, len(calls))
	} else if alone {
		return s.run(ctx, calls)
	}
	pipe := s.rdb.Pipeline()
	cmds := addCalls(ctx, pipe, calls)
	pipeErr, err := s.db.ExecConfirmed(ctx, pipe)
	if err != nil {
		return slices.Repeat([]Result{{Err: err}}, len(calls))
	}
	return s.resultsOf(ctx, calls, cmds, pipeErr)
}

// resultsOf reads the replies to calls. A record in an earlier format is converted, and read again.
func (s *Store) resultsOf(ctx context.Context, calls []call, cmds []*redis.Cmd, pipeErr error) []Result {
	results := make([]Result, len(calls))
	var older []int
	var olderIDs []string
	for i, cmd := range cmds {
		results[i] = s.resultOf(calls[i], cmd, pipeErr)
		if c := calls[i]; c.ends && results[i].Entry == c.after && s.OnEnd != nil {
			s.OnEnd(ctx, &c.after.Request)
		}
		if e, is := errors.AsType[olderError](results[i].Err); is {
			older, olderIDs = append(older, i), append(olderIDs, e.id)
		}
	}
	if len(older) == 0 {
		return results
	}
	var reads []call
	for _, id := range olderIDs {
		reads = append(reads, find(id))
	}
	err := s.Convert(ctx, olderIDs)
	cmds, pipeErr = s.send(ctx, reads)
	for n, i := range older {
		results[i] = s.resultOf(reads[n], cmds[n], pipeErr)
		if _, still := errors.AsType[olderError](results[i].Err); still {
			results[i].Err = named(olderIDs[n], cmp.Or(err, ErrCorrupt))
		}
	}
	return results
}

func (s *Store) resultOf(c call, cmd *redis.Cmd, pipeErr error) Result {
	v, err := cmd.StringSlice()
	switch {
	case err != nil && cmd.Err() == nil && pipeErr != nil:
		return Result{Err: db.Unavailable(pipeErr)}
	case err != nil:
		return Result{Err: db.Unavailable(err)}
	case len(v) == 0:
		return Result{Entry: c.after}
	case len(v) == 1:
		return Result{Err: named(c.id, decodeReceipt(v[0]))}
	}
	e, err := stored{key: v[0], version: v[1], doc: v[2], rev: v[3], bodyBytes: int(db.Integer(v[4]))}.open()
	if err == nil {
		e.Moment = s.db.Moment()
	}
	return Result{e, named(c.id, err)}
}
