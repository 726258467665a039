package store

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/validate"
)

type rulesCache struct {
	sync.Mutex
	current validate.Rules
	readAt  time.Time
	// own means that they are this worker's, and are never replaced.
	own bool
}

// Rules returns the rules in force. With an error it returns the last that it knew.
func (s *Store) Rules(ctx context.Context) (validate.Rules, error) {
	rules, err := s.workersRules(ctx)
	if err != nil {
		return rules, err
	}
	callers, err := s.recentCallers(ctx)
	rules.Callers = callers.rights
	return rules, err
}

func (s *Store) workersRules(ctx context.Context) (validate.Rules, error) {
	s.rules.Lock()
	rules, fresh := s.rules.current, time.Since(s.rules.readAt) < time.Second
	s.rules.Unlock()
	if s.rules.own || fresh {
		return rules, nil
	}
	data, err := s.rdb.Get(ctx, rulesKey).Bytes()
	if err == nil {
		var published validate.Rules
		if err = json.Unmarshal(data, &published); err == nil {
			rules = published
		}
	}
	if err != nil && !errors.Is(err, redis.Nil) {
		return rules, Unavailable(err)
	}
	s.rules.Lock()
	defer s.rules.Unlock()
	s.rules.current, s.rules.readAt = rules, time.Now()
	return rules, nil
}

// PublishRules lets producers enqueue what any live replica can handle.
func (s *Store) PublishRules(ctx context.Context) error {
	overview, err := s.Overview(ctx)
	if err != nil || len(overview.Replicas()) == 0 {
		return err
	}
	var w Writes
	w.Add("SET", rulesKey, string(mustJSON(overview.Rules())))
	return s.Write(ctx, w)
}
