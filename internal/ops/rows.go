package ops

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/ops/wire"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// These are the operations with which package plan compares a file with the records, and stores it.

// MaxKnown is the most ids in a call of KnownRows, and the most likenesses in one of AlikeRows.
const MaxKnown = 5000

// EnqueueRules is what a program needs to know to check requests and fetch their files as a worker would.
type EnqueueRules struct {
	validate.Rules
	SumeURL string `json:"sume_url"`
}

func (s Session) enqueueRules(ctx context.Context, _ Nothing) (EnqueueRules, error) {
	rules, err := s.rules(ctx)
	return EnqueueRules{rules, s.SumeURL}, err
}

// KnownInput is the input of KnownRows.
type KnownInput struct{ Body IDs }

// KnownIDs has the ids that are taken, by the spelling that was asked for.
type KnownIDs struct {
	Known map[string]*Known `json:"known"`
}

// Known is what stands under an id.
type Known struct {
	// Foreign means that it is another caller's. A team then learns only whether that is the default caller.
	Foreign bool `json:"foreign,omitzero"`
	// Receipt is set if its record has expired. It stands for the caller.
	Receipt []byte `json:"receipt,omitzero"`
	// Work stands for the id, the kind and the input.
	Work []byte `json:"work,omitzero"`
	// Likeness is set if the index has it.
	Likeness string `json:"likeness,omitzero"`
	// StoredID is set if the record has another spelling of the id.
	StoredID    string            `json:"stored_id,omitzero"`
	State       request.State     `json:"state,omitzero"`
	Priority    request.Priority  `json:"priority,omitzero"`
	Caller      string            `json:"caller,omitzero"`
	Batch       string            `json:"batch,omitzero"`
	Labels      map[string]string `json:"labels,omitempty"`
	RunAt       time.Time         `json:"run_at,omitzero"`
	ExpiresAt   time.Time         `json:"expires_at,omitzero"`
	CallbackURL string            `json:"callback_url,omitzero"`
	InputFreed  bool              `json:"input_freed,omitzero"`
	Erased      bool              `json:"erased,omitzero"`
	// TakeOf is set for a take, and LastTake for a request that has some.
	TakeOf   string `json:"take_of,omitzero"`
	LastTake int    `json:"last_take,omitzero"`
	// Bought means that it cannot be replaced, now or later.
	Bought bool `json:"bought,omitzero"`
}

// Expired reports whether only the request's receipt is left.
func (k *Known) Expired() bool { return k.Receipt != nil }

// Bare reports whether its input and labels are gone for good.
func (k *Known) Bare() bool { return k.Expired() || k.Erased }

// IsAnotherTeams reports whether it is Foreign, and not the default caller's.
func (k *Known) IsAnotherTeams() bool { return k.Foreign && k.Caller == "" }

// SameWork reports whether it is c's id, kind and input.
func (k *Known) SameWork(c validate.Checked) bool {
	work := store.WorkOf(c.WithID(cmp.Or(k.StoredID, c.ID)).Key)
	return bytes.Equal(k.Work, work[:])
}

// BelongsTo reports whether it is a caller's.
func (k *Known) BelongsTo(caller string) bool {
	if len(k.Receipt) == len(store.Receipt{}.Caller) {
		return store.Receipt{Caller: [4]byte(k.Receipt)}.BelongsTo(caller)
	}
	return k.Caller == caller
}

// IsBought reports whether a replace has failed for good, and not only for now.
func IsBought(err error) bool {
	return errors.Is(err, request.ErrState) && !errors.Is(err, lifecycle.ErrUnsettled)
}

func (s Session) knownRows(ctx context.Context, in KnownInput) (KnownIDs, error) {
	ids, known := in.Body.IDs, map[string]*Known{}
	if err := in.Body.check(MaxKnown); err != nil {
		return KnownIDs{}, err
	}
	for i, r := range s.Store.LoadLikelyNew(ctx, ids) {
		var k *Known
		switch receipt, expired := errors.AsType[store.Receipt](r.Err); {
		case expired:
			k = &Known{Receipt: receipt.Caller[:], Work: receipt.Work[:], Bought: true}
		case errors.Is(r.Err, request.ErrNotFound):
			continue
		case r.Err != nil:
			return KnownIDs{}, r.Err
		default:
			k = knownOf(r.Entry, ids[i])
		}
		if known[ids[i]] = k; s.Who.isOthers(r) {
			known[ids[i]] = &Known{Foreign: true}
			if k.BelongsTo(request.DefaultCaller) {
				known[ids[i]].Caller = request.DefaultCaller
			}
		}
	}
	return KnownIDs{known}, nil
}

func knownOf(e *store.Entry, askedID string) *Known {
	work := store.WorkOf(e.NthKey(0))
	k := &Known{
		Work: work[:], Likeness: e.Likeness, State: e.State, Priority: e.Priority, Caller: e.Caller, Batch: e.Batch, Labels: e.Labels,
		RunAt: e.RunAt, ExpiresAt: e.ExpiresAt, CallbackURL: e.CallbackURL, InputFreed: e.InputFreed(), Bought: IsBought(e.CheckUnbought()),
	}
	if e.Erased() {
		k.Erased, k.Bought = true, true
	}
	k.TakeOf, k.LastTake = e.TakeOf, e.LastTake
	if e.ID != askedID {
		k.StoredID = e.ID
	}
	return k
}

// A Likeness selects the stored rows that look alike, in one batch or in any.
type Likeness = store.Likeness

// Likenesses is some of them.
type Likenesses struct {
	Likenesses []Likeness `json:"likenesses"`
}

// AlikeInput is the input of AlikeRows.
type AlikeInput struct{ Body Likenesses }

// Alike has the likenesses that some row has.
type Alike struct {
	Alike []AlikeIDs `json:"alike"`
}

// AlikeIDs is the rows that have one likeness.
type AlikeIDs struct {
	Likeness
	IDs []string `json:"ids"`
}

func (s Session) alikeRows(ctx context.Context, in AlikeInput) (Alike, error) {
	if len(in.Body.Likenesses) > MaxKnown {
		return Alike{}, invalid("likenesses", "has more than %d entries", MaxKnown)
	}
	found, err := s.Store.Alike(ctx, in.Body.Likenesses)
	if _, confined := s.Who.team(); confined && err == nil {
		err = s.keepOwn(ctx, found)
	}
	out := Alike{[]AlikeIDs{}}
	for _, l := range in.Body.Likenesses {
		if ids := found[l]; len(ids) > 0 {
			out.Alike = append(out.Alike, AlikeIDs{l, ids})
			delete(found, l)
		}
	}
	return out, err
}

// keepOwn leaves a team its own rows, and those with no id that name no caller, which may be
// its own from before it had a token.
func (s Session) keepOwn(ctx context.Context, found map[Likeness][]string) error {
	own := map[string]bool{}
	for ids := range slices.Chunk(slices.Concat(slices.Collect(maps.Values(found))...), db.PageSize) {
		results := s.Store.LoadMany(ctx, ids)
		if err := store.FirstUnavailable(results); err != nil {
			return err
		}
		for i, r := range results {
			own[ids[i]] = r.Err == nil && (!s.Who.isOthers(r) || (r.Entry.Caller == request.DefaultCaller && strings.HasPrefix(ids[i], "row-")))
		}
	}
	for l, ids := range found {
		found[l] = slices.DeleteFunc(ids, func(id string) bool { return !own[id] })
	}
	return nil
}

// Rows is requests from a file.
type Rows struct {
	Requests
	Likenesses []string `json:"likenesses" doc:"One for each request, by which it is found again. Any may be empty"`
}

// Parse reads the rows as Requests.Parse does.
func (r *Rows) Parse(body []byte) (err error) {
	rows := struct {
		Requests   bulkArray `json:"requests"`
		Likenesses bulkArray `json:"likenesses"`
	}{bulkArray{body: body, most: MaxRows}, bulkArray{body: body, most: MaxRows}}
	if r.unparsed, err = rows.Requests.result(json.Unmarshal(body, &rows, wire.Lenient, json.RejectUnknownMembers(true))); err != nil {
		return err
	}
	r.Likenesses = make([]string, len(rows.Likenesses.items))
	for i, item := range rows.Likenesses.items {
		if json.Unmarshal(item, &r.Likenesses[i]) != nil || len(r.Likenesses[i]) > 64 {
			return invalid("likenesses", "must be strings of at most 64 bytes")
		}
	}
	return nil
}

// RowsInput is the input of StoreRows.
type RowsInput struct {
	Replace bool `query:"replace" doc:"Give known requests these inputs. A row with no caller reaches only the default caller's"`
	Take    int  `query:"take" doc:"Each row is this take of a stored request, and has that one's id with @ and the number"`
	Body    Rows
}

// storeRows gives a row that was replaced the status 201, and one that had its input already 200.
func (s Session) storeRows(ctx context.Context, in RowsInput) (Results, error) {
	results := make([]Result, in.Body.count())
	if len(in.Body.Likenesses) != len(results) {
		return Results{}, invalid("likenesses", "must have one entry for each request")
	}
	if in.Take != 0 && (in.Take < 2 || in.Take > validate.MaxTake) {
		return Results{}, invalid("take", "must be from 2 to %d", validate.MaxTake)
	}
	write := func(ctx context.Context, rows []request.Request, likenesses []string) []request.Outcome {
		if in.Take != 0 {
			return s.storeRowsAsTakes(ctx, rows, in.Take)
		}
		sources := make([]store.Source, len(rows))
		for i := range rows {
			sources[i].Likeness = likenesses[i]
		}
		return s.store(ctx, rows, sources)
	}
	if in.Replace {
		entry := s.beginBulk("replace inputs", fmt.Sprintf("%d row(s) of a file", len(results)))
		defer entry.finish(ctx)
		write = func(ctx context.Context, rows []request.Request, likenesses []string) []request.Outcome {
			return s.replaceRows(ctx, rows, likenesses, entry)
		}
	}
	in.Body.each(s.Who, func(group []request.Request, indexes []int) []request.Outcome {
		likenesses := make([]string, len(indexes))
		for n, i := range indexes {
			likenesses[n] = in.Body.Likenesses[i]
		}
		return write(ctx, group, likenesses)
	}, func(i int, o request.Outcome) { results[i] = resultOf(o) })
	return Results{results}, nil
}

func (s Session) replaceRows(ctx context.Context, rows []request.Request, likenesses []string, entry *bulkEntry) []request.Outcome {
	rules, err := s.rules(ctx)
	if err != nil {
		return slices.Repeat([]request.Outcome{{Err: err}}, len(rows))
	}
	ids, indexOf := make([]string, len(rows)), map[string]int{}
	for i, r := range rows {
		ids[i] = r.ID
	}
	results := s.load(ctx, ids...)
	for i, r := range results {
		if r.Err != nil {
			continue
		} else if _, twice := indexOf[r.Entry.ID]; twice {
			results[i] = store.Result{Err: invalid("id", "appears twice")}
		} else {
			indexOf[r.Entry.ID] = i
		}
	}
	results, changed := entry.apply(ctx, results, func(e *store.Entry) error {
		i := indexOf[e.ID]
		row := rows[i]
		row.Caller = cmp.Or(row.Caller, rules.Team, request.DefaultCaller)
		return e.Replace(rules, row, likenesses[i])
	})
	outcomes := make([]request.Outcome, len(rows))
	for i, r := range results {
		outcomes[i] = request.Outcome{Created: changed[i], Err: r.Err}
	}
	return outcomes
}
