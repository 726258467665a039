// Package queue names sumeq's asynq queues and tasks, and handles those tasks
// through asynq's Client and Inspector. It knows nothing of how asynq stores them.
package queue

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/traceparent"
	"github.com/sumeq/sumeq/request"
)

// Queue names. All begin with Prefix, so another asynq application can share the Redis.
const (
	Prefix         = "sume-"
	Poll           = Prefix + "poll"
	Save           = Prefix + "save"
	CallbackPrefix = Prefix + "callback-"
)

// Task types.
const (
	TypeSubmit   = "sume:submit"
	TypePoll     = "sume:poll"
	TypeSave     = "sume:save"
	TypeCallback = "sume:callback"
)

// Submit names the queue of requests that wait to be sent at a priority.
func Submit(p request.Priority) string { return Prefix + string(p) }

// Follows reports whether a queue's tasks follow a job that exists, or may. Those need no grant.
func Follows(queue string) bool { return queue == Poll || queue == Save }

// Submits lists the queues of all priorities, most urgent first.
func Submits() []string {
	return []string{Submit(request.High), Submit(request.Default), Submit(request.Low)}
}

var unsafeInName = regexp.MustCompile(`^https?://|[^a-z0-9.-]`)

// Callback names the queue of one receiver. Each has its own, so that a slow one delays no other.
func Callback(origin string) string {
	return CallbackPrefix + unsafeInName.ReplaceAllStringFunc(origin, func(match string) string {
		if len(match) > len("http:") {
			return ""
		}
		return "-"
	})
}

// Each of asynq's reports on a queue visits all of its groups. So once MaxGroups
// lines wait, new tasks share OverflowGroup. That changes only what the dashboard shows.
const (
	MaxGroups     = 1000
	OverflowGroup = "more-lines"
)

// Group names the asynq group in which a line's tasks wait, as kind:model:batch:caller. The default caller is left out.
// asynqmon puts the name in URLs as it is.
// So most signs are replaced, and a digest then keeps the name apart from others.
func Group(l admission.Line) string {
	if l.Caller == request.DefaultCaller {
		l.Caller = ""
	}
	parts := []string{l.Kind, l.Model, l.Batch, l.Caller}
	exact := strings.Join(parts, ":")
	digest := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	for i, part := range parts {
		parts[i] = unsafeInGroup.ReplaceAllString(part, "_")
	}
	name := strings.Join(parts, ":")
	if name == exact {
		return strings.TrimRight(name, ":")
	}
	return fmt.Sprintf("%s~%x", strings.TrimRight(name, ":"), digest[:4])
}

var unsafeInGroup = regexp.MustCompile(`[^\pL\pN._-]`)

// NewTaskID returns an id that sorts after those made before it, so a group lists its tasks in order of arrival.
// It is a UUID with only its third dash, because asynqmon shows what comes before the first,
// and that must tell tasks apart.
func NewTaskID() string {
	id := uuid.Must(uuid.NewV7())
	return hex.EncodeToString(id[:8]) + "-" + hex.EncodeToString(id[8:])
}

// CreatedAt is when NewTaskID made an id. It is zero for any other id.
func CreatedAt(taskID string) time.Time {
	if id, err := uuid.Parse(strings.ReplaceAll(taskID, "-", "")); err == nil && id.Version() == 7 {
		return time.Unix(id.Time().UnixTime())
	}
	return time.Time{}
}

// A Payload is what a submit or poll task carries. The input lives once, in the record.
type Payload struct {
	Version        int    `json:"v"`
	ID             string `json:"id"`
	IdempotencyKey string `json:"idempotency_key"`
	// Caller is for the logs. It is left out for the default caller.
	Caller string `json:"caller,omitzero"`
	// Traceparent is for the logs and the callback.
	Traceparent traceparent.Header `json:"traceparent,omitzero"`
}

// CallerName is the request's caller.
func (p Payload) CallerName() string { return cmp.Or(p.Caller, request.DefaultCaller) }
