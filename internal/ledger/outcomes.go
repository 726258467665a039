package ledger

import (
	"context"
	"encoding/hex"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/request"
)

// Each asker has a hash of the outcomes of its latest changes. A field is the time of a question and its digest.
// Its value is the outcome, or while the change is being made, busyMark and the time until which that may be believed.
const (
	// OutcomeLife is how long an outcome is kept, unless keptOutcomes later ones push it out.
	OutcomeLife  = 24 * time.Hour
	keptOutcomes = 200

	busyMark = "busy "
	// busyFor is how long a repeat waits for a process that has died in the middle of a change.
	busyFor = 10 * time.Second
)

// A Question is what a person was asked before a change.
type Question struct {
	Asker string
	At    time.Time
	// About is all that tells the change from another.
	About string
}

func (q Question) place() (key, field string) {
	return "sumeq:outcomes:" + q.Asker, db.Stamp(q.At) + hex.EncodeToString(db.Digest(q.About)[:12])
}

// Once makes the change that a question was about, and keeps its outcome. A repeat, in any process, waits for that
// outcome and returns it. A change that fails may be tried again, and is then told if it was cut off halfway.
func (l *Ledger) Once(ctx context.Context, q Question, change func(cutOff bool) ([]byte, error)) ([]byte, error) {
	key, field := q.place()
	for {
		seen, err := l.db.Redis.HGet(ctx, key, field).Result()
		if err != nil && !errors.Is(err, redis.Nil) {
			return nil, db.Unavailable(err)
		}
		until, busy := strings.CutPrefix(seen, busyMark)
		if seen != "" && !busy {
			return []byte(seen), nil
		}
		if db.Integer(until) < l.db.Now().UnixMilli() {
			if claimed, err := l.db.WriteIf(ctx, key, field, seen, l.stillBusy(q)); err != nil {
				return nil, err
			} else if claimed {
				return l.makeClaimed(context.WithoutCancel(ctx), q, func() ([]byte, error) { return change(busy) })
			}
		}
		if !repeat.Sleep(ctx, 50*time.Millisecond) {
			return nil, ctx.Err()
		}
	}
}

func (q Question) keep(value string) (w db.Writes) {
	key, field := q.place()
	w.Add("HSET", key, field, value)
	w.Add("EXPIRE", key, strconv.Itoa(int(OutcomeLife.Seconds())))
	return w
}

func (l *Ledger) stillBusy(q Question) db.Writes {
	return q.keep(busyMark + db.Millis(l.db.Now().Add(busyFor)))
}

// makeClaimed renews the claim while the change is being made, and then replaces it.
// If one of its writes fails, the claim only runs out.
func (l *Ledger) makeClaimed(ctx context.Context, q Question, change func() ([]byte, error)) ([]byte, error) {
	working, stop := context.WithCancel(ctx)
	defer stop()
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for repeat.Sleep(working, busyFor/4) {
			_ = l.db.Write(ctx, l.stillBusy(q))
		}
	})
	outcome, err := change()
	stop()
	renewing.Wait()

	key, field := q.place()
	w := l.forgetOldOutcomes(ctx, key)
	switch {
	case err == nil:
		w = append(w, q.keep(string(outcome))...)
	case errors.Is(err, request.ErrUnavailable) || errors.Is(err, context.Canceled):
		w = append(w, q.keep(busyMark+"0")...)
	default:
		w.Add("HDEL", key, field)
	}
	_ = l.db.Write(ctx, w)
	return outcome, err
}

// forgetOldOutcomes returns the write that halves a hash which has grown to twice keptOutcomes.
func (l *Ledger) forgetOldOutcomes(ctx context.Context, key string) (w db.Writes) {
	if l.db.Redis.HLen(ctx, key).Val() < 2*keptOutcomes {
		return nil
	}
	if fields := slices.Sorted(maps.Keys(l.db.Redis.HGetAll(ctx, key).Val())); len(fields) > keptOutcomes {
		w.Add(append([]string{"HDEL", key}, fields[:len(fields)-keptOutcomes]...)...)
	}
	return w
}
