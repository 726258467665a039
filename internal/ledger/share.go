package ledger

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/request"
)

// mayTake is the rule for any room that callers share: one may take more only while it has under nine times what is
// free. So a lone caller gets 90% of the room, and the next one 90% of the rest.
func mayTake(has, free float64) bool { return has < 9*free }

// ErrOverShare refuses one caller, while there is still room for others. It is a request.ErrUnavailable.
var ErrOverShare = fmt.Errorf("%w for this caller", request.ErrUnavailable)

// A room is something that callers share, in the words of its refusal and its alert.
type room struct {
	name, code string
	// advice is for the caller, and remedy for an operator.
	advice, remedy string
}

var (
	memoryRoom = room{
		name: "Redis's memory", code: "memory_share",
		advice: "let its requests end and expire, or remove its caps on batches that it no longer uses",
		remedy: "If that much work is meant, raise maxmemory. If not, stop the caller, cancel its requests, " +
			"and shorten SUMEQ_RETENTION until they have expired.",
	}
	pauseRoom = room{
		name: "the pauses", code: "pause_share",
		advice: "resume some of its batches",
		remedy: "Resume its batches with `sumeqctl resume --batch NAME`. One `sumeqctl pause --caller NAME` stops them all.",
	}
)

// HasCallers reports whether any caller is registered. If none is, there is nobody to share with.
func (l *Ledger) HasCallers(ctx context.Context) bool {
	known, _ := l.recentCallers(ctx) // with an error, the last reading will do
	return len(known.rights) > 0
}

// ownerOf is the caller whose share a cap on this account counts against.
func ownerOf(a admission.Account) string { return cmp.Or(a.Caller, request.DefaultCaller) }

// refusals thins out the reports of refusals, since a caller that is refused may repeat its call very fast.
type refusals struct {
	sync.Mutex
	reported map[string]bool
	since    time.Time
}

// isNews reports true for each topic about once a minute.
func (r *refusals) isNews(topic string) bool {
	r.Lock()
	defer r.Unlock()
	if time.Since(r.since) > time.Minute {
		r.reported, r.since = map[string]bool{}, time.Now()
	}
	news := !r.reported[topic]
	r.reported[topic] = true
	return news
}

// refuse returns the error for a caller that has its share of a room, and has a person told.
func (l *Ledger) refuse(ctx context.Context, caller string, r room) error {
	used := fmt.Sprintf("the caller %q has used its share of %s", caller, r.name)
	if l.refusals.isNews(r.code + caller) {
		notice := admission.Notice{
			Summary: used + ", and is refused more; other callers still have room",
			Cause:   admission.Cause{Code: r.code, Remedy: r.remedy}, About: caller, Ongoing: true,
		}
		var w db.Writes
		w.Tell(admission.Event{Notice: &notice})
		_ = l.db.Write(ctx, w) // a later refusal reports it again
	}
	return fmt.Errorf("%w: %s; %s", ErrOverShare, used, r.advice)
}

// A caller's use of memory is an estimate. Whether it may take more also depends on what Redis says is free, so an
// estimate that is half of the truth only moves a lone caller's limit from 90% to 95%.
const (
	// sizeField, in a caller's account, sums up the Size of its records.
	sizeField = "size"
	// UnitBytes is the unit of a size. It is coarse, so that the number is short and most writes leave it as it is.
	UnitBytes = 256
	// capSize covers a cap, with the sums of an expired batch that stay for it.
	capSize = 3
)

// capsOfKey lists the accounts of batches whose caps count against a caller's share.
func capsOfKey(caller string) string { return "sumeq:caps-of:" + caller }

// BytesOf reads about how much of Redis's memory is a caller's.
func (l *Ledger) BytesOf(ctx context.Context, caller string) (float64, error) {
	pipe := l.db.Redis.Pipeline()
	records := pipe.HMGet(ctx, accountKey(admission.Account{Caller: caller}), sizeField)
	caps := pipe.SCard(ctx, capsOfKey(caller))
	tables := uploadsKeys(caller, l.db.Now())
	uploads, older := pipe.HLen(ctx, tables[0]), pipe.HLen(ctx, tables[1])
	if _, err := pipe.Exec(ctx); err != nil {
		return 0, db.Unavailable(err)
	}
	size := db.Integer(db.Texts(records.Val())[0]) + capSize*caps.Val() + uploadSize*(uploads.Val()+older.Val())
	return float64(UnitBytes * size), nil
}

// Sume gives a fleet about 120 estimates a minute. Quotes may have half, and the rest stays for the dispatcher.
const quotesPerMinute = 60

// TakeEstimate counts one estimate for a quote. If the quotes, or this asker, have had their share of
// the present minute, it counts nothing and returns the time to the next.
func (l *Ledger) TakeEstimate(ctx context.Context, asker string, now time.Time) (wait time.Duration, _ error) {
	minute := now.Truncate(time.Minute)
	key := "sumeq:quotes:" + db.Millis(minute)
	for {
		counts, err := l.db.Redis.HMGet(ctx, key, "", asker).Result()
		if err != nil {
			return 0, db.Unavailable(err)
		}
		all, own := db.Texts(counts)[0], db.Texts(counts)[1]
		if !mayTake(float64(db.Integer(own)), float64(quotesPerMinute-db.Integer(all))) {
			return minute.Add(time.Minute).Sub(now), nil
		}
		var w db.Writes
		w.Increase(key, "", 1)
		w.Increase(key, asker, 1)
		w.Add("EXPIRE", key, "120")
		if taken, err := l.db.WriteIf(ctx, key, "", all, w); taken || err != nil {
			return 0, err
		}
	}
}
