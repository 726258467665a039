package store

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/request"
)

func rowOf(caller, batch string, byTeam bool) Row {
	return Row{admission.Account{Caller: caller, Batch: batch}, byTeam}
}

func TestWhoMayChangeWhichRow(t *testing.T) {
	for _, c := range []struct {
		row            Row
		operator, team error
	}{
		{rowOf("a", "spring", true), nil, nil},
		{rowOf("a", "spring", false), nil, ErrNotOwner},
		{rowOf("b", "spring", true), nil, ErrNotOwner},
		{rowOf("b", "spring", false), nil, ErrNotOwner},
		{rowOf("", "spring", false), nil, ErrNotOwner},
		{rowOf("a", "", false), nil, ErrNotOwner},
		{rowOf("", "spring", true), request.ErrInvalid, ErrNotOwner},
		{rowOf("a", "", true), request.ErrInvalid, ErrNotOwner},
	} {
		assert.ErrorIs(t, Actor{}.mayChange(c.row), c.operator, "%+v", c.row)
		assert.ErrorIs(t, Actor{Team: "a"}.mayChange(c.row), c.team, "%+v", c.row)
		assert.Equal(t, c.row, parsePause(pauseName(c.row)))
	}
}

func TestEachCapOfAnAccountHasItsOwnField(t *testing.T) {
	for account, want := range map[admission.Account][]string{
		{Caller: "a"}:             {"cap", "cap:month"},
		{Caller: "a", Batch: "b"}: {"cap", "cap:team"},
	} {
		var fields []string
		for _, kind := range capKinds(account) {
			fields = append(fields, kind.field())
		}
		require.Equal(t, want, fields)
	}
}

func TestRemovingACapLeavesTheOthersAndTheirAlerts(t *testing.T) {
	s, rdb := newStore(t)
	ctx, teams := t.Context(), rowOf("a", "b", true)
	require.NoError(t, s.CapBatch(ctx, "b", "a", new(int64(8))))
	require.NoError(t, s.CapAs(ctx, Actor{Team: "a"}, teams, new(int64(4))))
	alerts := []admission.CapAlert{{Code: "cap_near", Cents: 8}, {Code: "cap_near", ByTeam: true, Cents: 4}}
	var w Writes
	w.NoteAlerted(teams.Account, alerts)
	require.NoError(t, s.Write(ctx, w))

	require.NoError(t, s.CapBatch(ctx, "b", "", nil))
	require.NoError(t, s.CapAs(ctx, Actor{Team: "a"}, teams, nil))
	caps, err := s.BatchCaps(ctx, "b")
	require.NoError(t, err)
	require.Equal(t, []admission.Limit{{Account: teams.Account, Period: admission.ForLife, Cents: 8}}, caps)
	standings, err := s.Standings(ctx, teams.Account)
	require.NoError(t, err)
	require.Equal(t, alerts[:1], standings[teams.Account].Alerted)

	require.NoError(t, s.CapBatch(ctx, "b", "a", nil))
	require.Zero(t, rdb.Exists(ctx, accountKey(teams.Account), cappedPartsKey("b"), capsOfKey("a")).Val())
}

func TestOfCapsThatAreTightenedAtOnceTheLowestStays(t *testing.T) {
	s, _ := newStore(t)
	for _, batch := range []string{"a", "b", "c", "d", "e"} {
		var all sync.WaitGroup
		for cents := range int64(8) {
			all.Go(func() { assert.NoError(t, s.TightenCap(t.Context(), admission.Account{Batch: batch}, 1+cents)) })
		}
		all.Wait()
		b, err := s.Batch(t.Context(), batch, "")
		require.NoError(t, err)
		require.EqualValues(t, 1, b.Cap.USDCents)
	}
}
