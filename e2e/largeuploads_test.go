//go:build long

package e2e

import (
	"errors"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/testkit"
)

// It runs alone, since it keeps both cores busy.
func TestUploadsPassThroughAWorkerInLittleMemory(t *testing.T) {
	s := testkit.NewReal(t, sume{})
	token, worker := addCaller(s, "shop"), s.SpawnProgram(testkit.RealTimeProgram(t, "worker"))
	post := func(seed uint64, size int64) error {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, s.URL+"/v1/files", rig.Photo(seed, size))
		req.ContentLength, req.Close = size, true
		req.Header.Set("Authorization", "Bearer "+token)
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if answer, _ := io.ReadAll(resp.Body); resp.StatusCode != http.StatusOK {
			return errors.New(string(answer))
		}
		return nil
	}
	require.NoError(t, post(0, 1<<30))
	var all errgroup.Group
	for n := range uint64(200) {
		all.Go(func() error { return post(n+1, 1<<20) })
	}
	require.NoError(t, all.Wait())
	require.Len(t, s.Sume.Uploads(), 201)
	peak, err := worker.PeakMB()
	require.NoError(t, err)
	t.Logf("the peak was %.0f MB", peak)
	require.Less(t, peak, 150.0)
	require.Less(t, usedMemory(s), 20<<20, "the bytes never enter Redis")
}
