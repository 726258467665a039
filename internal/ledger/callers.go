package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/coalesce"
	"github.com/sumeq/sumeq/internal/db"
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

// A CallerState says how much is known of a caller's name.
type CallerState int

// The states.
const (
	UnknownCaller CallerState = iota
	// SeenCaller is a name that requests have used, but that is not registered.
	SeenCaller
	RegisteredCaller
)

// ErrRemove is how a change to a caller ends its tokens and rights. Its caps stay, since they may be all that holds
// its waiting requests back.
var ErrRemove = errors.New("remove the caller")

// UpdateCaller registers a caller or changes it, unless change returns an error. change may run more than once.
func (l *Ledger) UpdateCaller(ctx context.Context, by Actor, name string, change func(*Caller, CallerState) error) error {
	if err := validate.CheckCallerName(name); err != nil {
		return err
	}
	if _, err := l.db.Alone(ctx); err != nil {
		return err
	}
	for {
		if written, err := l.updateOnce(ctx, by, name, change); err != nil {
			return err
		} else if written {
			_ = l.refreshCallers(ctx) // so that this process goes by the change at once; the others do within callersLife
			return l.db.WriteConfirmed(ctx, nil)
		}
	}
}

// updateOnce writes nothing if any caller has changed since it began. One rev covers them all, because a
// caller's caps are stored apart from it, and because their number and their origins are checked together.
func (l *Ledger) updateOnce(ctx context.Context, by Actor, name string, change func(*Caller, CallerState) error) (bool, error) {
	account, pipe := admission.Account{Caller: name}, l.db.Redis.Pipeline()
	rev, stored := pipe.HMGet(ctx, callersRevKey, "rev"), pipe.HVals(ctx, callersKey)
	seen := pipe.Exists(ctx, accountKey(account))
	if _, err := pipe.Exec(ctx); err != nil {
		return false, db.Unavailable(err)
	}
	c, state, others := Caller{Name: name}, UnknownCaller, decodeCallers(stored.Val())
	switch i := slices.IndexFunc(others, func(other Caller) bool { return other.Name == name }); {
	case i >= 0:
		c, state = others[i], RegisteredCaller
		others = slices.Delete(others, i, i+1)
	case seen.Val() > 0 || name == request.DefaultCaller:
		state = SeenCaller
	}
	standings, err := l.Standings(ctx, account) // after the rev, which so covers it
	if err != nil {
		return false, err
	}
	c.Caps = map[admission.Period]*int64{}
	for _, limit := range standings[account].Limits {
		c.Caps[limit.Period] = &limit.Cents
	}
	var w db.Writes
	before := c.facts(state == RegisteredCaller, l.db.Now())
	err = change(&c, state)
	removed := errors.Is(err, ErrRemove)
	if removed {
		c = Caller{Name: name, Caps: c.Caps}
		w.Add("HDEL", callersKey, name)
	} else if err = cmp.Or(err, c.checkFits(others)); err != nil {
		return false, err
	} else {
		w.Add("HSET", callersKey, name, string(db.JSON(c)))
	}
	for _, kind := range capKinds(account) {
		setCap(&w, account, standings[account], kind, c.Caps[kind.period])
	}
	for i, after := range c.facts(!removed, l.db.Now()) {
		l.note(&w, by, AuditEntry{What: after.what, Target: account.String(), Before: before[i].value, After: after.value})
	}
	next := db.NewRev()
	w.Add("HSET", callersRevKey, "rev", next)
	written, err := l.db.WriteIf(ctx, callersRevKey, "rev", db.Texts(rev.Val())[0], w)
	// The client sends a write again when its reply is lost, and that then finds its own result.
	return err == nil && (written || l.db.Redis.HGet(ctx, callersRevKey, "rev").Val() == next), err
}

// A fact is one thing about a caller, as the audit log shows it.
type fact struct{ what, value string }

func (c *Caller) facts(registered bool, now time.Time) []fact {
	role := "none"
	if registered {
		role = string(c.EffectiveRole())
	}
	facts := []fact{
		{"role", role},
		{"tokens", c.describeTokens(now)},
		{"highest priority", string(cmp.Or(c.MaxPriority, request.High))},
		{"callback origins", cmp.Or(strings.Join(c.CallbackOrigins, ", "), "none")},
	}
	for _, p := range (admission.Account{Caller: c.Name}).Periods() {
		facts = append(facts, fact{capNames[p], capText(c.Caps[p])})
	}
	return facts
}

// checkFits refuses a caller for which the others leave no room, or that wants one of their origins.
func (c *Caller) checkFits(others []Caller) error {
	if len(others) >= MaxCallers {
		return &request.InvalidError{Field: "caller", Reason: fmt.Sprintf("there are %d callers already, which is the most", MaxCallers)}
	}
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

// Callers lists the registered callers by name, without their caps.
func (l *Ledger) Callers(ctx context.Context) ([]Caller, error) {
	stored, err := l.db.Redis.HVals(ctx, callersKey).Result()
	return decodeCallers(stored), db.Unavailable(err)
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
	rev     string
	rights  map[string]validate.Rights
	byToken map[string]Caller
}

type callersCache struct {
	last  atomic.Pointer[knownCallers]
	reads coalesce.Group[struct{}, error]
}

// recentCallers returns the callers as they were a moment ago. With an error it returns the last that it read.
func (l *Ledger) recentCallers(ctx context.Context) (known knownCallers, err error) {
	if last := l.callers.last.Load(); last == nil || time.Since(last.readAt) >= callersLife {
		err = l.refreshCallers(ctx)
	}
	if last := l.callers.last.Load(); last != nil {
		known = *last
	}
	return known, err
}

func (l *Ledger) refreshCallers(ctx context.Context) error {
	return l.callers.reads.Do(struct{}{}, func([]struct{}) error { return l.readCallers(ctx) })
}

// readCallers costs one small read if the last reading is recent, and no caller has changed since.
func (l *Ledger) readCallers(ctx context.Context) error {
	// Others may be waiting for this read, so it must not end with one caller's context.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*callersLife)
	defer cancel()
	known := knownCallers{readAt: time.Now(), rights: map[string]validate.Rights{}, byToken: map[string]Caller{}}
	rev, err := l.db.Redis.HMGet(ctx, callersRevKey, "rev").Result()
	if err != nil {
		return db.Unavailable(err)
	}
	known.rev = db.Texts(rev)[0]
	if last := l.callers.last.Load(); last != nil && last.rev == known.rev && time.Since(last.readAt) < callersLife {
		return nil
	}
	callers, err := l.Callers(ctx)
	if err != nil {
		return err
	}
	for _, c := range callers {
		known.rights[c.Name] = c.Rights
		for _, t := range c.Tokens {
			known.byToken[t.Hash] = c
		}
	}
	l.callers.last.Store(&known)
	return nil
}

// Rights returns the rights of the registered callers as they were a moment ago. Nobody may change the map.
func (l *Ledger) Rights(ctx context.Context) (map[string]validate.Rights, error) {
	known, err := l.recentCallers(ctx)
	return known.rights, err
}

// Knows reports whether a caller is registered, or has been named by a request.
func (l *Ledger) Knows(ctx context.Context, name string) (bool, error) {
	pipe := l.db.Redis.Pipeline()
	seen, registered := pipe.Exists(ctx, accountKey(admission.Account{Caller: name})), pipe.HExists(ctx, callersKey, name)
	_, err := pipe.Exec(ctx)
	return seen.Val() > 0 || registered.Val() || name == request.DefaultCaller, db.Unavailable(err)
}
