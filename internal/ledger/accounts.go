package ledger

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/lifecycle"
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

const accountPrefix = "sumeq:account:"

func accountKey(a admission.Account) string { return accountPrefix + db.AccountName(a) }

// chargedPrefix and a day name the charges of that day. A batch has one sum, in lifeField.
const chargedPrefix, lifeField = "charged:", "charged"

func chargedField(a admission.Account, at time.Time) string {
	if a.ChargedByDay() {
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

// An AccountState is an account's standing, and for a caller the number of its queued requests.
type AccountState struct {
	admission.Standing
	Queued int64
}

// Accounts reads accounts as they are now, in order and in one round trip. The fleet's has no limits, which are
// settings of the workers.
func (l *Ledger) Accounts(ctx context.Context, accounts ...admission.Account) ([]AccountState, error) {
	if len(accounts) == 0 {
		return nil, nil
	}
	pipe, now := l.db.Redis.Pipeline(), l.db.Now()
	reads, pauses := make([]*redis.SliceCmd, len(accounts)), make([]any, 0, 2*len(accounts))
	layouts := map[bool]accountLayout{} // all daily accounts have the same fields, and so have all others
	for i, a := range accounts {
		if _, made := layouts[a.ChargedByDay()]; !made {
			layouts[a.ChargedByDay()] = layoutOf(a, now)
		}
		reads[i] = pipe.HMGet(ctx, accountKey(a), layouts[a.ChargedByDay()].fields...)
		pauses = append(pauses, pauseName(Row{a, false}), pauseName(Row{a, true}))
	}
	paused := pipe.SMIsMember(ctx, pausedKey, pauses...)
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, db.Unavailable(err)
	}
	states := make([]AccountState, len(accounts))
	for i, a := range accounts {
		states[i] = layouts[a.ChargedByDay()].decode(a, db.Texts(reads[i].Val()))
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
	state.Reserved, state.Unpriced, state.Queued = db.Integer(v[0]), db.Integer(v[1]), db.Integer(v[2])
	if v[3] != "" {
		_ = json.Unmarshal([]byte(v[3]), &state.Alerted) // at worst an alert is repeated
	}
	caps, charges := v[4:], v[4+len(l.caps):]
	for i, kind := range l.caps {
		if caps[i] != "" {
			limit := admission.Limit{Account: a, Period: kind.period, ByTeam: kind.byTeam, Cents: db.Integer(caps[i])}
			state.Limits = append(state.Limits, limit)
		}
	}
	state.Charged = map[admission.Period]int64{}
	for i, p := range l.periods {
		state.Charged[p] += db.Integer(charges[i])
	}
	return state
}

// Standings is Accounts as package admission takes them.
func (l *Ledger) Standings(ctx context.Context, accounts ...admission.Account) (admission.Standings, error) {
	states, err := l.Accounts(ctx, accounts...)
	standings := make(admission.Standings, len(states))
	for i, state := range states {
		standings[accounts[i]] = state.Standing
	}
	return standings, err
}

// NoteAlerted adds the write that remembers the alerts about an account's cap.
func NoteAlerted(w *db.Writes, a admission.Account, alerts []admission.CapAlert) {
	w.Add("HSET", accountKey(a), alertedField, string(db.JSON(alerts)))
}

// Count adds the writes that enter a change to one of a line's requests in its accounts and in the books.
// size is by how much the record has grown, in units of UnitBytes.
func Count(w *db.Writes, l admission.Line, change lifecycle.Tally, size int64) {
	caller := accountKey(admission.Account{Caller: l.Caller})
	w.Increase(caller, queuedField, change.Queued)
	w.Increase(caller, sizeField, size)
	book(w, l, change.BookedAt, change.Booking)
	if change.Reserved == 0 && change.Unpriced == 0 && change.Charged == 0 {
		return
	}
	for _, account := range l.Accounts() {
		key := accountKey(account)
		w.Increase(key, reservedField, change.Reserved)
		w.Increase(key, unpricedField, change.Unpriced)
		w.Increase(key, chargedField(account, change.BookedAt), change.Charged)
	}
}

// BatchAccounts reads one page of a walk over all keys, and returns the accounts of batches on it.
func (l *Ledger) BatchAccounts(ctx context.Context, cursor uint64) (accounts []admission.Account, next uint64, _ error) {
	keys, next, err := l.db.Redis.Scan(ctx, cursor, accountPrefix+"*", 4*db.PageSize).Result()
	for _, key := range keys {
		if a := db.ParseAccount(strings.TrimPrefix(key, accountPrefix)); a.Batch != "" {
			accounts = append(accounts, a)
		}
	}
	return accounts, next, db.Unavailable(err)
}

// ForgetBatch adds the writes that delete a batch's accounts, the whole one first, and with them another key.
// They do so only if the condition holds, and the batch has no cap.
func ForgetBatch(w *db.Writes, accounts []admission.Account, condition []string, key string) {
	whole, keys := accounts[0], []string{"DEL", key}
	for _, a := range accounts {
		keys = append(keys, accountKey(a))
		if a != whole { // it may also list a part whose cap was removed
			w.Add(append(ifUncapped(a), "SREM", cappedPartsKey(a.Batch), a.Caller)...)
		}
	}
	w.Add(slices.Concat(condition, ifUncapped(whole), []string{"UNLESS", cappedPartsKey(whole.Batch)}, keys)...)
}
