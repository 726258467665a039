// Package logging sets up zerolog for a program.
package logging

import (
	"io"
	"os"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/term"

	"github.com/sumeq/sumeq/internal/base/traceparent"
)

// New returns a logger that writes JSON, or readable lines to a terminal.
func New(out io.Writer, level zerolog.Level) zerolog.Logger {
	if IsTerminal(out) {
		out = zerolog.ConsoleWriter{Out: out, TimeFormat: time.TimeOnly}
	}
	return zerolog.New(zerolog.SyncWriter(out)).Level(level).With().Timestamp().Logger()
}

// IsTerminal reports whether a person is likely to be watching out.
func IsTerminal(out io.Writer) bool {
	f, ok := out.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// Request names a request in a log line, with its caller, and its trace if it has one.
func Request(line *zerolog.Event, id, caller string, parent traceparent.Header) *zerolog.Event {
	if line = line.Str("id", id).Str("caller", caller); parent != "" {
		line = line.Str("trace_id", parent.TraceID())
	}
	return line
}

// Cannot returns a function that logs the failure of something which is tried again.
func Cannot(log zerolog.Logger, what string) func(error) {
	return func(err error) { log.Warn().Err(err).Msgf("cannot %s; trying again", what) }
}
