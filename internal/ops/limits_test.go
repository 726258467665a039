package ops

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/testing/redistest"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

func rowOf(caller, batch string, byTeam bool) ledger.Row {
	return ledger.Row{Account: admission.Account{Caller: caller, Batch: batch}, ByTeam: byTeam}
}

func TestWhoMayChangeWhichRow(t *testing.T) {
	for _, c := range []struct {
		row            ledger.Row
		operator, team error
	}{
		{rowOf("a", "spring", true), nil, nil},
		{rowOf("a", "spring", false), nil, request.ErrDenied},
		{rowOf("b", "spring", true), nil, request.ErrDenied},
		{rowOf("b", "spring", false), nil, request.ErrDenied},
		{rowOf("", "spring", false), nil, request.ErrDenied},
		{rowOf("a", "", false), nil, request.ErrDenied},
		{rowOf("", "spring", true), request.ErrInvalid, request.ErrDenied},
		{rowOf("a", "", true), request.ErrInvalid, request.ErrDenied},
	} {
		assert.ErrorIs(t, Direct().mayChange(c.row), c.operator, "%+v", c.row)
		assert.ErrorIs(t, Principal{Name: "a", Role: validate.Team}.mayChange(c.row), c.team, "%+v", c.row)
	}
}

func TestOfCapsThatAreTightenedAtOnceTheLowestStays(t *testing.T) {
	door := New(redistest.New(t), validate.Rules{}).As(Direct())
	for _, batch := range []string{"a", "b", "c", "d", "e"} {
		var all sync.WaitGroup
		for cents := range int64(8) {
			all.Go(func() {
				_, err := CapBatch.Call(t.Context(), door, CapInput{Part: Part{Name: batch}, OnlyLower: true, Body: Amount{new(1 + cents)}})
				assert.NoError(t, err)
			})
		}
		all.Wait()
		b, err := GetBatch.Call(t.Context(), door, Part{Name: batch})
		require.NoError(t, err)
		require.EqualValues(t, 1, b.Cap.USDCents)
	}
}
