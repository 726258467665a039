package store

import (
	"context"
	_ "embed"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/validate"
)

var (
	//go:embed run.lua
	runLua string
	//go:embed commit.lua
	commitLua string
	//go:embed write.lua
	writeLua string
	//go:embed feed.lua
	feedLua string

	commitScript = redis.NewScript(runLua + commitLua)
	writeScript  = redis.NewScript(runLua + writeLua)
	feedScript   = redis.NewScript(runLua + feedLua)
)

// Write runs commands in one step, even while Redis is full.
func (s *Store) Write(ctx context.Context, w Writes) error {
	if len(w) == 0 {
		return nil
	}
	return Unavailable(writeScript.Run(ctx, s.rdb, nil, append(Writes{"", ""}, w...)...).Err())
}

// WriteIf is Write if a hash's field has the expected value, which is empty for none. It reports whether it had.
func (s *Store) WriteIf(ctx context.Context, key, field, expected string, w Writes) (bool, error) {
	ran, err := writeScript.Run(ctx, s.rdb, []string{key}, append(Writes{field, expected}, w...)...).Bool()
	return ran, Unavailable(err)
}

// A call is one run of commit.lua: a read, or a write that makes the record `after` and leaves chores to do.
type call struct {
	id     string
	keys   []string
	args   []any
	after  *Entry
	chores []chore
}

// recordKeys are the keys that show whether an id has a record, in any spelling.
func recordKeys(id string) []string {
	folded := validate.FoldID(id)
	return append(make([]string, 0, 4), recordKey(id), recordKey(folded), spellingsKey(folded))
}

// find is the call that reads an id's record in any spelling, or else its receipt.
func find(id string) call {
	key, field := receiptPlace(id)
	return call{id: id, keys: append(recordKeys(id), key), args: []any{field}}
}

// commit completes a changed entry, and returns the call that stores it.
func (s *Store) commit(before, after *Entry, term string) call {
	c := call{id: before.ID, keys: []string{recordKey(before.ID)}, args: []any{""}}
	if before.ID == "" {
		c = find(after.ID)
	}
	c.after = after
	if after.ID != "" {
		after.Settle()
		after.freeInput(before)
		after.Size = after.size()
		if before.ID != "" {
			after.NoteChanges(&before.Request)
		}
		c.chores = append(after.placeTask(before, after.Step == lifecycle.Send && !s.groups.admit(after.Line(), time.Now())), after.announce()...)
	} else if before.TaskID != "" {
		c.chores = []chore{before.dropTask()}
	}
	ranFromLine := after.fate == taskInHandler && before.TaskGroup != ""
	after.rev, after.format1, after.fate = newRev(), false, taskAsNeeded
	w := diff(before, after)
	after.newBody = nil
	if ranFromLine { // its writer may have died before crossing it off, and it must not be added again
		w.Add("HDEL", outboxKey, addField(before.TaskID))
	}
	sameEnding := after.State.Ended() && after.Endings == before.Endings
	if before.CallbackTask != "" && sameEnding && after.Callback != before.Callback { // nor must a callback, once tried
		w.Add("HDEL", outboxKey, addField(before.CallbackTask))
	}
	w.addChores(c.chores, s.Now())
	c.args = slices.Concat(c.args, []any{before.rev, after.rev, term}, w)
	return c
}

func newRev() string { return strconv.FormatUint(rand.Uint64(), 36) }

// run returns each call's `after` when it was written, and otherwise what Redis holds.
func (s *Store) run(ctx context.Context, calls []call) []Result {
	switch {
	case len(calls) == 0:
		return nil
	case len(calls) == 1 && s.sharing:
		shared := &sharedCall{call: calls[0]}
		s.calls.Do(shared, func(all []*sharedCall) struct{} { return s.runShared(context.WithoutCancel(ctx), all) })
		return s.resultsOf(calls, []*redis.Cmd{shared.reply}, shared.pipeErr)
	}
	cmds, err := s.send(ctx, calls)
	return s.resultsOf(calls, cmds, err)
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

func (s *Store) resultsOf(calls []call, cmds []*redis.Cmd, pipeErr error) []Result {
	results := make([]Result, len(calls))
	for i, cmd := range cmds {
		r := &results[i]
		switch v, err := cmd.StringSlice(); {
		case err != nil && cmd.Err() == nil && pipeErr != nil:
			r.Err = Unavailable(pipeErr)
		case err != nil:
			r.Err = Unavailable(err)
		case len(v) == 0:
			r.Entry = calls[i].after
		case len(v) == 1:
			r.Err = named(calls[i].id, decodeReceipt(v[0]))
		default:
			r.Entry, err = stored{version: v[0], doc: v[1], rev: v[2], busy: v[3], bodyBytes: int(integer(v[4])), body: v[5]}.open()
			r.Err = named(calls[i].id, err)
			if err == nil {
				r.Entry.Moment = s.Moment()
			}
		}
	}
	return results
}
