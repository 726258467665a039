package store

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/usd"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// An account is a hash with these fields, and one for its charges. Every write of a record keeps the sums up to date.
const (
	capField      = "cap"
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

// cappedPartsKey lists the callers that have capped their own part of a batch.
func cappedPartsKey(batch string) string { return "sumeq:capped-parts:" + batch }

func chargedField(a admission.Account, at time.Time) string {
	if a.Daily() {
		return "charged:" + admission.Day(at)
	}
	return "charged"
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

// Accounts reads accounts as they are now, in order. The fleet's has no limits, which are settings of the workers.
func (s *Store) Accounts(ctx context.Context, accounts ...admission.Account) ([]AccountState, error) {
	pipe, now := s.rdb.Pipeline(), s.Now()
	reads, names := make([]*redis.SliceCmd, len(accounts)), make([]any, len(accounts))
	for i, a := range accounts {
		reads[i] = pipe.HMGet(ctx, accountKey(a), capField, chargedField(a, now), reservedField, unpricedField, alertedField, queuedField)
		names[i] = accountName(a)
	}
	paused := pipe.SMIsMember(ctx, pausedKey, names...)
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, Unavailable(err)
	}
	states := make([]AccountState, len(accounts))
	for i, read := range reads {
		v, state := texts(read.Val()), &states[i]
		state.Paused = paused.Val()[i]
		period := admission.ForLife
		if accounts[i].Daily() {
			period = admission.PerDay
		}
		if v[0] != "" {
			state.Limits = []admission.Limit{{Account: accounts[i], Period: period, Cents: integer(v[0])}}
		}
		state.Charged = map[admission.Period]int64{period: integer(v[1])}
		state.Reserved, state.Unpriced, state.Queued = integer(v[2]), integer(v[3]), integer(v[5])
		if v[4] != "" {
			_ = json.Unmarshal([]byte(v[4]), &state.Alerted) // at worst an alert is repeated
		}
	}
	return states, nil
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

func (w *Writes) setCap(a admission.Account, cents *int64) {
	if cents == nil {
		w.Add("HDEL", accountKey(a), capField, alertedField)
	} else {
		w.Add("HSET", accountKey(a), capField, strconv.FormatInt(*cents, 10))
	}
}

// setBatchCap is setCap for a batch or a part of one, with the sets that list such caps.
func (w *Writes) setBatchCap(a admission.Account, cents *int64) {
	w.setCap(a, cents)
	op := "SADD"
	if cents == nil {
		op = "SREM"
		w.noteIfEmpty(a)
	}
	w.Add(op, capsOfKey(ownerOf(a)), accountName(a))
	if a.Caller != "" {
		w.Add(op, cappedPartsKey(a.Batch), a.Caller)
	}
}

// CapBatch sets a batch's cap, or with nil removes it. With a caller it caps only that caller's part,
// which must fit under the whole batch's cap too. Without one it also removes the caps on all parts.
func (s *Store) CapBatch(ctx context.Context, name, caller string, cents *int64) error {
	switch {
	case name == "":
		return &request.InvalidError{Field: "batch", Reason: "is required"}
	case cents != nil && (*cents < 0 || *cents > usd.MaxCents):
		return &request.InvalidError{Field: "usd_cents", Reason: "must be from 0 to " + strconv.Itoa(usd.MaxCents)}
	}
	if err := cmp.Or(validate.CheckBatch(name), validate.CheckCallerName(cmp.Or(caller, request.DefaultCaller))); err != nil {
		return err
	}
	account := admission.Account{Caller: caller, Batch: name}
	if cents != nil {
		if err := s.reserveCap(ctx, account); err != nil {
			return err
		}
	}
	var w Writes
	w.setBatchCap(account, cents)
	if caller != "" {
		return s.writeConfirmed(ctx, w)
	}
	parts, err := s.rdb.SMembers(ctx, cappedPartsKey(name)).Result()
	if err != nil {
		return Unavailable(err)
	}
	for _, part := range parts {
		w.setBatchCap(admission.Account{Caller: part, Batch: name}, nil)
	}
	return s.writeConfirmed(ctx, w)
}

// A PartCap is a cap on one caller's part of a batch.
type PartCap struct {
	Caller string
	Cents  int64
}

// PartCaps lists the caps on the parts of a batch.
func (s *Store) PartCaps(ctx context.Context, batch string) (caps []PartCap, _ error) {
	callers, err := s.rdb.SMembers(ctx, cappedPartsKey(batch)).Result()
	if len(callers) == 0 {
		return nil, Unavailable(err)
	}
	var parts []admission.Account
	for _, caller := range slices.Sorted(slices.Values(callers)) {
		parts = append(parts, admission.Account{Caller: caller, Batch: batch})
	}
	states, err := s.Accounts(ctx, parts...)
	for i, state := range states {
		for _, l := range state.Limits {
			caps = append(caps, PartCap{parts[i].Caller, l.Cents})
		}
	}
	return caps, err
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
