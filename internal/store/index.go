package store

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// Redis keys and channels.
const (
	archivedKey  = "sumeq:archived" // error code -> archived requests
	failedKey    = "sumeq:failed"   // error code -> failed requests
	spentKey     = "sumeq:spent"    // cents ever captured
	rulesKey     = "sumeq:rules"
	endedChannel = "sumeq:ended"
	// wakeChannel is also in run.lua.
	wakeChannel = "sumeq:wake-dispatcher"

	slotsKey  = "sumeq:held"   // request id -> its slot
	eventsKey = "sumeq:events" // what the dispatcher has yet to take in
	// checksKey has the requests in progress that stand in no line, by when the dispatcher should look at them.
	checksKey = "sumeq:checks"
	// cancelsKey has the requests whose cancel needs a write, by when it may be sent.
	cancelsKey = "sumeq:cancels"
	// linesKey names the lines that have a request, and changedLinesKey those whose size the dispatcher must read again.
	linesKey        = "sumeq:lines"
	changedLinesKey = "sumeq:lines-changed"
	linePrefix      = "sumeq:line:"

	allIndex      = "sumeq:index:all"
	expiringIndex = "sumeq:index:expiring"
	// costingIndex holds the completed requests that still wait for their bill or their copy.
	costingIndex = "sumeq:index:costing"
	// doubtIndex holds the idle requests that may have a job, by the time at which the job list can tell.
	doubtIndex          = "sumeq:index:doubt"
	failedCallbackIndex = "sumeq:index:callback-failed"
)

func recordKey(id string) string    { return "sumeq:r:" + id }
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

// dearMark follows the priority in the name of a line of requests that are dearer than a cap.
const dearMark = "-dear"

// lineName joins a line's parts with tabs. Only the model could hold one, so it comes last.
func lineName(l admission.Line) string {
	if l.Dear {
		l.Priority += dearMark
	}
	return string(l.Priority) + "\t" + l.Caller + "\t" + l.Batch + "\t" + l.Kind + "\t" + l.Model
}

func parseLine(name string) admission.Line {
	parts := append(strings.SplitN(name, "\t", 5), "", "", "", "")
	priority, dear := strings.CutSuffix(parts[0], dearMark)
	return admission.Line{Priority: request.Priority(priority), Dear: dear, Caller: parts[1], Batch: parts[2], Kind: parts[3], Model: parts[4]}
}

// A position is a record's place in a sorted set. In an index all scores are 0 and a
// member is a time and an id, so that it can be paged by name while it changes.
type position struct {
	key, member string
	score       int64
}

const stampLen = 13

func stamp(t time.Time) string { return fmt.Sprintf("%0*d", stampLen, max(0, t.UnixMilli())) }

func splitMember(member string) (time.Time, string) {
	ms, _ := strconv.ParseInt(member[:stampLen], 10, 64)
	return time.UnixMilli(ms).UTC(), member[stampLen:]
}

// The sets in which a record can have a position.
const (
	statePosition = iota
	allPosition
	batchPosition
	callerPosition
	expiryPosition
	doubtPosition
	callbackPosition
	linePosition
	cancelPosition
	positionCount
)

func (e *Entry) positions() (p [positionCount]position) {
	if e.ID == "" {
		return p
	}
	at := func(key string, t time.Time) position { return position{key: key, member: stamp(t) + e.ID} }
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
	if e.format1 { // that format has none of the rest
		return p
	}
	if e.IdleInDoubt() {
		p[doubtPosition] = at(doubtIndex, e.ListTrustedAt())
	}
	if e.CallbackFailed() && !e.CallbackDismissed {
		p[callbackPosition] = at(failedCallbackIndex, e.CreatedAt)
	}
	if e.InLine { // the member has the expiry, so that the dispatcher can pass over expired requests unread
		p[linePosition] = at(linePrefix+lineName(e.WaitingLine()), e.ExpiresAt)
		p[linePosition].score = e.Place(e.Arrival)
	}
	if e.WantsCancel() {
		p[cancelPosition] = position{cancelsKey, e.ID, max(0, e.CancelAt.UnixMilli())}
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
