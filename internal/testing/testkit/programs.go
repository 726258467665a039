package testkit

import (
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/sumeq/sumeq/internal/base/redisconn"
	"github.com/sumeq/sumeq/internal/testing/rig"
)

// HaveProgram reports whether a program is on PATH.
func HaveProgram(name string) bool {
	_, err := exec.LookPath(name)
	return err == nil
}

// NeedProgram skips a test whose program is missing. With SUMEQ_TEST_NO_SKIP set, as in CI, it fails.
func NeedProgram(t *testing.T, name string) {
	t.Helper()
	if !HaveProgram(name) {
		require.Empty(t, os.Getenv("SUMEQ_TEST_NO_SKIP"), "this test needs %s on PATH", name)
		t.Skipf("this test needs %s on PATH", name)
	}
}

// Main is the TestMain of a package that uses the kit. It fails the run if a goroutine has leaked.
func Main(m *testing.M) {
	// The tests mostly wait, so more of them than there are cores can run at once.
	_ = flag.Set("test.parallel", "20")
	debug.SetGCPercent(400) // the tests are short of CPU, not of memory
	// This process runs most of the workers. With few threads, its own children would starve it.
	runtime.GOMAXPROCS(max(6, runtime.GOMAXPROCS(0)))
	flag.Parse()
	redisconn.Quiet()
	code := m.Run()
	for rdb := range abandoned.Range {
		_ = rdb.(io.Closer).Close()
	}
	hasty.remove()
	released.remove()
	if err := goleak.Find(); code == 0 && err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// Env points a program at this stack.
func (s *Stack) Env(more ...string) []string { return append(rig.Env(s.RedisURL, s.Sume.URL), more...) }

// Spawn runs a worker as a process until the test ends.
func (s *Stack) Spawn(env ...string) *rig.Worker {
	s.T.Helper()
	return s.SpawnProgram(Program(s.T, "worker"), env...)
}

// SpawnProgram is Spawn for another build of the worker.
func (s *Stack) SpawnProgram(program string, env ...string) *rig.Worker {
	s.T.Helper()
	w, err := rig.StartWorker(s.T.TempDir(), s.Env(env...), program)
	require.NoError(s.T, err)
	s.T.Cleanup(w.Kill)
	s.URL = w.URL
	return w
}

// An Exit is what a program printed, and its exit code.
type Exit struct {
	Out, Err string
	Code     int
}

// Run runs a program against this stack, as a user would.
func (s *Stack) Run(program string, args ...string) Exit {
	s.T.Helper()
	return s.RunWith("", nil, program, args...)
}

// RunWith is Run with standard input and more environment.
func (s *Stack) RunWith(stdin string, env []string, program string, args ...string) Exit {
	s.T.Helper()
	cmd := rig.Command(s.Env(env...), Program(s.T, program), args...)
	var out, errOut strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &errOut
	require.NoError(s.T, cmd.Start())
	hung := time.AfterFunc(3*time.Minute, func() { _ = cmd.Process.Kill() })
	_ = cmd.Wait() // the exit code is the result
	require.True(s.T, hung.Stop(), "%s did not exit: %s", program, &errOut)
	return Exit{out.String(), errOut.String(), cmd.ProcessState.ExitCode()}
}

// OK checks that the program succeeded, and returns its output.
func (e Exit) OK(t *testing.T) string {
	t.Helper()
	require.Zero(t, e.Code, e.Err)
	return e.Out
}
