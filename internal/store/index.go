package store

import (
	"cmp"
	"time"

	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// Redis keys.
const (
	archivedKey = "sumeq:archived" // error code -> archived requests
	failedKey   = "sumeq:failed"   // error code -> failed requests
	excusedKey  = "sumeq:excused"  // state, colon and error code -> those of both that need nobody
	spentKey    = "sumeq:spent"    // cents ever captured
	// checksKey has the requests in progress that stand in no line, by when the dispatcher should look at them.
	checksKey = "sumeq:checks"

	allIndex      = "sumeq:index:all"
	expiringIndex = "sumeq:index:expiring"
	// costingIndex holds the completed requests that still wait for their bill or their copy.
	costingIndex = "sumeq:index:costing"
	// doubtIndex holds the idle requests that may have a job, by the time at which the job list can tell.
	doubtIndex = "sumeq:index:doubt"
)

// RecordKey is the hash of a record.
func RecordKey(id string) string { return "sumeq:r:" + id }

func batchKey(name string) string   { return "sumeq:batch:" + name }
func batchIndex(name string) string { return "sumeq:index:batch:" + name }

// callerIndex is kept for every caller but the default one, to save memory in a fleet that has no others.
func callerIndex(name string) string { return "sumeq:index:caller:" + name }

// spellingsKey lists the stored ids that fold to this one and differ from it, so that every spelling finds the record.
func spellingsKey(folded string) string { return "sumeq:spellings:" + folded }

func queuedIndex(p request.Priority) string { return "sumeq:index:queued:" + string(p) }
func stateIndex(s request.State) string     { return "sumeq:index:" + string(s) }

// stateIndexes lists the indexes that together hold a state's records.
func stateIndexes(s request.State) []string {
	switch s {
	case request.Queued:
		return []string{queuedIndex(request.High), queuedIndex(request.Default), queuedIndex(request.Low)}
	case request.Completed:
		return []string{costingIndex, stateIndex(s)}
	default:
		return []string{stateIndex(s)}
	}
}

// A position is a record's place in a sorted set. In an index all scores are 0 and a
// member is a time and an id, so that it can be paged by name while it changes.
type position struct {
	key, member string
	score       int64
}

// The sets in which a record can have a position.
const (
	statePosition = iota
	allPosition
	batchPosition
	callerPosition
	expiryPosition
	doubtPosition
	linePosition
	cancelPosition
	positionCount
)

func (e *Entry) positions() (p [positionCount]position) {
	if e.ID == "" {
		return p
	}
	at := func(key string, t time.Time) position { return position{key: key, member: db.Stamp(t) + e.ID} }
	switch {
	case e.State == request.Queued && e.RunAt.After(e.UpdatedAt):
		p[statePosition] = at(queuedIndex(e.Priority), e.RunAt)
	case e.State == request.Queued:
		p[statePosition] = at(queuedIndex(e.Priority), e.UpdatedAt)
	case e.State == request.Completed && e.Step != lifecycle.None:
		p[statePosition] = at(costingIndex, e.UpdatedAt)
	default:
		p[statePosition] = at(stateIndex(e.State), e.UpdatedAt)
	}
	p[allPosition] = at(allIndex, e.CreatedAt)
	if e.Batch != "" {
		p[batchPosition] = at(batchIndex(e.Batch), e.CreatedAt)
	}
	if e.Caller != request.DefaultCaller {
		p[callerPosition] = at(callerIndex(e.Caller), e.CreatedAt)
	}
	if e.State == request.Queued && e.Step != lifecycle.LookUp && !e.ExpiresAt.IsZero() {
		p[expiryPosition] = at(expiringIndex, e.ExpiresAt)
	}
	if e.IdleInDoubt() {
		p[doubtPosition] = at(doubtIndex, e.ListTrustedAt())
	}
	if e.InLine { // the member has the expiry, so that the dispatcher can pass over expired requests unread
		p[linePosition] = at(fleet.LineKey(e.WaitingLine()), e.ExpiresAt)
		p[linePosition].score = e.Place(e.Arrival)
	}
	if e.WantsCancel() {
		p[cancelPosition] = position{fleet.CancelsKey, e.ID, max(0, e.CancelAt.UnixMilli())}
	}
	return p
}

func spellingPosition(id string) position {
	if folded := validate.FoldID(id); folded != id {
		return position{key: spellingsKey(folded), member: id}
	}
	return position{}
}

// lateAfter is how long after its time a step may be unfinished before the dispatcher looks for its task.
const lateAfter = time.Second

// SaveLateAfter is longer, because a slow store can keep very many copies waiting, and nothing else waits for them.
const SaveLateAfter = 2 * time.Minute

// checkAt is when the dispatcher should look at the request, if nothing writes it first:
// to put it in its line when its wait is over, or to see why its step is late.
func (e *Entry) checkAt() (at time.Time, watched bool) {
	if at = e.DueAt(); at.Before(e.Now) {
		at = e.Now
	}
	if waitsForLine := e.Step == lifecycle.Send && !e.Granted(); !waitsForLine {
		at = at.Add(lateAfter)
	}
	if e.Step == lifecycle.Save {
		at = cmp.Or(e.CopyAwaitedUntil(), at.Add(SaveLateAfter))
	}
	return at, e.Step != lifecycle.None && !e.InLine
}
