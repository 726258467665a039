// Package coalesce lets concurrent callers share one run of a costly operation.
package coalesce

import "sync"

// A Group runs one batch at a time. Items that arrive during a run go together in the next.
type Group[T, R any] struct {
	mu      sync.Mutex
	next    *batch[T, R]
	running sync.Mutex
}

type batch[T, R any] struct {
	items  []T
	result func() R
}

// Do adds an item to the next batch and returns that batch's result. The batch
// starts after Do is called, with the run function of its first caller. If that
// panics, so does every caller.
func (g *Group[T, R]) Do(item T, run func([]T) R) R {
	g.mu.Lock()
	if g.next == nil {
		b := &batch[T, R]{}
		b.result = sync.OnceValue(func() R {
			g.running.Lock()
			defer g.running.Unlock()
			g.mu.Lock()
			g.next = nil
			g.mu.Unlock()
			return run(b.items)
		})
		g.next = b
	}
	b := g.next
	b.items = append(b.items, item)
	g.mu.Unlock()
	return b.result()
}
