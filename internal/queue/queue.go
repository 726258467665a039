// Package queue knows how asynq v0.26 lays out a task in Redis. sumeq writes
// tasks itself so that a record and its task change in one atomic step, which
// asynq's client cannot offer. The tests read them back through asynq.
package queue

import (
	_ "embed"
	"regexp"
	"time"

	"github.com/redis/go-redis/v9"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sumeq/sumeq/request"
)

// Lua opens every script that touches tasks.
//
//go:embed queue.lua
var Lua string

// Queue names. All begin with Prefix, so another asynq application can share the Redis.
const (
	Prefix         = "sume-"
	Poll           = Prefix + "poll"
	Alert          = Prefix + "alert"
	CallbackPrefix = Prefix + "callback-"
)

// Task types.
const (
	TypeSubmit   = "sume:submit"
	TypePoll     = "sume:poll"
	TypeCallback = "sume:callback"
	TypeAlert    = "sume:alert"
)

// WakeChannel tells idle workers to look for tasks.
const WakeChannel = "sumeq:wake"

// Submit names the queue of requests that wait to be sent at a priority.
func Submit(p request.Priority) string { return Prefix + string(p) }

// Requests lists the queues whose tasks belong to a record.
func Requests() []string {
	return []string{Submit(request.High), Submit(request.Default), Submit(request.Low), Poll}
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

// Key names one of asynq's structures for a queue, such as "pending" or "t:"+id.
func Key(queue, part string) string { return "asynq:{" + queue + "}:" + part }

// Sum adds up the sizes that a pipeline has read.
func Sum(counts []*redis.IntCmd) (total int64) {
	for _, c := range counts {
		total += c.Val()
	}
	return total
}

// A Task is the part of asynq's message that sumeq sets.
type Task struct {
	ID, Queue, Type string
	Payload         []byte
	// Retention keeps the task in the dashboard's completed list.
	Retention time.Duration
	// Error and FailedAt are shown for an archived task.
	Error    string
	FailedAt time.Time
}

const (
	// asynq archives a task whose retries are used up, whatever its error. Handlers count for themselves.
	maxRetry = 1 << 30
	// asynq abandons a handler at its timeout, so this is far beyond any step.
	timeout = 24 * time.Hour
)

// Message encodes the task as asynq's protobuf TaskMessage.
func (t Task) Message() []byte {
	m := make([]byte, 0, len(t.Payload)+128)
	text := func(field protowire.Number, v string) {
		if v != "" {
			m = protowire.AppendString(protowire.AppendTag(m, field, protowire.BytesType), v)
		}
	}
	number := func(field protowire.Number, v int64) {
		if v > 0 {
			m = protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), uint64(v))
		}
	}
	text(1, t.Type)
	text(2, string(t.Payload))
	text(3, t.ID)
	text(4, t.Queue)
	number(5, maxRetry)
	text(7, t.Error)
	number(8, int64(timeout.Seconds()))
	number(11, t.FailedAt.Unix())
	number(12, int64(t.Retention.Seconds()))
	return m
}
