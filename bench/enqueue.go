package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/hibiken/asynq"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/base/redisconn"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/sumetest"
)

// A wayIn enqueues requests. It returns the time taken, and the peak memory of its own process if it has one.
type wayIn struct {
	name string
	// most bounds the ways that take a round trip a request.
	most int
	run  func(*world, []sumeq.Request) (time.Duration, float64)
}

func inProcess(f func(*world, []sumeq.Request)) func(*world, []sumeq.Request) (time.Duration, float64) {
	return func(w *world, requests []sumeq.Request) (time.Duration, float64) {
		return timed(func() { f(w, requests) }), 0
	}
}

func waysIn() []wayIn {
	const few, all = 10_000, 100_000
	return []wayIn{
		{"Loop of asynq's Enqueue", few, inProcess(func(w *world, requests []sumeq.Request) {
			client := asynq.NewClientFromRedisClient(must(redisconn.Open(w.redisURL)))
			for _, r := range requests {
				check(plainEnqueue(client, r))
			}
		})},
		{"Go, Enqueue", few, inProcess(func(w *world, requests []sumeq.Request) {
			for _, r := range requests {
				must(w.client.Enqueue(ctx, r))
			}
		})},
		{"HTTP, one at a time", few, inProcess(func(w *world, requests []sumeq.Request) {
			for _, r := range requests {
				post(w.workers[0].URL+"/v1/requests", r)
			}
		})},
		{"Go, EnqueueMany", all, inProcess(func(w *world, requests []sumeq.Request) { must(w.client.EnqueueMany(ctx, requests)) })},
		{"HTTP, bulk", all, inProcess(func(w *world, requests []sumeq.Request) {
			for page := range slices.Chunk(requests, 1000) {
				post(w.workers[0].URL+"/v1/requests/bulk", page)
			}
		})},
		{"enqueue --file, CSV", all, fromFile("id,kind,model,prompt,aspect_ratio,priority,batch\n", func(r sumeq.Request) string {
			return fmt.Sprintf("%s,image,gpt-image-2,\"%[1]s: %s\",4:5,low,bench", r.ID, samplePrompt)
		})},
		{"enqueue --file, JSON Lines", all, fromFile("", func(r sumeq.Request) string { return string(must(json.Marshal(r))) })},
	}
}

func fromFile(heading string, line func(sumeq.Request) string) func(*world, []sumeq.Request) (time.Duration, float64) {
	return func(w *world, requests []sumeq.Request) (time.Duration, float64) {
		text := bytes.NewBufferString(heading)
		for _, r := range requests {
			text.WriteString(line(r) + "\n")
		}
		path := filepath.Join(dir, "requests")
		check(os.WriteFile(path, text.Bytes(), 0o600))
		return w.command("enqueue", "--file", path)
	}
}

// command runs one of the programs, and returns its time and peak memory.
func (w *world) command(program string, args ...string) (took time.Duration, peakMB float64) {
	began := time.Now()
	p := must(rig.Start(dir, w.env(), filepath.Join(dir, program), args...))
	defer os.Remove(p.LogPath)
	for {
		select {
		case <-p.Exited():
			if !p.Cmd.ProcessState.Success() {
				panic(p.Log())
			}
			return time.Since(began), peakMB
		case <-time.After(20 * time.Millisecond):
			peakMB = max(peakMB, residentMB(p.Cmd.Process.Pid))
		}
	}
}

func benchEnqueue() {
	for _, distance := range []time.Duration{0, time.Millisecond} {
		header("Enqueue, Redis "+where(distance), "Way in", "100", "10,000", "100,000", "A second", "Against the loop", "Peak memory")
		loopRate := 0.0
		for _, way := range waysIn() {
			if loopRate > 0 && !regexp.MustCompile(*only).MatchString(way.name) {
				continue
			}
			cells, rate, memory := []string{way.name}, 0.0, ""
			for _, n := range []int{100, 10_000, 100_000} {
				if n > way.most {
					cells = append(cells, "")
					continue
				}
				took, peak := enqueueOnce(way, n, distance)
				cells, rate = append(cells, fmt.Sprintf("%.3g s", took.Seconds())), float64(n)/took.Seconds()
				if peak > 0 {
					memory = fmt.Sprintf("%.0f MB", peak)
				}
			}
			if loopRate == 0 {
				loopRate = rate
			}
			row(append(cells, fmt.Sprintf("%.0f", rate), fmt.Sprintf("%.1f×", rate/loopRate), memory)...)
		}
	}
}

func enqueueOnce(way wayIn, n int, distance time.Duration) (time.Duration, float64) {
	w := newWorld(sumetest.Config{}, distance)
	defer w.close()
	check(asynq.NewInspectorFromRedisClient(w.redis.Client).PauseQueue(queue.Submit(sumeq.Low)))
	w.startSumeq(1)
	took, peak := way.run(w, samples("sku-", n, sumeq.Low))
	if stored := w.counts().States[sumeq.Queued] + int64(w.queueInfo("low").Pending); stored != int64(n) {
		panic(fmt.Sprintf("%s stored %d of %d", way.name, stored, n))
	}
	return took, peak
}

func where(distance time.Duration) string {
	if distance == 0 {
		return "on loopback"
	}
	return fmt.Sprintf("%d ms away", distance.Milliseconds())
}
