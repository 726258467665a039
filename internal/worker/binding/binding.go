// Package binding keeps a Redis with one Sume host and workspace. Without it, a
// staging worker that is given production's REDIS_URL would take real requests.
// It reads from Sume, and buys nothing.
package binding

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/sumeclient"
)

// ErrForeign means that the Redis belongs to another host or workspace.
var ErrForeign = errors.New("this Redis holds another Sume account's requests")

const (
	bindingKey, bindingField = "sumeq:workspace", "owner"
	// maxKeys is how many of the workspace's API keys are remembered.
	maxKeys = 50
	// askTimeout bounds the questions to Sume about one key.
	askTimeout = 5 * time.Second
)

// An owner is what Redis remembers of its Sume account.
type owner struct {
	Host string `json:"host"`
	// Workspace is empty unless Sume has told it. It does not tell a model key.
	Workspace string `json:"workspace,omitzero"`
	// KeyMarks stand for the API keys that were found to be the workspace's.
	KeyMarks []string `json:"key_marks"`
	// FormerMarks stand for the keys of the previous owner.
	FormerMarks []string `json:"former_marks,omitzero"`
	// ReboundAt is when a person last changed the owner. Older jobs are the previous owner's.
	ReboundAt time.Time `json:"rebound_at,omitzero"`

	stored string
}

// A Binding checks API keys for one Sume host against one Redis.
type Binding struct {
	db    *db.DB
	store *store.Store
	host  string
}

// New returns a Binding for the Sume at host.
func New(d *db.DB, records *store.Store, host string) Binding {
	return Binding{d, records, host}
}

// Check returns ErrForeign when the key is another account's, and another error
// when that cannot be told yet. It changes nothing.
func (b Binding) Check(ctx context.Context, key string) error {
	o, err := b.load(ctx)
	if err == nil {
		_, err = b.admit(ctx, o, key)
	}
	return err
}

// Rebind makes the key's workspace the owner.
func (b Binding) Rebind(ctx context.Context, key string) error {
	former, err := b.load(ctx)
	if err != nil {
		return err
	}
	sume, ctx, done := b.client(ctx, key)
	workspace, _ := sume.Workspace(ctx) // without it, the jobs tell workspaces apart
	done()
	mark := sumeclient.Mark(key)
	o := owner{Host: b.host, Workspace: workspace, KeyMarks: []string{mark}, ReboundAt: time.Now()}
	if !slices.Contains(former.KeyMarks, mark) {
		o.FormerMarks = former.KeyMarks
	}
	text, err := json.Marshal(o)
	if err != nil {
		return err
	}
	return db.Unavailable(b.db.Redis.HSet(context.WithoutCancel(ctx), bindingKey, bindingField, text).Err())
}

// claim is Check, but remembers a key that passes. The first one binds the Redis.
func (b Binding) claim(ctx context.Context, key string) error {
	for {
		before, err := b.load(ctx)
		if err != nil {
			return err
		}
		after, err := b.admit(ctx, before, key)
		if err != nil || slices.Equal(after.KeyMarks, before.KeyMarks) {
			return err
		}
		text, err := json.Marshal(after)
		if err != nil {
			return err
		}
		var save db.Writes
		save.Add("HSET", bindingKey, bindingField, string(text))
		if swapped, err := b.db.WriteIf(ctx, bindingKey, bindingField, before.stored, save); swapped || err != nil {
			return err
		}
	}
}

func (b Binding) load(ctx context.Context) (o owner, err error) {
	o.stored, err = b.db.Redis.HGet(ctx, bindingKey, bindingField).Result()
	if errors.Is(err, redis.Nil) {
		return o, nil
	} else if err != nil {
		return o, db.Unavailable(err)
	}
	return o, json.Unmarshal([]byte(o.stored), &o)
}

// admit returns the owner with the key among its own, if nothing shows it to be another's.
func (b Binding) admit(ctx context.Context, o owner, key string) (owner, error) {
	mark := sumeclient.Mark(key)
	if o.Host != "" && o.Host != b.host {
		return o, foreign(fmt.Sprintf("it belongs to %s, and SUME_API_BASE_URL is %s", o.Host, b.host))
	}
	if slices.Contains(o.KeyMarks, mark) {
		return o, nil
	}
	if slices.Contains(o.FormerMarks, mark) {
		return o, foreign("it was rebound away from this key")
	}
	jobIDs, err := b.store.RecentJobs(ctx, o.ReboundAt)
	if err != nil {
		return o, err
	}
	sume, ctx, done := b.client(ctx, key)
	defer done()
	workspace, f := sume.Workspace(ctx)
	proved := workspace != "" && workspace == o.Workspace
	switch {
	case o.Workspace != "" && f != nil && retrypolicy.Decide(f).Action != retrypolicy.Fix:
		err = cannotAsk(f)
	case workspace == "" || o.Workspace == "":
		proved, err = seesJobs(ctx, sume, jobIDs)
	case !proved:
		err = foreign(fmt.Sprintf("it belongs to the workspace %.100q, and the key to %.100q", o.Workspace, workspace))
	}
	switch {
	case errors.Is(err, errDeadKey):
		return o, nil // it can buy nothing, and the hold that it causes tells a person
	case err != nil:
		return o, err
	case !proved && len(o.KeyMarks) > 0:
		return o, nil // it passes for now, and is checked again until a job can tell
	}
	o.Host, o.Workspace = b.host, cmp.Or(o.Workspace, workspace)
	o.KeyMarks = append([]string{mark}, o.KeyMarks[:min(len(o.KeyMarks), maxKeys-1)]...)
	return o, nil
}

var errDeadKey = errors.New("the key is not valid")

// seesJobs tells workspaces apart by the records' own jobs, since Sume answers 404
// for those of another workspace. With no jobs, or no right to read them, it proves nothing.
func seesJobs(ctx context.Context, sume *sumeclient.Client, jobIDs []string) (proved bool, err error) {
	for _, id := range jobIDs {
		f := sume.Status(ctx, id).Refusal
		if f != nil && retrypolicy.Decide(f).Action == retrypolicy.Retry {
			f = sume.Job(ctx, id).Refusal // one route can fail alone
		}
		switch {
		case f == nil || f.Status == http.StatusForbidden:
			return f == nil, nil
		case retrypolicy.Decide(f).Fleet == retrypolicy.HoldKey:
			return false, errDeadKey
		case f.Status == http.StatusNotFound && f.Code != sumeclient.CodeUnreadable:
			err = cmp.Or(err, foreign("the key cannot see any of its latest jobs"))
		default:
			return false, cannotAsk(f)
		}
	}
	return false, err
}

func cannotAsk(f *sumeclient.Refusal) error {
	return fmt.Errorf("cannot ask Sume whose key this is: %w", f)
}

func (b Binding) client(ctx context.Context, key string) (*sumeclient.Client, context.Context, func()) {
	sume := sumeclient.New(b.host, func() string { return key })
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	return sume, ctx, func() { cancel(); sume.Close() }
}

func foreign(evidence string) error {
	return fmt.Errorf("%w: %s. Check REDIS_URL, SUME_API_BASE_URL and the key; to move the requests on purpose, run `sumeqctl rebind`", ErrForeign, evidence)
}
