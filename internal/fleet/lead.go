package fleet

import (
	"context"
	_ "embed"
	"errors"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/ledger"
)

// dispatcherKey is a hash. Its field leader names the replica that dispatches, and state is
// that one's admission.State. token changes with each of the leader's reads and saves. So the
// others can tell that it is alive, and it can tell when Redis has lost some of its writes.
const dispatcherKey = "sumeq:dispatcher"

// CancelsKey has the requests whose cancel needs a write, by when it may be sent.
const CancelsKey = "sumeq:cancels"

var (
	//go:embed feed.lua
	feedLua    string
	feedScript = redis.NewScript(db.RunLua + feedLua)
)

// feedSize bounds the events and the lines of one read.
const feedSize = 2000

// ErrDeposed means that a Lead has ended, and what its dispatcher remembers is out of date.
var ErrDeposed = errors.New("this replica is no longer the dispatcher")

// A Leader is the dispatcher as the other replicas see it. Token and Name are empty when nobody leads.
type Leader struct {
	Token string `redis:"token"`
	Name  string `redis:"leader"`
	// HasSaved means that some dispatcher has saved its state in this Redis.
	HasSaved bool `redis:"saved"`
}

// Leader reads who leads.
func (f *Fleet) Leader(ctx context.Context) (l Leader, err error) {
	err = f.db.Redis.HMGet(ctx, dispatcherKey, "token", "leader", "saved").Scan(&l)
	return l, db.Unavailable(err)
}

// A Lead is one replica's term as the dispatcher. It is not safe for concurrent use.
type Lead struct {
	db    *db.DB
	term  string
	steps int
}

// Term names this spell as the dispatcher.
func (l *Lead) Term() string { return l.term }

func (l *Lead) token() string { return l.term + "-" + strconv.Itoa(l.steps) }

// TakeLead makes a replica the dispatcher, if the token is still as given. Otherwise it returns ErrDeposed.
func (f *Fleet) TakeLead(ctx context.Context, name, token string) (*Lead, error) {
	l := &Lead{db: f.db, term: db.NewRev()}
	var w db.Writes
	w.Add("HSET", dispatcherKey, "leader", name, "term", l.term, "token", l.token())
	w.Add("SUNIONSTORE", changedLinesKey, changedLinesKey, linesKey) // it must learn of every line
	return l, l.writeIf(ctx, token, w)
}

func (l *Lead) writeIf(ctx context.Context, token string, w db.Writes) error {
	ran, err := l.db.WriteIf(ctx, dispatcherKey, "token", token, w)
	if err == nil && !ran {
		return ErrDeposed
	}
	return err
}

// Resign lets another replica take over at once.
func (l *Lead) Resign(ctx context.Context) error {
	var w db.Writes
	w.Add("HDEL", dispatcherKey, "leader", "term", "token")
	_, err := l.db.WriteIf(ctx, dispatcherKey, "term", l.term, w)
	return err
}

// A Feed is what has changed since the dispatcher last saved.
type Feed struct {
	admission.Feed
	// MoreLines means that more lines may have changed.
	MoreLines bool
	// HasOrphans means that some job waits for its request to be enqueued again.
	HasOrphans bool
}

// Read returns the feed. Its events come again until they have been saved.
func (l *Lead) Read(ctx context.Context) (f Feed, err error) {
	token := l.token()
	l.steps++
	keys := []string{dispatcherKey, db.EventsKey, changedLinesKey, linesKey, CancelsKey, ledger.OrphansKey}
	parts, err := feedScript.Run(ctx, l.db.Redis, keys, token, l.token(), feedSize, db.Millis(l.db.Now()),
		linePrefix, batchLinesPrefix, callerLinesPrefix).Slice()
	if errors.Is(err, redis.Nil) {
		return f, ErrDeposed
	} else if err != nil {
		return f, db.Unavailable(err)
	}
	events, lines := db.Texts(parts[0]), db.Texts(parts[1])
	f = Feed{
		Feed:      admission.Feed{Events: make([]admission.Event, len(events)), More: len(events) == feedSize, Cancels: db.Texts(parts[2])},
		MoreLines: len(lines) == 3*feedSize, HasOrphans: parts[3] == int64(1),
	}
	for i, text := range events {
		if json.Unmarshal([]byte(text), &f.Events[i]) != nil {
			f.Events[i] = admission.Event{}
		}
	}
	for line := range slices.Chunk(lines, 3) {
		state := admission.LineState{Line: db.ParseLine(line[0]), Size: int(db.Integer(line[1]))}
		if state.Size > 0 {
			_, state.First = db.SplitMember(line[2])
		}
		f.Lines = append(f.Lines, state)
	}
	return f, nil
}

// Save stores the state that has taken in that many events, together with other writes.
func (l *Lead) Save(ctx context.Context, state *admission.State, events int, w db.Writes) error {
	token := l.token()
	l.steps++
	state.SavedAt = l.db.Now()
	w.Add("HSET", dispatcherKey, "token", l.token(), "saved", "1", "state", string(db.JSON(state, json.OmitZeroStructFields(true))))
	w.Add("LTRIM", db.EventsKey, strconv.Itoa(events), "-1")
	return l.writeIf(ctx, token, w)
}

// Wakes calls wake whenever the dispatcher may have something new to do, until ctx ends. A message can be lost.
func (f *Fleet) Wakes(ctx context.Context, wake func()) {
	sub := f.db.Redis.Subscribe(ctx, db.WakeChannel)
	defer context.AfterFunc(ctx, func() { _ = sub.Close() })()
	for range sub.ChannelWithSubscriptions() {
		wake()
	}
}
