package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

// sumOfMetrics scrapes workers, and adds up each series.
func sumOfMetrics(t *testing.T, workers ...string) map[string]float64 {
	sums := map[string]float64{}
	for _, url := range workers {
		for line := range strings.Lines((&testkit.Stack{T: t, URL: url}).HTTP("GET", "/metrics", "").Body) {
			if series, text, _ := strings.Cut(line, " "); strings.HasPrefix(series, "sumeq_") {
				value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
				require.NoError(t, err)
				sums[series] += value
			}
		}
	}
	return sums
}

func asUrgent(r *sumeq.Request) { r.Priority = sumeq.High }

func TestTheHistogramsCountEachRequestOnceInAFleet(t *testing.T) {
	s := newStack(t, sume{Plan: func(_, prompt string) sumetest.Plan {
		return sumetest.Plan{Cents: 4, Fail: prompt == "fails"}
	}})
	testkit.Do(s, ops.AddCaller, ops.CallerInput{ByName: ops.ByName{Name: "shop"}})
	// This one was enqueued two hours ago, and has been due for one.
	s.Enqueue("old", byCaller("made-up"))
	s.Edit("old", func(e *store.Entry) { e.CreatedAt, e.RunAt = e.Now.Add(-2*time.Hour), e.Now.Add(-time.Hour) })
	s.Start()
	first := s.URL
	s.Start()
	s.Enqueue("fails")
	s.Await("fails", sumeq.Failed)
	s.Redrive("fails")
	s.AwaitThat("fails", "ended again", func(e *store.Entry) bool { return e.Endings == 2 })
	s.HTTP("POST", "/v1/requests", requestJSON("canceled", `,"priority":"low","run_at":"2100-01-01T00:00:00Z"`))
	for range 2 {
		require.Equal(t, 200, s.HTTP("POST", "/v1/requests/canceled/cancel", "").Status)
	}
	enqueueN(s, "picture", 20, byCaller("shop"), asUrgent)
	s.AwaitCount(sumeq.Completed, 21)

	const (
		shop, other     = `{caller="shop",priority="high"}`, `{caller="(other)",priority="default"}`
		fails, canceled = `{caller="default",priority="default"}`, `{caller="default",priority="low"}`
		duration, wait  = "sumeq_request_duration_seconds", "sumeq_queue_wait_seconds"
	)
	var got map[string]float64
	s.Until("the last ending is counted", func() bool {
		got = sumOfMetrics(t, first, s.URL)
		return got[wait+"_count"+shop] >= 20 && got[wait+"_count"+other] >= 1 && got[wait+"_count"+fails] >= 1
	})
	got = sumOfMetrics(t, first, s.URL) // a scrape reads its metrics one after another
	for labels, want := range map[string][2]float64{shop: {20, 20}, other: {1, 1}, fails: {1, 1}, canceled: {1, 0}} {
		require.Equal(t, want, [2]float64{got[duration+"_count"+labels], got[wait+"_count"+labels]}, labels)
	}
	old := s.Entry("old")
	require.InDelta(t, old.EndedAt.Sub(old.CreatedAt).Seconds(), got[duration+"_sum"+other], 0.01)
	require.GreaterOrEqual(t, got[wait+"_sum"+other], time.Hour.Seconds())
	require.LessOrEqual(t, got[wait+"_sum"+other], old.EndedAt.Sub(old.RunAt).Seconds()+0.01)
	require.Contains(t, got, duration+`_bucket{caller="shop",priority="high",le="20"}`)
	require.EqualValues(t, 1, got[`sumeq_requests_ended_total{caller="default",priority="default",state="failed"}`])
	require.NotContains(t, fmt.Sprint(got), "made-up")
}
