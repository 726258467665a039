package retrypolicy

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/sumeclient"
)

func TestWaitProperties(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	hint := func() sumeclient.Number {
		return sumeclient.Number{OK: random.IntN(2) == 0, Value: []float64{0, random.Float64() * 3, random.Float64() * 2000, math.MaxFloat64}[random.IntN(4)]}
	}
	for range 20_000 {
		f := sumeclient.Refusal{Status: 503, Code: "overloaded", HeaderWait: hint(), BodyWait: hint()}
		attempt := 1 + random.IntN(1<<random.IntN(12))
		got := Wait(&f, attempt, rand.Float64(), 0).Seconds()

		asked := f.HeaderWait
		if !asked.OK {
			asked = f.BodyWait
		}
		if asked.OK {
			want := min(asked.Value, 600)
			require.True(t, got >= want-1e-12 && got < want+1e-6, "%+v gave %v", f, got)
		} else {
			most := min(math.Exp2(float64(attempt)), 60)
			require.True(t, got >= most/2 && got <= most, "attempt %d gave %v", attempt, got)
		}

		f.Status, f.Code = 429, "queue_full"
		if asked.OK && asked.Value > 30 {
			require.InDelta(t, got, Wait(&f, attempt, rand.Float64(), 0).Seconds(), 0)
		} else {
			require.Equal(t, 30*time.Second, Wait(&f, attempt, rand.Float64(), 0))
		}
	}
}

func TestBackoffIsJittered(t *testing.T) {
	seconds := map[time.Duration]bool{}
	for range 1000 {
		seconds[Backoff(5, rand.Float64()).Truncate(time.Second)] = true
	}
	require.Len(t, seconds, 16)
}

func TestEveryAnswerHasARowAndABoundedLabel(t *testing.T) {
	for status := range 1000 {
		d := Decide(&sumeclient.Refusal{Status: status, Code: "never_seen_before", Message: "rate_limited queue_full"})
		require.Equal(t, "other", d.Code)
		require.Equal(t, status == 408, d.Action == Retry, status)
	}
}

func TestWhichRefusalsSpendTheKey(t *testing.T) {
	dead := sumeclient.Details{Job: sumeclient.Job{ID: "job_1", Status: sumeclient.Failed}}
	for _, c := range []struct {
		f    sumeclient.Refusal
		want bool
	}{
		{sumeclient.Refusal{Status: 402, Code: "insufficient_funds"}, true},
		{sumeclient.Refusal{Status: 403, Code: "api_key_spend_limit_exceeded"}, true},
		{sumeclient.Refusal{Status: 422, Code: "provider_refused", Details: dead}, true},
		{sumeclient.Refusal{Status: 502, Code: "provider_submission_failed", Details: dead}, false},
		{sumeclient.Refusal{Status: 409, Code: "idempotency_conflict", Details: sumeclient.Details{JobID: "job_1"}}, false},
		{sumeclient.Refusal{Status: 401, Code: "unauthorized"}, false},
	} {
		require.Equal(t, c.want, Decide(&c.f).SpendsKey, c.f.Code)
	}
}
