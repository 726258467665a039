package sumeq_test

import (
	"bufio"
	"cmp"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

var redisAddr, redisURL string

// TestMain gives the examples a Redis, a worker and a simulated Sume. It runs the worker as a process,
// because whatever these tests import, `go mod tidy` downloads for every user of this package.
func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "sumeq-examples")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)
	program := filepath.Join(dir, "worker")
	// Go caches what `go run` links, and not what `go build` does.
	if out, err := exec.Command("go", "run", "-exec", "cp", "./cmd/worker", program).CombinedOutput(); err != nil {
		log.Panicf("%v\n%s", err, out)
	}
	demo := exec.Command(program, "--demo", "--listen", "127.0.0.1:0")
	demo.Env = []string{} // none of the caller's settings
	out, err := demo.StdoutPipe()
	if err = cmp.Or(err, demo.Start()); err != nil {
		log.Panic(err)
	}
	defer demo.Process.Kill() //nolint:errcheck // it may have ended
	for lines := bufio.NewScanner(out); redisURL == "" && lines.Scan(); {
		_, redisURL, _ = strings.Cut(lines.Text(), "REDIS_URL=")
	}
	defer out.Close() // not before: the worker would die at its next line of output
	redisAddr = strings.TrimPrefix(redisURL, "redis://")
	m.Run()
}
