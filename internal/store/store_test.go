package store

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/internal/testing/redistest"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

func newStore(t *testing.T) (*Store, *redis.Client) {
	rdb := redistest.New(t)
	d := db.New(rdb)
	money := ledger.New(d)
	return New(d, money, fleet.New(d, money, validate.Rules{})), rdb
}

func cancel(e *Entry) error { e.RequestCancel(); return nil }

func enqueue(t *testing.T, s *Store, id, prompt string) *Entry {
	input, _ := json.Marshal(map[string]string{"model": "m", "prompt": prompt})
	require.NoError(t, s.Enqueue(t.Context(), validate.Rules{}, []request.Request{{ID: id, Kind: "image", Input: input}}, nil)[0].Err)
	e, err := s.Load(t.Context(), id)
	require.NoError(t, err)
	return e
}

func TestAnInputOfAnySizeOutlivesACancelAndARedrive(t *testing.T) {
	s, _ := newStore(t)
	random := rand.New(rand.NewPCG(1, 2))
	for _, size := range []int{0, 100, 1000, SmallInputBytes - 26, SmallInputBytes - 25, SmallInputBytes - 24, 60_000} {
		prompt := make([]byte, size)
		for i := range prompt {
			prompt[i] = byte('a' + random.IntN(26))
		}
		id := fmt.Sprint("size ", size)
		enqueue(t, s, id, string(prompt))
		for _, change := range []Change{
			func(e *Entry) error { e.RequestCancel(); return nil },
			func(e *Entry) error { e.WithdrawCancel(); return e.Redrive() },
			func(e *Entry) error { return e.Park() },
		} {
			written, err := s.Update(t.Context(), id, change)
			require.NoError(t, err)
			read, err := s.Load(t.Context(), id)
			require.NoError(t, err)
			require.Equal(t, written.Record, read.Record)
			input, err := s.Input(t.Context(), read)
			require.NoError(t, err)
			require.Equal(t, `{"model":"m","prompt":"`+string(prompt)+`"}`, string(input))
		}
	}
}

func TestARewriteKeepsTheFieldsOfALaterRelease(t *testing.T) {
	s, rdb := newStore(t)
	enqueue(t, s, "a", "p")
	doc := strings.Replace(rdb.HGet(t.Context(), RecordKey("a"), "doc").Val(), "{", `{"later":{"n":1},`, 1)
	require.NoError(t, rdb.HSet(t.Context(), RecordKey("a"), "doc", doc).Err())
	_, err := s.Update(t.Context(), "a", cancel)
	require.NoError(t, err)
	e, err := s.Load(t.Context(), "a")
	require.NoError(t, err)
	require.JSONEq(t, `{"later":{"n":1}}`, string(e.Unknown))
}

func TestATaskThatIsStillInTheOutboxIsNotMissing(t *testing.T) {
	s, _ := newStore(t)
	c, err := validate.Rules{}.Check(request.Request{ID: "a", Kind: "image", Input: []byte("{}")})
	require.NoError(t, err)
	s.run(t.Context(), []call{create(s, c)}) // and then the producer dies
	e, err := s.Load(t.Context(), "a")
	require.NoError(t, err)
	state, err := s.TaskState(t.Context(), e)
	require.NoError(t, err)
	require.Equal(t, queue.Grouped, state)

	s.Close()
	require.NoError(t, s.Tasks.DeleteTask(e.TaskQueue, e.TaskID))
	state, err = s.TaskState(t.Context(), e)
	require.NoError(t, err)
	require.Equal(t, queue.Missing, state)
}

func TestASlowWriterLeavesNoTaskForARecordThatHasMovedOn(t *testing.T) {
	s, _ := newStore(t)
	c, err := validate.Rules{}.Check(request.Request{ID: "a", Kind: "image", Input: []byte("{}")})
	require.NoError(t, err)
	write := create(s, c)
	s.run(t.Context(), []call{write})
	chores := write.chores
	_, err = s.Update(t.Context(), "a", cancel)
	require.NoError(t, err)
	require.NoError(t, s.doChores(t.Context(), chores))
	s.Close()
	state, err := s.Tasks.State(chores[0].Queue, chores[0].ID)
	require.NoError(t, err)
	require.Equal(t, queue.Missing, state)
}

func TestADeposedDispatcherCanNeitherReadNorSaveNorGrant(t *testing.T) {
	s, _ := newStore(t)
	ctx, e := t.Context(), enqueue(t, s, "a", "p")
	old, err := s.fleet.TakeLead(ctx, "old", "")
	require.NoError(t, err)
	leader, err := s.fleet.Leader(ctx)
	require.NoError(t, err)
	// The same replica can succeed itself, while a write of its last term is still on its way.
	successor, err := s.fleet.TakeLead(ctx, "old", leader.Token)
	require.NoError(t, err)
	_, err = s.fleet.TakeLead(ctx, "late", leader.Token)
	require.ErrorIs(t, err, fleet.ErrDeposed)

	grant := func(e *Entry) error { e.Grant(admission.Pick{}); return nil }
	_, err = old.Read(ctx)
	require.ErrorIs(t, err, fleet.ErrDeposed)
	require.ErrorIs(t, old.Save(ctx, &admission.State{}, 0, nil), fleet.ErrDeposed)
	require.ErrorContains(t, s.Grant(ctx, old, []*Entry{e}, grant)[0].Err, "DEPOSED")

	feed, err := successor.Read(ctx)
	require.NoError(t, err)
	require.Equal(t, []admission.LineState{{Line: e.Line(), Size: 1, First: "a"}}, feed.Lines)
	require.NoError(t, s.Grant(ctx, successor, []*Entry{e}, grant)[0].Err)
}

func create(s *Store, c validate.Checked) call {
	e := s.newEntry(c)
	e.setInput(c.Input)
	return s.commit(&Entry{}, e, "")
}
