package reconcile

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/lifecycle/loss"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/internal/testing/storetest"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
	"github.com/sumeq/sumeq/sumetest"
)

func startSume(t *testing.T) (*sumetest.Server, *sumeclient.Client) {
	server := sumetest.Start(sumetest.Config{JobTime: time.Hour})
	client := sumeclient.New(server.URL, func() string { return sumetest.DefaultKey })
	t.Cleanup(func() { client.Close(); server.Close() })
	return server, client
}

func listed(id, key string, cents int64) *loss.Job {
	return &loss.Job{ID: id, Key: key, Created: time.Now(), Cost: &cents, Price: &cents}
}

func TestLostJobsAreFoundAndAdoptedOnce(t *testing.T) {
	s, ctx, since := storetest.New(t), t.Context(), time.Now().Add(-time.Minute)
	s.Add("known", "", request.Completed)
	s.Add("unsent", "", request.Queued)
	lostKey := validate.NthKey("lost", 1)
	losses, err := Recent(ctx, Data{s.Store, s.Ledger}, []*loss.Job{
		listed("job-known", s.Entry("known").IdempotencyKey, 4),
		listed("job-unsent", s.Entry("unsent").IdempotencyKey, 4),
		listed("job-lost", lostKey, 30), listed("job-theirs", "theirs", 500),
	}, since)
	require.NoError(t, err)
	require.Len(t, losses.Unbound, 1)
	require.Len(t, losses.Unrecorded, 1)

	for range 2 {
		require.NoError(t, Adopt(ctx, Data{s.Store, s.Ledger}, losses))
		require.Equal(t, "job-unsent", s.Entry("unsent").JobID)
		standings, err := s.Ledger.Standings(ctx, admission.Account{})
		require.NoError(t, err)
		require.EqualValues(t, 4+4+30, standings[admission.Account{}].Used(admission.PerDay))
	}
	orphans, err := s.Ledger.Orphans(ctx, []string{lostKey})
	require.NoError(t, err)
	require.Equal(t, "job-lost", orphans[lostKey].JobID)
}

func TestAllNamesEveryDifferenceButAKeptOrphan(t *testing.T) {
	s, ctx := storetest.New(t), t.Context()
	_, sume := startSume(t)
	for _, id := range []string{"right", "miscosted", "jobless"} {
		s.Add(id, "", request.Completed)
	}
	kept, lost := listed("job-kept", validate.NthKey("kept", 1), 4), listed("job-lost", validate.NthKey("lost", 1), 4)
	require.NoError(t, Adopt(ctx, Data{s.Store, s.Ledger}, loss.Losses{Unrecorded: []*loss.Job{kept}}))
	jobs := []*loss.Job{listed("job-right", "", 4), listed("job-miscosted", "", 9), kept, lost}
	report, err := All(ctx, Data{s.Store, s.Ledger}, sume, jobs, time.Now().Add(-time.Minute), func() {})
	require.NoError(t, err)
	require.Equal(t, Report{
		Records: 3, Losses: loss.Losses{Unrecorded: []*loss.Job{lost}},
		Jobless:   []Mismatch{{"jobless", "job-jobless", new(int64(4)), nil}},
		Miscosted: []Mismatch{{"miscosted", "job-miscosted", new(int64(4)), new(int64(9))}},
	}, report)
}

func TestARefusedListIsNotTakenForAnEmptyOne(t *testing.T) {
	server, sume := startSume(t)
	server.Inject(sumetest.List, sumetest.Fault{Status: 403, Code: "insufficient_scope"})
	_, failed := List(t.Context(), sume, time.Time{}, func(int) {})
	require.Equal(t, 403, failed.Status)
}

func TestABrokenRedisIsNotTakenForALoss(t *testing.T) {
	s := storetest.New(t)
	s.Break()
	_, err := Recent(t.Context(), Data{s.Store, s.Ledger}, []*loss.Job{listed("job", validate.NthKey("a", 1), 4)}, time.Time{})
	require.ErrorIs(t, err, request.ErrUnavailable)
}
