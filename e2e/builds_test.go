//go:build long

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

func TestTheGoPackageWorksFromAnotherModule(t *testing.T) {
	s := newRealStack(t, sume{})
	dir := t.TempDir()
	root, err := filepath.Abs("..")
	require.NoError(t, err)
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/consumer")))
	for _, name := range []string{"go.mod", "go.sum"} { // the same versions, so that nothing is downloaded
		text, err := os.ReadFile(filepath.Join(root, name))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), text, 0o600))
	}
	run := func(args ...string) string {
		cmd := rig.Command([]string{"REDIS_URL=" + s.RedisURL, "WORKER=" + testkit.Program(t, "worker")}, "go", args...)
		cmd.Dir = dir
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, string(out))
		return string(out)
	}
	run("mod", "edit", "-module=example.com/shop", "-require=github.com/sumeq/sumeq@v0.0.0", "-replace=github.com/sumeq/sumeq="+root)
	require.Contains(t, run("test", "-count=1", "-v", "."), "--- PASS: TestHeroImage")
	require.Zero(t, s.Redis.DBSize(t.Context()).Val(), "it leaves the environment's Redis alone")
	imported := run("list", "-deps", "github.com/sumeq/sumeq")
	require.NotRegexp(t, `asynqmon|sumetest|miniredis|prometheus|excelize|gocloud`, imported)
	// go mod tidy also downloads whatever the tests of those packages import.
	ours := regexp.MustCompile(`github.com/sumeq/\S+`).FindAllString(imported, -1)
	require.NotRegexp(t, `asynqmon|miniredis|prometheus|excelize|gocloud|kong|zerolog`, run(append([]string{"list", "-deps", "-test", "github.com/sumeq/sumeq/sumetest"}, ours...)...))
}

func TestRetryDelayFuncGoverns(t *testing.T) {
	s := newRealStack(t, sume{})
	worker, err := rig.StartWorker(t.TempDir(), s.Env(), testkit.Mutant(t, "tasks/servers.go", "return again.Wait", "return max(again.Wait, time.Hour)"))
	require.NoError(t, err)
	defer worker.Kill()
	s.Sume.Inject(sumetest.Submit, fault{Status: 503, Code: "overloaded", RetryAfter: "0"})
	s.Enqueue("refused")
	require.Greater(t, time.Until(s.AwaitTask("refused", "retry").NextProcessAt), 59*time.Minute)
	s.Enqueue("later", func(r *sumeq.Request) { r.RunAt = time.Now().Add(3 * time.Second) })
	s.Await("later", sumeq.Completed)
	require.Equal(t, []string{"refused", "later"}, prompts(s.Sends()))
}
