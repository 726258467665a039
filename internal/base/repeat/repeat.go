// Package repeat runs a worker's loops.
package repeat

import (
	"context"
	"time"
)

// Every runs some work now and then after each pause, until ctx ends. It passes the failures that are news to warn.
func Every(ctx context.Context, pause time.Duration, warn func(error), work func(context.Context) error) {
	for failures := (FailureLog{}); ; {
		if err := work(ctx); failures.IsNews(err) && ctx.Err() == nil {
			warn(err)
		}
		if !Sleep(ctx, pause) {
			return
		}
	}
}

// A FailureLog keeps a loop that fails again and again from flooding the log, or from falling silent.
type FailureLog struct{ loggedAt time.Time }

// IsNews is true for the first failure after a success, and then once a minute.
func (l *FailureLog) IsNews(err error) bool {
	if err == nil {
		l.loggedAt = time.Time{}
	} else if time.Since(l.loggedAt) > time.Minute {
		l.loggedAt = time.Now()
		return true
	}
	return false
}

// Sleep reports false when ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool { return Signal(nil).Wait(ctx, d) }

// A Signal wakes a loop early. Several sends before it wakes count as one.
type Signal chan struct{}

// NewSignal returns a Signal.
func NewSignal() Signal { return make(Signal, 1) }

// Send never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait returns after d, or sooner at a Send. It reports false when ctx has ended.
func (s Signal) Wait(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-s:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
