package store

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/request"
)

// An account is a hash with these fields, and those of its caps and its charges. Every write of a record keeps the
// sums up to date.
const (
	alertedField  = "alerted"
	reservedField = "reserved"
	unpricedField = "unpriced"
	// queuedField counts a caller's backlog.
	queuedField = "queued"
)

// pricesKey holds the dispatcher's admission.KnownPrice for each price key.
const pricesKey = "sumeq:prices"

const accountPrefix = "sumeq:account:"

func accountKey(a admission.Account) string { return accountPrefix + accountName(a) }

func accountName(a admission.Account) string { return a.Caller + "\t" + a.Batch }

func parseAccount(name string) (a admission.Account) {
	a.Caller, a.Batch, _ = strings.Cut(name, "\t")
	return a
}

// chargedPrefix and a day name the charges of that day. A batch has one sum, in lifeField.
const chargedPrefix, lifeField = "charged:", "charged"

func chargedField(a admission.Account, at time.Time) string {
	if a.Daily() {
		return chargedPrefix + admission.Day(at)
	}
	return lifeField
}

// chargedFields lists the fields whose sum is the charges of the present period.
func chargedFields(p admission.Period, now time.Time) (fields []string) {
	if p == admission.ForLife {
		return []string{lifeField}
	}
	for _, day := range p.Days(now) {
		fields = append(fields, chargedPrefix+day)
	}
	return fields
}

// tallyChange is what a write adds to the sums.
func tallyChange(before, after *Entry) lifecycle.Tally {
	switch {
	case before.format1 && after.ID == "": // that format kept no sums
		return lifecycle.TallyChange(&lifecycle.Request{}, &before.Request)
	case before.format1:
		return lifecycle.TallyChange(&lifecycle.Request{}, &after.Request)
	}
	return lifecycle.TallyChange(&before.Request, &after.Request)
}

func (w *Writes) accounts(e *Entry, change lifecycle.Tally) {
	w.increase(accountKey(admission.Account{Caller: e.Caller}), queuedField, change.Queued)
	if change.Reserved == 0 && change.Unpriced == 0 && change.Charged == 0 {
		return
	}
	for _, account := range e.Line().Accounts() {
		key := accountKey(account)
		w.increase(key, reservedField, change.Reserved)
		w.increase(key, unpricedField, change.Unpriced)
		w.increase(key, chargedField(account, change.BookedAt), change.Charged)
	}
}

// An AccountState is an account's standing, and for a caller the number of its queued requests.
type AccountState struct {
	admission.Standing
	Queued int64
}

// Accounts reads accounts as they are now, in order and in one round trip. The fleet's has no limits, which are
// settings of the workers.
func (s *Store) Accounts(ctx context.Context, accounts ...admission.Account) ([]AccountState, error) {
	pipe, now := s.rdb.Pipeline(), s.Now()
	reads, pauses := make([]*redis.SliceCmd, len(accounts)), make([]any, 0, 2*len(accounts))
	layouts := map[bool]accountLayout{} // all daily accounts have the same fields, and so have all others
	for i, a := range accounts {
		if _, made := layouts[a.Daily()]; !made {
			layouts[a.Daily()] = layoutOf(a, now)
		}
		reads[i] = pipe.HMGet(ctx, accountKey(a), layouts[a.Daily()].fields...)
		pauses = append(pauses, pauseName(Row{a, false}), pauseName(Row{a, true}))
	}
	paused := pipe.SMIsMember(ctx, pausedKey, pauses...)
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, Unavailable(err)
	}
	states := make([]AccountState, len(accounts))
	for i, a := range accounts {
		states[i] = layouts[a.Daily()].decode(a, texts(reads[i].Val()))
		states[i].Paused = paused.Val()[2*i] || paused.Val()[2*i+1]
	}
	return states, nil
}

// An accountLayout is the fields to read of an account's hash: four fixed ones, then the caps, then the charges.
type accountLayout struct {
	fields []string
	caps   []capKind
	// periods has the period of each field of charges.
	periods []admission.Period
}

func layoutOf(a admission.Account, now time.Time) accountLayout {
	l := accountLayout{fields: []string{reservedField, unpricedField, queuedField, alertedField}, caps: capKinds(a)}
	for _, kind := range l.caps {
		l.fields = append(l.fields, kind.field())
	}
	for _, p := range a.Periods() {
		for _, field := range chargedFields(p, now) {
			l.fields, l.periods = append(l.fields, field), append(l.periods, p)
		}
	}
	return l
}

func (l accountLayout) decode(a admission.Account, v []string) (state AccountState) {
	state.Reserved, state.Unpriced, state.Queued = integer(v[0]), integer(v[1]), integer(v[2])
	if v[3] != "" {
		_ = json.Unmarshal([]byte(v[3]), &state.Alerted) // at worst an alert is repeated
	}
	caps, charges := v[4:], v[4+len(l.caps):]
	for i, kind := range l.caps {
		if caps[i] != "" {
			limit := admission.Limit{Account: a, Period: kind.period, ByTeam: kind.byTeam, Cents: integer(caps[i])}
			state.Limits = append(state.Limits, limit)
		}
	}
	state.Charged = map[admission.Period]int64{}
	for i, p := range l.periods {
		state.Charged[p] += integer(charges[i])
	}
	return state
}

// Standings is Accounts as package admission takes them.
func (s *Store) Standings(ctx context.Context, accounts ...admission.Account) (admission.Standings, error) {
	states, err := s.Accounts(ctx, accounts...)
	standings := make(admission.Standings, len(states))
	for i, state := range states {
		standings[accounts[i]] = state.Standing
	}
	return standings, err
}

// NoteAlerted adds the write that remembers the alerts about an account's cap.
func (w *Writes) NoteAlerted(a admission.Account, alerts []admission.CapAlert) {
	w.Add("HSET", accountKey(a), alertedField, string(mustJSON(alerts)))
}

// Prices reads the prices that dispatchers have learned.
func (s *Store) Prices(ctx context.Context) (map[string]admission.KnownPrice, error) {
	stored, err := s.rdb.HGetAll(ctx, pricesKey).Result()
	prices := map[string]admission.KnownPrice{}
	for key, text := range stored {
		var p admission.KnownPrice
		if json.Unmarshal([]byte(text), &p) == nil {
			prices[key] = p
		}
	}
	return prices, Unavailable(err)
}

// PricesOf returns what each request is expected to cost, or nil where that is not known.
func (s *Store) PricesOf(ctx context.Context, entries []*Entry) ([]*int64, error) {
	keys := make([]string, len(entries))
	for i, e := range entries {
		keys[i] = e.CallersPriceKey(e.PriceKey())
	}
	stored, err := s.readSpread(ctx, keys, func(key string) (string, string) { return pricesKey, key })
	prices := make([]*int64, len(entries))
	for i, text := range stored {
		var known admission.KnownPrice
		_ = json.Unmarshal([]byte(text), &known) // there may be none
		prices[i] = cmp.Or(known.Cents, entries[i].PriceCents)
	}
	return prices, err
}

// KeepPrices adds the writes that store changed prices, and delete forgotten ones.
func (w *Writes) KeepPrices(changes map[string]admission.KnownPrice) {
	for key, price := range changes {
		if price.AskAgainAt.IsZero() {
			w.Add("HDEL", pricesKey, key)
		} else {
			w.Add("HSET", pricesKey, key, string(mustJSON(price)))
		}
	}
}

// AnyWaits reports whether one of the accounts has a queued request.
func (s *Store) AnyWaits(ctx context.Context, accounts []admission.Account) (bool, error) {
	pipe := s.rdb.Pipeline()
	var counts []*redis.SliceCmd
	for _, a := range accounts {
		key, field := accountKey(a), queuedField
		if a.Batch != "" {
			key, field = batchKey(a.Batch), partPrefix(a.Caller)+string(request.Queued)
		}
		counts = append(counts, pipe.HMGet(ctx, key, field))
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return false, Unavailable(err)
	}
	return slices.ContainsFunc(counts, func(n *redis.SliceCmd) bool { return integer(texts(n.Val())[0]) > 0 }), nil
}
