package repeat

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/sumeclient"
)

// A call is given up after callTries, or when Sume asks for a wait of over longestWait.
const (
	callTries   = 4
	longestWait = 2 * time.Minute
)

// Call repeats a call that costs nothing through passing faults, after the waits that Sume asks for.
// It returns the last refusal, or nil.
func Call(ctx context.Context, call func() *sumeclient.Refusal) *sumeclient.Refusal {
	for tries := 1; ; tries++ {
		f := call()
		if retrypolicy.Decide(f).Action != retrypolicy.Retry || tries == callTries {
			return f
		}
		if wait := retrypolicy.Wait(f, tries-1, rand.Float64(), 0); wait > longestWait || !Sleep(ctx, wait) {
			return f
		}
	}
}
