// Package recent keeps the result of a read for a moment.
package recent

import (
	"sync"
	"time"
)

// A Value is the last result of a read. It is safe for concurrent use.
type Value[T any] struct {
	mu   sync.Mutex
	last T
	// readAt is when that result came, and triedAt when the latest read began.
	readAt, triedAt time.Time
}

// Get returns the last result, unless that is older than life. Then it reads again, and other callers go on with
// the last result until it is twice that old. If the read fails, Get returns the last result with the error.
func (v *Value[T]) Get(life time.Duration, read func(last T) (T, error)) (T, error) {
	v.mu.Lock()
	last, age := v.last, time.Since(v.readAt)
	stale := age > 2*life || (age > life && time.Since(v.triedAt) > life)
	if stale {
		v.triedAt = time.Now()
	}
	v.mu.Unlock()
	if !stale {
		return last, nil
	}
	fresh, err := read(last)
	if err != nil {
		return last, err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.last, v.readAt = fresh, time.Now()
	return fresh, nil
}
