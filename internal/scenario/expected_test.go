package scenario

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

type knownFault struct {
	seed  uint64
	check Check
	fault string
}

// expectedFailures are the faults that the simulation finds, and that are yet to be mended.
// TestSeeds lets their checks fail.
var expectedFailures = []knownFault{
	{464, PaidTwice, "a restore loses a replace, and the old input is bought too"},
	{1385, PaidTwice, "a request whose job Redis has lost can be replaced"},
	{121, CapPassed, "an estimate that fails for a while lets a request go unpriced"},
	{55, CapPassed, "many sends go at once at a price that has risen"},
	{153, CapPassed, "an empty Redis forgets what was spent"},
	{27, BooksDiffer, "an empty Redis adopts no jobs"},
	{171, CanceledAndPaid, "an old backup with no lost job is not held"},
	{113, Delayed, "one caller's outage holds another"},
	{403, Stuck, "one batch's 403 holds the whole kind"},
	{75, FalseReason, "one model's 402 holds every caller"},
	{10, ReservedForNoJob, "a hold keeps doubts from being settled"},
	{13, ReservedForNoJob, "an unfollowed job stays reserved"},
	{29, Delayed, "one caller's estimates keep another's waiting"},
	{21, Stuck, "a request that can never fit stops the cheaper ones in its line"},
	{400, Delayed, "one batch's jobs that never start stop the model for all"},
	{16, FalseAlarm, "healthy long jobs count as a stall"},
	{542, Silent, "high priority starves the others with no alert"},
}

func expected(c Check) bool {
	return slices.ContainsFunc(expectedFailures, func(f knownFault) bool { return f.check == c })
}

func TestEachExpectedFailureStillFails(t *testing.T) {
	for _, known := range expectedFailures {
		found := slices.ContainsFunc(Play(StoryOf(known.seed), nil), func(f Finding) bool { return f.Check == known.check })
		require.True(t, found, "take it off the list: %+v", known)
	}
}
