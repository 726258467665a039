package db

import (
	"context"
	_ "embed"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/admission"
)

var (
	// RunLua defines run(i), which runs the Writes in a script's arguments.
	//go:embed run.lua
	RunLua string
	//go:embed write.lua
	writeLua string

	writeScript = redis.NewScript(RunLua + writeLua)
)

// EventsKey lists the events that the dispatcher has yet to take in.
const EventsKey = "sumeq:events"

// Writes is a list of Redis commands that a script runs in one step.
type Writes []any

// Add appends a command.
func (w *Writes) Add(command ...string) {
	*w = append(slices.Grow(*w, 1+len(command)), len(command))
	for _, arg := range command {
		*w = append(*w, arg)
	}
}

// Increase adds to a field of a hash.
func (w *Writes) Increase(key, field string, by int64) {
	if by != 0 {
		w.Add("HINCRBY", key, field, strconv.FormatInt(by, 10))
	}
}

// Recount moves one from a field of a hash to another. An empty field is none.
func (w *Writes) Recount(key, from, to string) {
	if from == to {
		return
	}
	if from != "" {
		w.Add("HINCRBY", key, from, "-1")
	}
	if to != "" {
		w.Add("HINCRBY", key, to, "1")
	}
}

// Tell adds an event for the dispatcher.
func (w *Writes) Tell(e admission.Event) { w.Add("TELL", EventsKey, string(JSON(e))) }

// Expect makes the whole step fail, before any write, unless a hash's field has this value. It must come first.
func (w *Writes) Expect(key, field, value string) { w.Add("EXPECT", key, field, value) }

// IsUnexpected reports whether a step has failed for an Expect.
func IsUnexpected(err error) bool { return IsReply(err) && strings.Contains(err.Error(), "UNEXPECTED") }

// Send adds the step to a pipeline.
func (w Writes) Send(ctx context.Context, pipe redis.Pipeliner) *redis.Cmd {
	return writeScript.Eval(ctx, pipe, nil, append(Writes{"", ""}, w...)...)
}

// Write runs commands in one step, even while Redis is full.
func (d *DB) Write(ctx context.Context, w Writes) error {
	if len(w) == 0 {
		return nil
	}
	return Unavailable(writeScript.Run(ctx, d.Redis, nil, append(Writes{"", ""}, w...)...).Err())
}

// WriteIf is Write if a hash's field has the expected value, which is empty for none. It reports whether it had.
func (d *DB) WriteIf(ctx context.Context, key, field, expected string, w Writes) (bool, error) {
	ran, err := writeScript.Run(ctx, d.Redis, []string{key}, append(Writes{field, expected}, w...)...).Bool()
	return ran, Unavailable(err)
}
