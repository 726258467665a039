package binding

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rs/zerolog"
)

// A Guard stands between a worker and its configured API key, which can change
// while it runs. It lets only the keys of the Redis's own workspace through.
type Guard struct {
	binding    Binding
	configured func() string

	mu sync.Mutex
	// passed is the last key that passed, and tried the last that was checked.
	passed, tried string
	// ready is closed once a key has passed.
	ready chan struct{}
}

// NewGuard returns a guard for the key that configured gives.
func NewGuard(b Binding, configured func() string) *Guard {
	return &Guard{binding: b, configured: configured, ready: make(chan struct{})}
}

// Ready is closed once a key has passed. No work may start before.
func (g *Guard) Ready() <-chan struct{} { return g.ready }

// Passed reports whether Ready is closed.
func (g *Guard) Passed() bool {
	select {
	case <-g.ready:
		return true
	default:
		return false
	}
}

// Key returns the key to use. A new one is checked first, and until it passes the last one stays.
func (g *Guard) Key() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	if key := g.configured(); key != g.tried {
		err := g.binding.claim(context.Background(), key)
		g.note(key, err) // Watch reports an error
	}
	return g.passed
}

// Check checks the configured key, and binds a Redis that has no owner yet.
func (g *Guard) Check(ctx context.Context) error {
	key := g.configured()
	err := g.binding.claim(ctx, key)
	g.mu.Lock()
	defer g.mu.Unlock()
	if key == g.configured() { // else Key may have moved on meanwhile
		g.note(key, err)
	}
	return err
}

func (g *Guard) note(key string, err error) {
	g.tried = key
	if err != nil {
		return
	}
	if g.passed == "" {
		close(g.ready)
	}
	g.passed = key
}

// Watch repeats Check each second, until ctx ends or the key turns out to be foreign.
func (g *Guard) Watch(ctx context.Context, log zerolog.Logger) error {
	const alertAfter = 30 * time.Second
	alerts, began, alerted := log, time.Now(), false
	log = log.Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Minute})
	for {
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return nil
		}
		if err := g.Check(ctx); errors.Is(err, ErrForeign) {
			return err
		} else if err != nil && !g.Passed() && !alerted && time.Since(began) > alertAfter {
			alerted = true
			alerts.Error().Bool("alert", true).Err(err).Msg("this worker does nothing, because it cannot check that its API key belongs to this Redis's workspace")
		} else if err != nil && ctx.Err() == nil {
			log.Warn().Err(err).Msg("cannot check that the API key is this Redis's workspace's; a new key is not used until then")
		}
	}
}
