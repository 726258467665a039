package ledger

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/testing/redistest"
)

func rowOf(caller, batch string, byTeam bool) Row {
	return Row{admission.Account{Caller: caller, Batch: batch}, byTeam}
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
	rdb := redistest.New(t)
	s := New(db.New(rdb))
	ctx, teams := t.Context(), rowOf("a", "b", true)
	set := func(r Row, cents *int64) {
		require.NoError(t, s.SetCap(ctx, Actor{}, r, func(*int64) *int64 { return cents }, nil))
	}
	set(rowOf("a", "b", false), new(int64(8)))
	set(teams, new(int64(4)))
	alerts := []admission.CapAlert{{Code: "cap_near", Cents: 8}, {Code: "cap_near", ByTeam: true, Cents: 4}}
	var w db.Writes
	NoteAlerted(&w, teams.Account, alerts)
	require.NoError(t, s.db.Write(ctx, w))

	set(rowOf("", "b", false), nil)
	set(teams, nil)
	parts, err := s.CappedParts(ctx, "b")
	require.NoError(t, err)
	require.Equal(t, []admission.Account{teams.Account}, parts)
	standings, err := s.Standings(ctx, teams.Account)
	require.NoError(t, err)
	require.Equal(t, []admission.Limit{{Account: teams.Account, Period: admission.ForLife, Cents: 8}}, standings[teams.Account].Limits)
	require.Equal(t, alerts[:1], standings[teams.Account].Alerted)

	set(rowOf("a", "b", false), nil)
	require.Zero(t, rdb.Exists(ctx, accountKey(teams.Account), cappedPartsKey("b"), capsOfKey("a")).Val())
}

func TestAPauseKeepsItsPlaceAndOwner(t *testing.T) {
	for _, r := range []Row{rowOf("a", "spring", true), rowOf("a", "spring", false), rowOf("", "spring", false), rowOf("a", "", false)} {
		require.Equal(t, r, parsePause(pauseName(r)))
	}
}
