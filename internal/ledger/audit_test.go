package ledger

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/testing/redistest"
)

func TestATeamsEntriesPushOutOnlyItsOwn(t *testing.T) {
	l, ctx := New(db.New(redistest.New(t))), t.Context()
	var w db.Writes
	l.note(&w, Actor{Name: "ana", Operator: true}, AuditEntry{After: "first"})
	l.note(&w, Actor{Name: "quiet"}, AuditEntry{After: "second"})
	l.note(&w, Actor{Name: "busy"}, AuditEntry{What: "cap", After: "third"})
	for n := range otherEntries + 5 {
		l.note(&w, Actor{Name: "busy"}, AuditEntry{After: strconv.Itoa(n)})
	}
	require.NoError(t, l.db.Write(ctx, w))

	var got []string
	for cursor := ""; ; {
		page, next, err := l.Audit(ctx, time.Time{}, time.Time{}, cursor, 334)
		require.NoError(t, err)
		for _, e := range page {
			got = append(got, e.After)
		}
		if cursor = next; next == "" {
			break
		}
	}
	require.Len(t, got, otherEntries+3)
	require.Equal(t, strconv.Itoa(otherEntries+4), got[0])
	require.Equal(t, []string{"5", "third", "second", "first"}, got[otherEntries-1:])

	hence := time.Now().Add(time.Hour)
	for _, span := range [][2]time.Time{{hence, {}}, {{}, time.Now().Add(-time.Hour)}} {
		page, _, err := l.Audit(ctx, span[0], span[1], "", 10)
		require.NoError(t, err)
		require.Empty(t, page)
	}
}

func TestQuotesLeaveEstimatesToOtherAskersAndTheDispatcher(t *testing.T) {
	l, minute := New(db.New(redistest.New(t))), time.Date(2027, 3, 1, 9, 0, 0, 0, time.UTC)
	takeAll := func(asker string, at time.Time) (n int, wait time.Duration) {
		for ; ; n++ {
			wait, err := l.TakeEstimate(t.Context(), asker, at)
			require.NoError(t, err)
			if wait > 0 {
				return n, wait
			}
		}
	}
	for _, c := range []struct {
		asker string
		after time.Duration
		want  int
	}{{"a", 0, 54}, {"b", 20 * time.Second, 6}, {"c", 20 * time.Second, 0}, {"c", 80 * time.Second, 54}} {
		n, wait := takeAll(c.asker, minute.Add(c.after))
		require.Equal(t, c.want, n, c.asker)
		require.Equal(t, time.Minute-c.after%time.Minute, wait)
	}
}
