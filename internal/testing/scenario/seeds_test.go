package scenario

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	seeds     = flag.Uint64("seeds", 500, "how many seeds TestSeeds plays")
	firstSeed = flag.Uint64("from", 0, "the first of them")
	oneSeed   = flag.Int64("seed", -1, "a seed whose story and trace TestReplay prints")
)

// playSeeds returns each seed's findings, in order.
func playSeeds(from, n uint64) [][]Finding {
	defer debug.SetGCPercent(debug.SetGCPercent(1600)) // a story keeps little, and throws much away
	findings := make([][]Finding, n)
	var next atomic.Uint64
	var players sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		players.Go(func() {
			for i := next.Add(1) - 1; i < n; i = next.Add(1) - 1 {
				findings[i] = Play(StoryOf(from+i), nil)
			}
		})
	}
	players.Wait()
	return findings
}

func TestSeeds(t *testing.T) {
	const shown = 10
	counts := map[Check]int{}
	for i, findings := range playSeeds(*firstSeed, *seeds) {
		for _, f := range findings {
			if counts[f.Check]++; counts[f.Check] <= shown {
				t.Errorf("%s, %s\n\tgo test ./internal/testing/scenario -run TestReplay -seed %d", f.Check, f.Detail, *firstSeed+uint64(i))
			}
		}
	}
	t.Logf("%d seeds, and their findings: %v", *seeds, counts)
}

func TestReplay(t *testing.T) {
	if *oneSeed < 0 {
		return
	}
	story := StoryOf(uint64(*oneSeed))
	fmt.Print(story.Describe())
	require.Empty(t, Play(story, os.Stdout))
}

func TestOneSeedGivesOneTrace(t *testing.T) {
	for seed := range uint64(60) {
		var first, second bytes.Buffer
		Play(StoryOf(seed), &first)
		Play(StoryOf(seed), &second)
		require.NotEmpty(t, first.String())
		require.Equal(t, first.String(), second.String(), "seed %d", seed)
	}
}
