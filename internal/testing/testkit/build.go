package testkit

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// A build is all the programs of this tree in one folder. It is made when a test first needs it.
type build struct {
	flags []string
	once  sync.Once
	dir   string
	err   error
}

var (
	hasty    = build{flags: []string{fmt.Sprint("-ldflags=-X github.com/sumeq/sumeq/internal/base/timing.linked=", Haste)}}
	released build
)

// Program returns the path of one of the programs, built with Haste. The others are in the same folder.
func Program(t *testing.T, name string) string {
	t.Helper()
	return hasty.path(t, name)
}

// RealTimeProgram is Program as users get it, with no haste.
func RealTimeProgram(t *testing.T, name string) string {
	t.Helper()
	return released.path(t, name)
}

func (b *build) path(t *testing.T, name string) string {
	t.Helper()
	b.once.Do(func() {
		b.dir, b.err = os.MkdirTemp("", "sumeq-bin")
		for _, program := range []string{"worker", "enqueue", "sumeqctl", "sumesim"} {
			if b.err == nil {
				b.err = compile(program, b.dir, b.flags...)
			}
		}
	})
	require.NoError(t, b.err)
	return filepath.Join(b.dir, name)
}

func (b *build) remove() { _ = os.RemoveAll(b.dir) }

// compile puts a program in dir. It has `go run` copy it, since Go caches what that links and not what `go build` does.
func compile(program, dir string, flags ...string) error {
	target := []string{"github.com/sumeq/sumeq/cmd/" + program, filepath.Join(dir, program)}
	args := slices.Concat([]string{"run", "-exec", "cp"}, flags, target)
	if out, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", program, err, out)
	}
	return nil
}

// Mutant builds a real-time worker in which one piece of a file below internal/ is replaced. The test must run in e2e/.
func Mutant(t *testing.T, file, old, replacement string) (program string) {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, compile("worker", dir, "-overlay", Overlay(t, "../internal/"+file, old, replacement)))
	return filepath.Join(dir, "worker")
}

// Overlay returns a file for the go command's -overlay flag, which replaces one piece of a source file.
func Overlay(t *testing.T, file, old, replacement string) (path string) {
	t.Helper()
	source, err := filepath.Abs(file)
	require.NoError(t, err)
	text, err := os.ReadFile(source)
	require.NoError(t, err)
	require.Equal(t, 1, strings.Count(string(text), old))
	dir := t.TempDir()
	changed, overlay := filepath.Join(dir, "changed.go"), filepath.Join(dir, "overlay.json")
	replace, _ := json.Marshal(struct{ Replace map[string]string }{map[string]string{source: changed}})
	require.NoError(t, os.WriteFile(changed, []byte(strings.Replace(string(text), old, replacement, 1)), 0o600))
	require.NoError(t, os.WriteFile(overlay, replace, 0o600))
	return overlay
}
