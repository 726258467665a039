package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/coalesce"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

const (
	// callersKey holds each registered Caller by its name.
	callersKey = "sumeq:callers"
	// callersRevKey is a hash whose field rev changes whenever a caller or its cap is written.
	callersRevKey = "sumeq:callers-rev"
	// MaxCallers bounds the registered callers, and with them the series in the metrics.
	MaxCallers = 500
	// TokenPrefix starts every caller's token.
	TokenPrefix = "sumeq_caller_"
	// callersLife is how long one reading of the callers serves.
	callersLife = time.Second
)

// A Caller is a team or a service that an operator has registered.
type Caller struct {
	Name string `json:"name"`
	validate.Rights
	Tokens []Token `json:"tokens"`
	// Caps has its cap for each period, or nil for none. They are stored with its account.
	Caps map[admission.Period]*int64 `json:"-"`
}

// A Token is stored as its SHA-256. It is random, so it needs no salt.
type Token struct {
	Hash string `json:"hash"`
	// EndsAt is zero until a newer token has replaced it.
	EndsAt time.Time `json:"ends_at,omitzero"`
}

// Valid reports whether the token works at that time.
func (t Token) Valid(now time.Time) bool { return t.EndsAt.IsZero() || now.Before(t.EndsAt) }

func hashToken(token string) string { return hex.EncodeToString(digest(token)) }

// NewToken makes a token.
func NewToken() string { return TokenPrefix + rand.Text() }

// AddToken gives the caller a token. Its earlier ones work for overlap more, at most.
func (c *Caller) AddToken(token string, now time.Time, overlap time.Duration) {
	for i, old := range c.Tokens {
		if end := now.Add(overlap); old.Valid(end) {
			c.Tokens[i].EndsAt = end
		}
	}
	c.Tokens = append(slices.DeleteFunc(c.Tokens, func(t Token) bool { return !t.Valid(now) }), Token{Hash: hashToken(token)})
}

// A CallerState says how much is known of a caller's name.
type CallerState int

// The states.
const (
	UnknownCaller CallerState = iota
	// SeenCaller is a name that requests have used, but that is not registered.
	SeenCaller
	RegisteredCaller
)

// UpdateCaller registers a caller or changes it, unless change returns an error. change may run more than once.
func (s *Store) UpdateCaller(ctx context.Context, name string, change func(*Caller, CallerState) error) error {
	if err := validate.CheckCallerName(name); err != nil {
		return err
	}
	for {
		if written, err := s.updateOnce(ctx, name, change); err != nil {
			return err
		} else if written {
			return s.writeConfirmed(ctx, nil)
		}
	}
}

// updateOnce writes nothing if any caller has changed since it began. One rev covers them all, because a
// caller's caps are stored apart from it, and because their number and their origins are checked together.
func (s *Store) updateOnce(ctx context.Context, name string, change func(*Caller, CallerState) error) (bool, error) {
	account, pipe := admission.Account{Caller: name}, s.rdb.Pipeline()
	rev, stored := pipe.HMGet(ctx, callersRevKey, "rev"), pipe.HVals(ctx, callersKey)
	seen := pipe.Exists(ctx, accountKey(account))
	if _, err := pipe.Exec(ctx); err != nil {
		return false, Unavailable(err)
	}
	c, state, others := Caller{Name: name}, UnknownCaller, decodeCallers(stored.Val())
	switch i := slices.IndexFunc(others, func(other Caller) bool { return other.Name == name }); {
	case i >= 0:
		c, state = others[i], RegisteredCaller
		others = slices.Delete(others, i, i+1)
	case len(others) >= MaxCallers:
		reason := fmt.Sprintf("there are %d callers already, which is the most", MaxCallers)
		return false, &request.InvalidError{Field: "caller", Reason: reason}
	case seen.Val() > 0 || name == request.DefaultCaller:
		state = SeenCaller
	}
	standings, err := s.Standings(ctx, account) // after the rev, which so covers it
	if err != nil {
		return false, err
	}
	c.Caps = map[admission.Period]*int64{}
	for _, l := range standings[account].Limits {
		c.Caps[l.Period] = &l.Cents
	}
	if err := change(&c, state); err != nil {
		return false, err
	}
	if err := c.checkOriginsFree(others); err != nil {
		return false, err
	}
	var w Writes
	next := newRev()
	w.Add("HSET", callersRevKey, "rev", next)
	w.Add("HSET", callersKey, name, string(mustJSON(c)))
	for _, kind := range capKinds(account) {
		w.setCap(account, standings[account], kind, c.Caps[kind.period])
	}
	written, err := s.WriteIf(ctx, callersRevKey, "rev", texts(rev.Val())[0], w)
	// The client sends a write again when its reply is lost, and that then finds its own result.
	return err == nil && (written || s.rdb.HGet(ctx, callersRevKey, "rev").Val() == next), err
}

func (c *Caller) checkOriginsFree(others []Caller) error {
	for _, other := range others {
		for _, origin := range other.CallbackOrigins {
			if slices.Contains(c.CallbackOrigins, origin) {
				reason := fmt.Sprintf("%s is kept for the caller %q already", origin, other.Name)
				return &request.InvalidError{Field: "callback-origin", Reason: reason}
			}
		}
	}
	return nil
}

// RemoveCaller ends a caller's tokens and rights. Its cap stays, since it may be all that holds its waiting requests back.
func (s *Store) RemoveCaller(ctx context.Context, name string) error {
	if err := validate.CheckCallerName(name); err != nil {
		return err
	}
	if err := s.rdb.HGet(ctx, callersKey, name).Err(); errors.Is(err, redis.Nil) {
		return fmt.Errorf("caller %q: %w", name, request.ErrNotFound)
	}
	var w Writes
	w.Add("HDEL", callersKey, name)
	w.Add("HSET", callersRevKey, "rev", newRev())
	return s.writeConfirmed(ctx, w)
}

// Callers lists the registered callers by name, without their caps.
func (s *Store) Callers(ctx context.Context) ([]Caller, error) {
	stored, err := s.rdb.HVals(ctx, callersKey).Result()
	return decodeCallers(stored), Unavailable(err)
}

func decodeCallers(stored []string) (callers []Caller) {
	for _, text := range stored {
		var c Caller
		if json.Unmarshal([]byte(text), &c) == nil {
			callers = append(callers, c)
		}
	}
	slices.SortFunc(callers, func(a, b Caller) int { return strings.Compare(a.Name, b.Name) })
	return callers
}

// knownCallers is one reading of the callers. Nothing changes it once it is made.
type knownCallers struct {
	readAt  time.Time
	rights  map[string]validate.Rights
	byToken map[string]Caller
}

type callersCache struct {
	last  atomic.Pointer[knownCallers]
	reads coalesce.Group[struct{}, error]
}

// recentCallers returns the callers as they were a moment ago. With an error it returns the last that it read.
func (s *Store) recentCallers(ctx context.Context) (known knownCallers, err error) {
	fresh := func() bool {
		last := s.callers.last.Load()
		return last != nil && time.Since(last.readAt) < callersLife
	}
	if !fresh() {
		err = s.callers.reads.Do(struct{}{}, func([]struct{}) error {
			if fresh() {
				return nil
			}
			return s.readCallers(ctx)
		})
	}
	if last := s.callers.last.Load(); last != nil {
		known = *last
	}
	return known, err
}

func (s *Store) readCallers(ctx context.Context) error {
	// Others may be waiting for this read, so it must not end with one caller's context.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*callersLife)
	defer cancel()
	known := knownCallers{readAt: time.Now(), rights: map[string]validate.Rights{}, byToken: map[string]Caller{}}
	callers, err := s.Callers(ctx)
	if err != nil {
		return err
	}
	for _, c := range callers {
		known.rights[c.Name] = c.Rights
		for _, t := range c.Tokens {
			known.byToken[t.Hash] = c
		}
	}
	s.callers.last.Store(&known)
	return nil
}

// CallerOf returns the caller whose token this is, or request.ErrNotFound. While Redis is away it
// goes by what it last read, so that a read-only token can still scrape the metric that says so.
func (s *Store) CallerOf(ctx context.Context, token string) (Caller, error) {
	known, err := s.recentCallers(ctx)
	hash := hashToken(token)
	c := known.byToken[hash]
	if slices.ContainsFunc(c.Tokens, func(t Token) bool { return t.Hash == hash && t.Valid(s.Now()) }) {
		return c, nil
	}
	return Caller{}, cmp.Or(err, request.ErrNotFound)
}
