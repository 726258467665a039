package fleet

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/validate"
)

const rulesKey = "sumeq:rules"

// KeepOwnRules is for a worker, which goes by the rules that it was given. It must come before any other call.
func (f *Fleet) KeepOwnRules() { f.keepsOwnRules = true }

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
	if f.keepsOwnRules {
		return f.ownRules, nil
	}
	published, err := f.publishedRules.Get(time.Second, func(last *validate.Rules) (rules *validate.Rules, _ error) {
		data, err := f.db.Redis.Get(ctx, rulesKey).Bytes()
		if errors.Is(err, redis.Nil) {
			return last, nil
		} else if err == nil {
			err = json.Unmarshal(data, &rules)
		}
		return rules, db.Unavailable(err)
	})
	return *cmp.Or(published, &f.ownRules), err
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
