package fleet

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/validate"
)

const rulesKey = "sumeq:rules"

type rulesCache struct {
	sync.Mutex
	current validate.Rules
	readAt  time.Time
	// own means that they are this worker's, and are never replaced.
	own bool
}

// KeepOwnRules is for a worker, which goes by the rules that it was given. It must come before any other call.
func (f *Fleet) KeepOwnRules() { f.rules.own = true }

// Rules returns the rules in force. With an error it returns the last that it knew.
func (f *Fleet) Rules(ctx context.Context) (validate.Rules, error) {
	rules, err := f.workersRules(ctx)
	if err != nil {
		return rules, err
	}
	rules.Callers, err = f.ledger.Rights(ctx)
	return rules, err
}

func (f *Fleet) workersRules(ctx context.Context) (validate.Rules, error) {
	f.rules.Lock()
	rules, fresh := f.rules.current, time.Since(f.rules.readAt) < time.Second
	f.rules.Unlock()
	if f.rules.own || fresh {
		return rules, nil
	}
	data, err := f.db.Redis.Get(ctx, rulesKey).Bytes()
	if err == nil {
		var published validate.Rules
		if err = json.Unmarshal(data, &published); err == nil {
			rules = published
		}
	}
	if err != nil && !errors.Is(err, redis.Nil) {
		return rules, db.Unavailable(err)
	}
	f.rules.Lock()
	defer f.rules.Unlock()
	f.rules.current, f.rules.readAt = rules, time.Now()
	return rules, nil
}

// PublishRules lets producers enqueue what any live replica can handle.
func (f *Fleet) PublishRules(ctx context.Context) error {
	overview, err := f.Overview(ctx)
	if err != nil || len(overview.Replicas()) == 0 {
		return err
	}
	var w db.Writes
	w.Add("SET", rulesKey, string(db.JSON(overview.Rules())))
	return f.db.Write(ctx, w)
}
