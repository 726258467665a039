// Package shutdown ends a context at a signal, and tells a process manager's signal from a person's.
package shutdown

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

var errTerminated = fmt.Errorf("%w by SIGTERM", context.Canceled)

// OnSignal returns a context that ends at the first SIGTERM or Ctrl-C. A second one ends the process.
func OnSignal() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		cause := context.Canceled
		if <-signals == syscall.SIGTERM {
			cause = errTerminated
		}
		signal.Stop(signals)
		cancel(cause)
	}()
	return ctx
}

// Terminated reports whether SIGTERM has ended ctx.
func Terminated(ctx context.Context) bool { return errors.Is(context.Cause(ctx), errTerminated) }
