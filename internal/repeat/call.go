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

// Call repeats a call that costs nothing through passing faults, after the waits that Sume asks for. It returns the last refusal, or nil.
func Call(ctx context.Context, call func() *sumeclient.Refusal) *sumeclient.Refusal {
	for tries := 1; ; tries++ {
		f := call()
		if wait, again := Again(f, tries, rand.Float64()); !again || !Sleep(ctx, wait) {
			return f
		}
	}
}

// Again reports whether such a call is to be repeated after that many tries, and after which wait.
func Again(f *sumeclient.Refusal, tries int, chance float64) (wait time.Duration, again bool) {
	if retrypolicy.Decide(f).Action != retrypolicy.Retry || tries == callTries {
		return 0, false
	}
	wait = retrypolicy.Wait(f, tries-1, chance, 0)
	return wait, wait <= longestWait
}
