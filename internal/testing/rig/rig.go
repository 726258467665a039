// Package rig starts real servers and processes on loopback, for the tests and the benchmarks.
package rig

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sumeq/sumeq/sumetest"
)

// claims keeps each port's UDP socket open. That tells other processes that the TCP port is taken,
// even while its server is down.
var claims sync.Map

// FreeAddr returns an unused loopback address. Its port is below those that the
// kernel gives to clients, so it is still free after a server's restart.
func FreeAddr() string {
	for {
		addr := fmt.Sprintf("127.0.0.1:%d", 10000+rand.N(22000))
		claim, err := net.ListenPacket("udp", addr)
		if err != nil {
			continue
		}
		claims.Store(addr, claim)
		if l, err := net.Listen("tcp", addr); err == nil && l.Close() == nil {
			return addr
		}
	}
}

// Until polls a condition, less often as time goes by, and reports whether it came true in time.
func Until(limit time.Duration, done func() bool) bool {
	for start := time.Now(); !done(); time.Sleep(min(10*time.Millisecond+time.Since(start)/8, 100*time.Millisecond)) {
		if time.Since(start) > limit {
			return false
		}
	}
	return true
}

// Build compiles the programs into dir.
func Build(dir string) error {
	out, err := exec.Command("go", "build", "-o", dir+"/", "github.com/sumeq/sumeq/cmd/...").CombinedOutput()
	if err != nil {
		return fmt.Errorf("go build: %w\n%s", err, out)
	}
	return nil
}

// A Process is a child whose output goes to a file.
type Process struct {
	Cmd     *exec.Cmd
	LogPath string
	exited  chan struct{}
}

// Command returns a program that sees env and none of the caller's own settings, least of all a real key.
func Command(env []string, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "SUME") || strings.HasPrefix(v, "REDIS_") || strings.HasPrefix(v, "OTEL_")
	}), env...)
	return cmd
}

// Start runs a program and logs its output in dir.
func Start(dir string, env []string, program string, args ...string) (*Process, error) {
	log, err := os.CreateTemp(dir, filepath.Base(program)+"-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p := &Process{Cmd: Command(env, program, args...), LogPath: log.Name(), exited: make(chan struct{})}
	p.Cmd.Stdout, p.Cmd.Stderr = log, log
	if err := p.Cmd.Start(); err != nil {
		return nil, err
	}
	go func() { _ = p.Cmd.Wait(); close(p.exited) }()
	return p, nil
}

// Signal sends a signal. A process that has exited ignores it.
func (p *Process) Signal(s syscall.Signal) { _ = p.Cmd.Process.Signal(s) }

// Exited is closed when the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Kill is kill -9, and waits for the end.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Log returns the output so far.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.LogPath)
	return string(text)
}

// A Worker is a process that serves HTTP.
type Worker struct {
	*Process
	URL string
}

// Env points a program at a Redis and a simulator.
func Env(redisURL, sumeURL string) []string {
	return []string{"REDIS_URL=" + redisURL, "SUME_API_BASE_URL=" + sumeURL, "SUME_API_KEY=" + sumetest.DefaultKey}
}

// StartWorker runs a program on env's SUMEQ_LISTEN or else a free one, and waits until it answers /healthz.
func StartWorker(dir string, env []string, program string, args ...string) (*Worker, error) {
	addr := FreeAddr()
	for _, setting := range env {
		if given, ok := strings.CutPrefix(setting, "SUMEQ_LISTEN="); ok {
			addr = given
		}
	}
	p, err := Start(dir, append([]string{"SUMEQ_LISTEN=" + addr}, env...), program, args...)
	if err != nil {
		return nil, err
	}
	w := &Worker{p, "http://" + addr}
	up := false
	Until(30*time.Second, func() bool {
		select {
		case <-p.exited:
			return true
		default:
			up = healthy(w.URL)
			return up
		}
	})
	if !up {
		p.Kill()
		return nil, errors.New("the worker did not start: " + p.Log())
	}
	return w, nil
}

func healthy(url string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, url+"/healthz", nil)
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
}
