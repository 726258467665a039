package store

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/request"
)

// asynq's tasks cannot change in the same step as a record. So each write lists what must
// be done to them in the outbox, and the writer does that next. If it dies first, the dispatcher does.

const (
	outboxKey = "sumeq:outbox"
	// writersTime is how long a chore is left to its writer.
	writersTime = 2 * time.Second
	// fewChores is the most for which a round trip to cross them off is worth saving.
	fewChores = 4
)

// A chore is a task to add or to delete.
type chore struct {
	queue.Task
	// RecordID is the record whose own task is added. It is empty for a callback.
	RecordID string `json:"record,omitzero"`
	Drop     bool   `json:"drop,omitzero"`
	// UnlessPending leaves a pending task to its handler, because deleting one takes time in proportion to the queue.
	UnlessPending bool  `json:"unless_pending,omitzero"`
	WrittenAt     int64 `json:"written_at"`
	// primary is the replication id of the Redis on which it was done.
	primary string
}

func addField(taskID string) string { return "+" + taskID }

func (c chore) field() string {
	if c.Drop {
		return "-" + c.ID
	}
	return addField(c.ID)
}

func addChores(w *db.Writes, chores []chore, now time.Time) {
	for _, c := range chores {
		c.WrittenAt = now.UnixMilli()
		if c.Drop {
			w.Add("HDEL", outboxKey, addField(c.ID))
		}
		w.Add("HSET", outboxKey, c.field(), string(db.JSON(c)))
	}
}

// doChores does chores and takes them out of the outbox. One that fails stays there.
//
// Around a failover, a task may go to the old primary and be lost. If the new one then crossed its chore off, the
// task would look as if a person had deleted it. So a chore is crossed off only on the primary that was there before
// it was done, and not at all while connections to a former primary may be open.
func (s *Store) doChores(ctx context.Context, chores []chore) error {
	if len(chores) == 0 {
		return nil
	}
	primary, sure := s.db.Primary(ctx)
	errs := make([]error, len(chores))
	err := queue.Each(len(chores), func(i int) error { errs[i] = s.doChore(ctx, chores[i]); return errs[i] })
	var done []chore
	for i, c := range chores {
		if errs[i] == nil && sure {
			c.primary = primary
			done = append(done, c)
		}
	}
	if len(done) == 0 {
		return err
	}
	if len(chores) > fewChores {
		return cmp.Or(s.crossOff(ctx, done), err)
	}
	s.crossOffSoon(ctx, done)
	return err
}

// finishedChores are those that wait to be crossed off in the background.
type finishedChores struct {
	sync.Mutex
	waiting []chore
	// idle is open while a goroutine is at work on them.
	idle chan struct{}
}

// crossOffSoon spares its caller a round trip. If that never happens, the chores are only done once more.
func (s *Store) crossOffSoon(ctx context.Context, done []chore) {
	f := &s.finished
	f.Lock()
	defer f.Unlock()
	f.waiting = append(f.waiting, done...)
	if f.idle != nil {
		return
	}
	f.idle = make(chan struct{})
	go func() {
		for batch := f.take(); batch != nil; batch = f.take() {
			_ = s.crossOff(context.WithoutCancel(ctx), batch)
		}
	}()
}

// take returns the waiting chores. After it has returned none, its goroutine must end.
func (f *finishedChores) take() (batch []chore) {
	f.Lock()
	defer f.Unlock()
	if batch, f.waiting = f.waiting, nil; batch == nil {
		close(f.idle)
		f.idle = nil
	}
	return batch
}

// wait gives the background work a moment to finish.
func (f *finishedChores) wait() {
	f.Lock()
	idle := f.idle
	f.Unlock()
	if idle != nil {
		repeat.Signal(idle).Wait(context.Background(), time.Second)
	}
}

func (s *Store) doChore(ctx context.Context, c chore) error {
	if !c.Drop {
		return s.Tasks.Add(ctx, c.Task)
	}
	if c.UnlessPending {
		if state, err := s.Tasks.State(c.Queue, c.ID); err != nil || state == queue.Pending {
			return err
		}
	}
	return s.Tasks.Drop(c.Queue, c.ID)
}

// crossOff takes finished chores out of the outbox, and wakes the dispatcher if a line has grown.
func (s *Store) crossOff(ctx context.Context, done []chore) error {
	removed, err := s.removeOnPrimary(context.WithoutCancel(ctx), done)
	if err != nil || removed == int64(len(done)) {
		return err
	}
	// Someone else was quicker, so a task that we added may already have been run or dropped once.
	added := slices.DeleteFunc(done, func(c chore) bool { return c.Group == "" })
	ids := make([]string, len(added))
	for i, c := range added {
		ids[i] = c.RecordID
	}
	for i, r := range s.LoadMany(ctx, ids) {
		if r.Err == nil && r.Entry.TaskID != added[i].ID {
			_ = s.Tasks.Drop(added[i].Queue, added[i].ID) // it may still be running, and then ends by itself
		}
	}
	return nil
}

// removeOnPrimary removes those of the chores that were done on the server that it reaches, and counts them.
func (s *Store) removeOnPrimary(ctx context.Context, done []chore) (removed int64, err error) {
	err = s.rdb.Watch(ctx, func(conn *redis.Tx) error { // with no keys, Watch only keeps to one connection
		pipe := conn.Pipeline()
		info := pipe.Info(ctx, "replication")
		if slices.ContainsFunc(done, func(c chore) bool { return c.Group != "" }) {
			pipe.Publish(ctx, db.WakeChannel, "")
		}
		_, _ = pipe.Exec(ctx) // INFO has its own error, and a wake may be lost
		server, err := db.PrimaryOf(info)
		var fields []string
		for _, c := range done {
			if c.primary == server {
				fields = append(fields, c.field())
			}
		}
		if err == nil && len(fields) > 0 {
			removed, err = conn.HDel(ctx, outboxKey, fields...).Result()
		}
		return err
	})
	return removed, err
}

// FlushOutbox does a page of the chores that their writers have left, and returns the cursor of the next.
func (s *Store) FlushOutbox(ctx context.Context, cursor uint64) (next uint64, err error) {
	pairs, next, err := s.rdb.HScan(ctx, outboxKey, cursor, "", db.PageSize).Result()
	var left []chore
	for pair := range slices.Chunk(pairs, 2) {
		if c, ok := decodeChore(pair[1]); ok && s.Now().Sub(time.UnixMilli(c.WrittenAt)).Abs() > writersTime {
			left = append(left, c)
		}
	}
	_ = s.doChores(ctx, left) // a running task cannot be dropped yet, and a full Redis takes none
	return next, db.Unavailable(err)
}

// OutboxSize counts the chores that are not done yet.
func (s *Store) OutboxSize(ctx context.Context) (int64, error) {
	n, err := s.rdb.HLen(ctx, outboxKey).Result()
	return n, db.Unavailable(err)
}

func decodeChore(text string) (c chore, ok bool) {
	return c, json.Unmarshal([]byte(text), &c, jsontext.AllowDuplicateNames(true)) == nil
}

// TaskState reads the state of a record's task. A task that is still in the outbox is added
// first, so queue.Missing means that someone has deleted it, unless the record has changed meanwhile.
func (s *Store) TaskState(ctx context.Context, e *Entry) (queue.State, error) {
	if e.TaskID == "" {
		return queue.Missing, nil
	}
	state, err := s.Tasks.State(e.TaskQueue, e.TaskID)
	if err != nil || (state != queue.Missing && state != queue.Unreadable) {
		return state, db.Unavailable(err)
	}
	pipe := s.rdb.Pipeline()
	listed, info := pipe.HMGet(ctx, outboxKey, addField(e.TaskID)), pipe.Info(ctx, "replication")
	if _, err := pipe.Exec(ctx); listed.Err() != nil || (err != nil && !db.IsReply(err)) {
		return "", db.Unavailable(err)
	}
	c, unadded := decodeChore(db.Texts(listed.Val())[0])
	if unadded {
		err = s.doChores(ctx, []chore{c})
	} else if e.State == request.Queued { // it would be canceled
		err = s.db.CheckNotReplaced(ctx, info)
	}
	if err != nil && strings.Contains(err.Error(), "OOM") { // asynq keeps only the text of Redis's error
		return queue.Unadded, nil
	} else if err != nil {
		return "", db.Unavailable(err)
	}
	if state, err = s.Tasks.State(e.TaskQueue, e.TaskID); unadded && state == queue.Missing {
		return queue.Unadded, nil // it may have gone to another primary
	}
	return state, db.Unavailable(err)
}
