//go:build long

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/testkit"
)

// An nginx runs deploy/nginx.conf. Only its address and directory are changed, and a list stands in for Docker's DNS.
type nginx struct {
	*rig.Process
	t         *testing.T
	dir, addr string
}

// behindNginx runs an nginx in front of the stack's worker, and points the stack at it.
func behindNginx(s *testkit.Stack) *nginx {
	n := &nginx{t: s.T, dir: s.T.TempDir(), addr: rig.FreeAddr()}
	var err error
	n.Process, err = rig.Start(n.dir, nil, "nginx", "-e", "stderr", "-c", n.configure(s.URL), "-g", "daemon off;")
	require.NoError(s.T, err)
	s.T.Cleanup(func() {
		n.Signal(syscall.SIGTERM) // a kill would orphan its worker process
		<-n.Exited()
	})
	s.URL = "http://" + n.addr
	answers := rig.Until(testkit.Patience, func() bool { return statusOf("GET", s.URL+"/healthz", "") == 200 })
	require.True(s.T, answers, n.Log())
	return n
}

func (n *nginx) configure(workerURLs ...string) (path string) {
	list := ""
	for _, url := range workerURLs {
		list += "server " + strings.TrimPrefix(url, "http://") + " max_fails=0; "
	}
	local := strings.NewReplacer("listen 8080", "listen "+n.addr, "/tmp/", n.dir+"/",
		"worker:8080", "listed", "http {", "http { upstream listed { "+list+"}")
	path = filepath.Join(n.dir, "nginx.conf")
	require.NoError(n.t, os.WriteFile(path, []byte(local.Replace(repoFile(n.t, "deploy/nginx.conf"))), 0o600))
	return path
}

// sendTo changes the list while nginx runs.
func (n *nginx) sendTo(workerURLs ...string) {
	n.configure(workerURLs...)
	n.Signal(syscall.SIGHUP)
}

// The test plays the balancer's health check: a worker is on nginx's list while its /readyz passes.
func TestARollingRestartBehindNginxFailsNoCall(t *testing.T) {
	testkit.NeedProgram(t, "nginx")
	s := newRealStack(t, sume{Writes: 1_000_000})
	spawn := func() *rig.Worker {
		w := s.SpawnProgram(testkit.RealTimeProgram(t, "worker"), "SUMEQ_DRAIN=25s")
		s.Until("it is ready", func() bool { return statusOf("GET", w.URL+"/readyz", "") == 200 })
		return w
	}
	older, newer := spawn(), spawn()
	proxy := behindNginx(s)
	proxy.sendTo(older.URL, newer.URL)

	var enqueued atomic.Int64
	var done atomic.Bool
	var clients sync.WaitGroup
	stopClients := func() { done.Store(true); clients.Wait() }
	defer stopClients()
	for range 8 {
		clients.Go(func() {
			for url := "http://" + proxy.addr + "/v1/requests"; !done.Load(); {
				id := fmt.Sprint("r", enqueued.Add(1))
				assert.Equal(t, 201, statusOf("POST", url, body(id)), id)
				assert.Equal(t, 200, statusOf("GET", url+"/"+id+"?wait=1s", ""), id)
			}
		})
	}
	warnings := 0
	for range 3 {
		next := spawn()
		proxy.sendTo(older.URL, newer.URL, next.URL)
		before := enqueued.Load()
		s.Until("calls flow", func() bool { return enqueued.Load() > before+24 })
		older.Signal(syscall.SIGTERM)
		var health int
		s.Until("it is not ready", func() bool {
			health = statusOf("GET", older.URL+"/readyz", "")
			return health != 200
		})
		if health == 503 {
			warnings++
		}
		proxy.sendTo(newer.URL, next.URL)
		require.Zero(t, awaitExit(s, older), older.Log())
		older, newer = newer, next
	}
	stopClients()
	require.NotZero(t, warnings, "the workers left without warning")
	s.AwaitCount(sumeq.Completed, enqueued.Load())
	s.RequireCharges(int(enqueued.Load()))
	t.Logf("%d calls", 2*enqueued.Load())
}
