package store

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/lifecycle"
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

// hasCallers reports whether any caller is registered. If none is, there is nobody to share with.
func (s *Store) hasCallers(ctx context.Context) bool {
	known, _ := s.recentCallers(ctx) // with an error, the last reading will do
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
func (s *Store) refuse(ctx context.Context, caller string, r room) error {
	used := fmt.Sprintf("the caller %q has used its share of %s", caller, r.name)
	if s.refusals.isNews(r.code + caller) {
		notice := admission.Notice{
			Summary: used + ", and is refused more; other callers still have room",
			Cause:   admission.Cause{Code: r.code, Remedy: r.remedy}, About: caller, Ongoing: true,
		}
		_ = s.Report(ctx, Report{Event: admission.Event{Notice: &notice}}) // a later refusal reports it again
	}
	return fmt.Errorf("%w: %s; %s", ErrOverShare, used, r.advice)
}

// A caller's use of memory is an estimate. Whether it may take more also depends on what Redis says is free, so an
// estimate that is half of the truth only moves a lone caller's limit from 90% to 95%.
const (
	// sizeField, in a caller's account, sums up the Size of its records.
	sizeField = "size"
	// unitBytes is the unit of a size. It is coarse, so that the number is short and most writes leave it as it is.
	unitBytes = 256
	// These are about what Redis needs for a request beside what its caller wrote, and for a callback's task.
	waitingBytes, endedBytes, callbackBytes = 2000, 800, 1000
	// capSize covers a cap, with the sums of an expired batch that stay for it.
	capSize = 3
)

// size is about what Redis needs for the record as it now is.
func (e *Entry) size() int64 {
	const copiesOfNames = 6 // in keys, indexes and the task
	bytes := e.inputBytes + copiesOfNames*(len(e.ID)+len(e.Batch))
	for name, value := range e.Labels {
		bytes += len(name) + len(value)
	}
	if e.CallbackURL != "" {
		bytes += len(e.CallbackURL) + callbackBytes
	}
	if e.Step == lifecycle.None {
		return int64(bytes+endedBytes) / unitBytes
	}
	return int64(bytes+waitingBytes) / unitBytes
}

// countSize keeps the sum of the caller's sizes. A record that was stored without a Size has added nothing to it.
func (w *Writes) countSize(before, after *Entry) {
	account := admission.Account{Caller: cmp.Or(after.Caller, before.Caller)}
	w.increase(accountKey(account), sizeField, after.Size-before.Size)
}

// capsOfKey lists the accounts of batches whose caps count against a caller's share.
func capsOfKey(caller string) string { return "sumeq:caps-of:" + caller }

// bytesOf reads about how much of Redis's memory is a caller's.
func (s *Store) bytesOf(ctx context.Context, caller string) (float64, error) {
	pipe := s.rdb.Pipeline()
	records := pipe.HMGet(ctx, accountKey(admission.Account{Caller: caller}), sizeField)
	caps := pipe.SCard(ctx, capsOfKey(caller))
	if _, err := pipe.Exec(ctx); err != nil {
		return 0, Unavailable(err)
	}
	return float64(unitBytes * (integer(texts(records.Val())[0]) + capSize*caps.Val())), nil
}
