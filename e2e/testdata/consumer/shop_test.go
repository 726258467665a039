// Package shop stands for a user's own module.
package shop

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/sumetest"
)

func TestHeroImage(t *testing.T) {
	sume := sumetest.Start(sumetest.Config{})
	defer sume.Close()
	sume.Inject(sumetest.Submit, sumetest.Fault{Accept: true, Drop: true})

	worker := exec.Command(os.Getenv("WORKER"), "--listen", "127.0.0.1:0")
	worker.Env = append(os.Environ(), "SUME_API_BASE_URL="+sume.URL, "SUME_API_KEY="+sumetest.DefaultKey)
	if err := worker.Start(); err != nil {
		t.Fatal(err)
	}
	defer worker.Process.Kill()

	client, err := sumeq.Open(os.Getenv("REDIS_URL"))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	hero := sumeq.Request{ID: "hero", Kind: "image", Input: json.RawMessage(`{"model":"m","prompt":"a red kite"}`)}
	if _, err := client.Enqueue(ctx, hero); err != nil {
		t.Fatal(err)
	}
	rec, err := client.Wait(ctx, "hero")
	if err != nil || rec.State != sumeq.Completed || rec.Artifacts[0].URL == "" {
		t.Fatalf("got %+v, %v", rec, err)
	}
	if jobs, cents := sume.Charged(); jobs != 1 || cents != *rec.CostUSDCents {
		t.Fatalf("charged %d cents for %d jobs", cents, jobs)
	}
	hero.Kind = "video"
	if _, err := client.Enqueue(ctx, hero); !errors.Is(err, sumeq.ErrConflict) {
		t.Fatalf("got %v, want a conflict", err)
	}
}
