package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/base/when"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/sumetest"
)

const workerDistance = 30 * time.Millisecond

// benchToken measures a team that has only a token, beside the same work straight to Redis.
func benchToken() {
	header("With a token, and the worker 30 ms away", "Case", "With a token", "Straight to Redis")
	token, direct := enqueueTwice(true), enqueueTwice(false)
	row("A file of 100,000 new rows", token[0], direct[0])
	row("The same file again", token[1], direct[1])
	waitForMany()
}

// teamAtDistance starts a worker, and returns a team's token and a slow way to that worker.
func (w *world) teamAtDistance() (token string, link *rig.Link) {
	w.startSumeq(1, "SUMEQ_API_TOKEN=api", "SUMEQ_ADMIN_TOKEN=admin")
	link = must(rig.StartLink(strings.TrimPrefix(w.workers[0].URL, "http://")))
	link.Delay.Store(int64(workerDistance))
	w.closers = append(w.closers, link.Close)
	return w.sumeqctl("caller", "add", "shop"), link
}

func tokenEnv(token string, link *rig.Link) []string {
	return []string{"SUMEQ_URL=http://" + link.Addr, "SUMEQ_TOKEN=" + token}
}

func writeRows(n int) (path string) {
	rows := []byte("id,prompt\n")
	for i := range n {
		rows = fmt.Appendf(rows, "sku-%d,\"%d: %s\"\n", i, i, samplePrompt)
	}
	path = filepath.Join(dir, "token.csv")
	check(os.WriteFile(path, rows, 0o600))
	return path
}

func runEnqueue(env []string, path string, more ...string) {
	args := append([]string{"--file", path, "--kind", "image", "--model", "gpt-image-2", "--batch", "bench", "--caller", "shop"}, more...)
	if out, err := rig.Command(env, filepath.Join(dir, "enqueue"), args...).CombinedOutput(); err != nil {
		panic(string(out))
	}
}

func enqueueTwice(withToken bool) (rates [2]string) {
	const n = 100_000
	w := newWorld(sumetest.Config{JobTime: time.Minute}, 0)
	defer w.close()
	env, path := tokenEnv(w.teamAtDistance()), writeRows(n)
	if !withToken {
		env = w.env()
	}
	for i := range rates {
		rates[i] = fmt.Sprintf("%.0f rows/s", n/timed(func() { runEnqueue(env, path) }).Seconds())
	}
	return rates
}

func waitForMany() {
	const n = 3000
	w := newWorld(sumetest.Config{Running: 200, Writes: 1_000_000, JobTime: time.Second}, 0)
	defer w.close()
	token, link := w.teamAtDistance()
	report := func(name string, wait func()) {
		dials := link.Dials.Load()
		wait()
		returned := time.Now()
		var last time.Time
		for e, err := range ops.New(w.redis.Client, validate.Rules{}).Store.List(ctx, store.Filter{}) {
			last = when.Later(last, must(e, err).EndedAt)
		}
		row(name, fmt.Sprintf("%d connection(s); it returns %s after the last job ends", link.Dials.Load()-dials, ms(returned.Sub(last))), "")
	}
	report("`enqueue --wait` for 3,000 requests", func() { runEnqueue(tokenEnv(token, link), writeRows(n), "--wait") })
	report("3,000 goroutines in the Go client's `Wait`", func() {
		client, requests := must(sumeq.Dial("http://"+link.Addr, token)), samples("go-", n, sumeq.Default)
		defer client.Close()
		must(client.EnqueueMany(ctx, requests))
		var waiters sync.WaitGroup
		for _, r := range requests {
			waiters.Go(func() { must(client.Wait(ctx, r.ID)) })
		}
		waiters.Wait()
	})
}
