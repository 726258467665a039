package scenario

import (
	"flag"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/testing/testkit"
)

var mutants = flag.Bool("mutants", false, "check that the usual seeds catch broken rules")

// TestTheSeedsCatchABrokenRule runs TestSeeds with one rule taken out at a time.
func TestTheSeedsCatchABrokenRule(t *testing.T) {
	if !*mutants {
		t.Skip("it runs only with -mutants")
	}
	for _, m := range []struct {
		name, file, sound, broken string
		finding                   Check
	}{
		{"a failing estimate is waited out", "lifecycle/estimate.go", "case f.Code == retrypolicy.CodeUnknownModel:", "case true:", CapPassed},
		{"sends wait for a price to be confirmed", "admission/confirm.go", "return 1 + int(", "return 1000 + int(", CapPassed},
		{"a request that can never fit steps aside", "admission/limit.go", "return price != nil && l.Cents > 0 &&", "return false &&", Stuck},
		{"a hold stays with its caller", "admission/evidence.go", "scope, needed := l.Scope(level), row", "scope, needed := l.Scope(level).ofAnyCaller(), row", Delayed},
		{"an empty Redis adopts its jobs", "admission/gap.go", "WholeList: s.Unused", "", BooksDiffer},
		{"an old backup waits for a person", "admission/gap.go", "(g.OldBackup || s.May", "(s.May", CanceledAndPaid},
		{"a lost replacement waits for a person", "admission/gap.go", "|| s.MayBeReplaced ||", "||", PaidTwice},
	} {
		t.Run(m.name, func(t *testing.T) {
			overlay := testkit.Overlay(t, "../../"+m.file, m.sound, m.broken)
			out, _ := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-run", "TestSeeds$", ".").CombinedOutput()
			require.Regexp(t, "their findings: .*"+string(m.finding), string(out))
		})
	}
}
