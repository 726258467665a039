package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/rig"
	"github.com/sumeq/sumeq/internal/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

// blocks returns a guide's code blocks in one language.
func blocks(t *testing.T, guide, language string) (all []string) {
	t.Helper()
	text, err := os.ReadFile("../docs/guides/" + guide + ".md")
	require.NoError(t, err)
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		all = append(all, block[1])
	}
	require.NotEmpty(t, all)
	return all
}

// runScript runs commands in a folder, with the programs on PATH, and returns what they print. Each must succeed.
func runScript(t *testing.T, dir string, env []string, commands ...string) string {
	t.Helper()
	path := "PATH=" + filepath.Dir(testkit.Program(t, "sumeqctl")) + ":" + os.Getenv("PATH")
	cmd := rig.Command(append(env, path), "bash", "-euo", "pipefail", "-c", strings.Join(commands, "\n"))
	cmd.Dir, cmd.WaitDelay = dir, time.Second
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, string(out))
	return string(out)
}

func TestTheBudgetGuideRunsAsWritten(t *testing.T) {
	s := newMoneyStack(t, sume{})
	s.Start()
	out := runScript(t, t.TempDir(), s.Env(), blocks(t, "budget", "sh")...)
	require.Regexp(t, `catalogue +1 +4 .*\n.*storefront +1 +4 (?s).*2 record\(s\) compared: 0 difference`, out)
}

// It runs alone, since it keeps both cores busy.
func TestTheBatchGuideTakesAWorkbookToItsFilesBesideAnotherTeamsBatch(t *testing.T) {
	const rows, others = 3000, 500
	lacksColour := regexp.MustCompile(`^Studio photo of a [A-Z]`)
	s := testkit.NewReal(t, sume{Running: 100, Writes: 1_000_000, VideoModels: []string{"seedance-2"}, Posters: true, Plan: func(kind, prompt string) sumetest.Plan {
		plan := sumetest.Plan{Cents: map[string]int64{"image": 4, "video": 40}[kind]}
		if lacksColour.MatchString(prompt) || strings.HasPrefix(prompt, "other") { // so that both batches are under way at the pause
			plan.Time = 500 * time.Millisecond
		}
		return plan
	}})
	s.Spawn()
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("../docs/guides")))
	commands := blocks(t, "batch", "sh")

	out := runScript(t, dir, s.Env(), commands[:2]...)
	require.Regexp(t, `gpt-image-2 +3000 +\$120.00\n(?s).*The balance is`, out)
	require.Len(t, s.Sume.Calls(sumetest.Estimate), 1)
	s.RequireCharges(5)

	enqueueN(s, "other", others, inBatch("banners"), byCaller("ads"))
	out = runScript(t, dir, s.Env(), commands[2:]...)
	require.Contains(t, out, "2995 new, 5 already known")
	var replaced, left int
	_, err := fmt.Sscanf(regexp.MustCompile(`\d+ replaced.*`).FindString(out), "%d replaced, %d left as bought", &replaced, &left)
	require.NoError(t, err, out)
	require.Equal(t, rows, replaced+left)
	require.Greater(t, replaced, rows/2)
	require.Regexp(t, `spring +3000 +12000 .*\nspring-videos +3000 +120000 `, out)

	s.AwaitCount(sumeq.Completed, 2*rows+others)
	s.RequireCharges(2*rows + others)
	requireCharged(s, spendOf(s).TotalUSDCents)
	uncorrected := 0
	for _, job := range s.Sume.Ledger() {
		if lacksColour.MatchString(job.Prompt) {
			uncorrected++
		}
	}
	require.Equal(t, left, uncorrected)

	files, err := os.ReadDir(filepath.Join(dir, "spring"))
	require.NoError(t, err)
	require.Len(t, files, 2*rows)
	require.FileExists(t, filepath.Join(dir, "spring", "03000-video.mp4"))
	requireSameFile(s, s.Entry("00042").Artifacts[0], filepath.Join(dir, "spring", "00042.png"))
	input, err := s.Client.Input(t.Context(), "00042-video")
	require.NoError(t, err)
	require.Contains(t, string(input), s.Entry("00042").Artifacts[0].URL)
}
