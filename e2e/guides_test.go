//go:build long

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

// onPracticeSetup runs commands after those that start the practice setup, all on free ports.
// Files maps names to their text.
func onPracticeSetup(t *testing.T, files map[string]string, commands ...string) string {
	t.Helper()
	t.Parallel()
	for _, program := range []string{"redis-server", "curl", "python3", "openssl"} {
		testkit.NeedProgram(t, program)
	}
	var ports []string
	for _, port := range []string{"6399", "8080", "8081", "8082", "8090", "9000"} {
		ports = append(ports, port, strings.TrimPrefix(rig.FreeAddr(), "127.0.0.1:"))
	}
	local, dir := strings.NewReplacer(ports...), t.TempDir()
	for name, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(local.Replace(text)), 0o600))
	}
	root, err := filepath.Abs("..")
	require.NoError(t, err)
	script := slices.Concat([]string{`trap 'kill -9 $(jobs -p) 2> /dev/null || true; wait' EXIT`}, blocks(t, "testing", "sh")[:1], []string{`test -z "${REDIS_URL:-}"`}, commands)
	return runScript(t, dir, []string{"SUMEQ_GO=" + root}, local.Replace(strings.Join(script, "\n")))
}

func TestTheTestingGuideRunsAsWritten(t *testing.T) {
	out := onPracticeSetup(t, nil, blocks(t, "testing", "sh")[1:]...)
	require.Regexp(t, `(?s)"state":"failed".*"state":"completed".*"attempts":3.*"charged_jobs":1,`, out)
}

func TestTheServiceGuideRunsAsWritten(t *testing.T) {
	files := map[string]string{"shop.py": blocks(t, "service", "python")[0], "main.go": blocks(t, "service", "go")[0]}
	out := onPracticeSetup(t, files, append(blocks(t, "service", "sh"), "cat go.sum")...)
	require.Regexp(t, `(?s)hero-python completed \['http://.*hero-go completed\nhttp://`, out)
	require.NotRegexp(t, `(asynqmon|prometheus|miniredis|excelize|gocloud|zerolog|huma)\S* \S+[^d] h1:`, out, "go mod tidy downloads only what a producer uses")
}

func TestTheAlertGuideRunsAsWritten(t *testing.T) {
	out := onPracticeSetup(t, nil, append(blocks(t, "alert", "sh"), `grep -c '"alert":true.*insufficient_funds' worker.log`)...)
	require.Regexp(t, `(?s)HOLD +funds.*"poster-2".{0,60}"completed".*redrive: 1 done.*"poster-1".{0,60}"completed".*\n1\n`, out)
}

func TestTheDeployGuideRunsAsWritten(t *testing.T) {
	out := onPracticeSetup(t, nil, blocks(t, "deploy", "sh")...)
	require.Regexp(t, `(?s)ok +key .*"replicas":\[.*\nreplica `, out)
}

func TestTheBudgetGuideRunsAsWritten(t *testing.T) {
	out := onPracticeSetup(t, nil, append(blocks(t, "budget", "sh"), "cat statement.csv", "env $(cat worker.env) sumeqctl reconcile")...)
	require.Regexp(t, `(?s)\$299.96 is left.*on-call +api +cap .*catalogue,1,4,0.04\n[\d-]+,storefront,1,4,0.04\n.*2 record\(s\) compared: 0 difference`, out)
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
	s.Spawn("SUMEQ_API_TOKEN=api", "SUMEQ_ADMIN_TOKEN=admin")
	team := []string{"SUMEQ_URL=" + s.URL, "SUMEQ_TOKEN=" + addCaller(s, "shop")}
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("../docs/guides")))
	commands := blocks(t, "batch", "sh")

	out := runScript(t, dir, team, commands[:2]...)
	require.Regexp(t, `gpt-image-2 +3000 +\$120.00\n`, out)
	require.Len(t, s.Sume.Calls(sumetest.Estimate), 1)
	s.RequireCharges(5)

	enqueueN(s, "other", others, inBatch("banners"), byCaller("ads"))
	withPhotos := len(commands) - 2
	out = runScript(t, dir, team, commands[2:withPhotos]...)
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

	for n := range uint64(300) { // the simulator paints only a few different pictures
		require.NoError(t, os.WriteFile(filepath.Join(dir, "spring", fmt.Sprintf("%05d.png", n+1)), photo(n, 20_000), 0o600))
	}
	out = runScript(t, dir, team, commands[withPhotos:]...)
	require.Regexp(t, `(?s)gpt-image-2 +300 +\$12.00\n.*5 file\(s\) uploaded.*295 file\(s\) uploaded.*reroll: 20 done.*0 new, 40 already known`, out)
	require.Regexp(t, `320 file\(s\) fetched(?s:.*)beach +320 +1280 `, out)
	require.Len(t, s.Sume.Uploads(), 300)
	s.RequireCharges(2*rows + others + 320)
	requireCharged(s, spendOf(s).TotalUSDCents)
	requireSameFile(s, s.Entry("00020-beach@2").Artifacts[0], filepath.Join(dir, "beach", "00020-beach@2.png"))
}
