package store

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

func TestACallersBytesFollowItsRecordsAndCapsBackToZero(t *testing.T) {
	s, rdb := newStore(t)
	ctx := t.Context()
	has := func() float64 {
		bytes, err := s.ledger.BytesOf(ctx, request.DefaultCaller)
		require.NoError(t, err)
		return bytes
	}
	// A record that was stored without a size has added nothing.
	enqueue(t, s, "old", "p")
	doc := rdb.HGet(ctx, RecordKey("old"), "doc").Val()
	require.Contains(t, doc, `,"size":7`)
	require.NoError(t, rdb.HSet(ctx, RecordKey("old"), "doc", strings.Replace(doc, `,"size":7`, "", 1)).Err())
	require.NoError(t, rdb.HDel(ctx, "sumeq:account:default\t", "size").Err())

	enqueue(t, s, "a", "p")
	require.InDelta(t, 2000, has(), ledger.UnitBytes)
	large := request.Request{ID: "a", Input: []byte(`{"model":"m","prompt":"` + strings.Repeat("x", 50_000) + `"}`)}
	_, err := s.Update(ctx, "a", func(e *Entry) error { return e.Replace(validate.Rules{}, large, "") })
	require.NoError(t, err)
	require.InDelta(t, 52_000, has(), ledger.UnitBytes)
	for _, id := range []string{"a", "old"} {
		_, err := s.Update(ctx, id, cancel)
		require.NoError(t, err)
	}
	require.InDelta(t, 51_600, has(), 2*ledger.UnitBytes)
	require.NoError(t, s.Forget(ctx, time.Now().Add(time.Hour), time.Now().Add(time.Hour)))
	require.Zero(t, has())

	setCap := func(cents *int64) {
		row := ledger.Row{Account: admission.Account{Batch: "b"}}
		require.NoError(t, s.ledger.SetCap(ctx, ledger.Actor{}, row, func(*int64) *int64 { return cents }, nil))
	}
	for range 2 {
		setCap(new(int64(5)))
	}
	require.InDelta(t, 3*ledger.UnitBytes, has(), 0)
	setCap(nil)
	require.Zero(t, has())
}
