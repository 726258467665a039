package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/sumetest"
)

const photos, photoBytes, plainUploadsAtOnce = 300, 2_000_000, 16

// benchUploads compares `enqueue --files` through a worker with a plain parallel upload straight to Sume.
func benchUploads() {
	folder := must(os.MkdirTemp(dir, "photos"))
	defer os.RemoveAll(folder)
	rows := []byte("id,prompt,image_urls\n")
	for n := range uint64(photos) {
		rows = fmt.Appendf(rows, "sku-%d,on a beach,%[1]d.jpg\n", n)
		check(os.WriteFile(filepath.Join(folder, fmt.Sprint(n, ".jpg")), must(io.ReadAll(rig.Photo(n, photoBytes))), 0o600))
	}
	sheet := filepath.Join(folder, "rows.csv")
	check(os.WriteFile(sheet, rows, 0o600))

	header("300 photos of 2 MB", "Writes a minute", "Link to Sume", "Plain", "sumeq", "Ratio of speeds", "Refusals: plain, sumeq")
	for _, c := range []struct{ writes, mbits int }{{120, 1000}, {1200, 100}, {1200, 1000}} {
		var took [2]time.Duration
		var refused [2]int
		for i, upload := range []func(*world) time.Duration{
			func(w *world) time.Duration { return timed(func() { uploadPlainly(w.sume.URL, folder) }) },
			func(w *world) time.Duration {
				w.startSumeq(1, "SUMEQ_API_TOKEN=api", "SUMEQ_ADMIN_TOKEN=admin")
				env := []string{"SUMEQ_URL=" + w.workers[0].URL, "SUMEQ_TOKEN=" + w.sumeqctl("caller", "add", "shop")}
				return timed(func() { runEnqueue(env, sheet, "--files", folder, "--run-at", "2100-01-01T00:00:00Z") })
			},
		} {
			w := newWorld(sumetest.Config{Writes: c.writes}, 0)
			w.limitUplink(c.mbits)
			if took[i] = upload(w); len(w.sume.Uploads()) != photos {
				panic("not every photo has arrived once")
			}
			refused[i] = len(w.sume.Calls(sumetest.UploadURL)) - photos
			w.close()
		}
		row(fmt.Sprint(c.writes), fmt.Sprint(c.mbits, " Mbit/s"), wait(took[0]), wait(took[1]),
			fmt.Sprintf("%.0f%%", 100*took[0].Seconds()/took[1].Seconds()), fmt.Sprint(refused[0], ", ", refused[1]))
	}
}

// uploadPlainly is what a script would do. It waits out each 429, and remembers nothing.
func uploadPlainly(sumeURL, folder string) {
	sume := sumeclient.New(sumeURL, func() string { return sumetest.DefaultKey })
	defer sume.Close()
	var all errgroup.Group
	all.SetLimit(plainUploadsAtOnce)
	for n := range photos {
		all.Go(func() error {
			content := must(os.ReadFile(filepath.Join(folder, fmt.Sprint(n, ".jpg"))))
			for {
				reply := sume.PlaceFor(ctx, "image/jpeg", photoBytes)
				if reply.Refusal == nil {
					return sume.Put(ctx, reply.Place, bytes.NewReader(content), photoBytes)
				} else if reply.Status != http.StatusTooManyRequests {
					return reply.Refusal
				}
				time.Sleep(time.Duration(reply.Refusal.HeaderWait.Value * float64(time.Second)))
			}
		})
	}
	check(all.Wait())
}

// limitUplink gives the simulator a new address, at which all bodies share a link of that many Mbit/s.
func (w *world) limitUplink(mbits int) {
	link := rate.NewLimiter(rate.Limit(mbits*1e6/8), 1<<20)
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		r.Body = limitedBody{r.Body, link}
		w.sume.ServeHTTP(reply, r)
	}))
	w.sume.URL, w.closers = server.URL, append(w.closers, server.Close)
}

type limitedBody struct {
	io.ReadCloser
	link *rate.Limiter
}

func (b limitedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p[:min(len(p), b.link.Burst())])
	if waitErr := b.link.WaitN(ctx, n); waitErr != nil {
		return n, errors.Join(err, waitErr)
	}
	return n, err
}
