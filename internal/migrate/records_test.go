package migrate

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/testing/redistest"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// newMigration stores the record "a" in format 1.
func newMigration(t *testing.T, doc, body string) *Migration {
	d := db.New(redistest.New(t))
	money := ledger.New(d)
	doc = `{"id":"a","kind":"image","model":"m","priority":"default","created_at":"2027-01-01T00:00:00Z",` + doc + `}`
	require.NoError(t, d.Redis.HSet(t.Context(), "sumeq:r:a", "v", "1", "rev", "r", "doc", doc, "body", body, "scope", "image/m").Err())
	return New(d, store.New(d, money, fleet.New(d, money, validate.Rules{})))
}

func TestARecordThatAnOldWorkerTakesMeanwhileIsNotOverwritten(t *testing.T) {
	m, ctx := newMigration(t, `"state":"queued","task_id":"t","task_queue":"sume-default"`, "{}"), t.Context()
	read, err := m.read(ctx, []string{"a"})
	require.NoError(t, err)
	require.NoError(t, m.db.Redis.HSet(ctx, "sumeq:r:a", "busy", time.Now().UnixMilli()).Err())
	require.True(t, db.IsUnexpected(m.store.Import(ctx, read)))

	e, err := m.store.Load(ctx, "a")
	require.NoError(t, err)
	require.True(t, e.Sending())
}

func TestAConversionKeepsTheInputsThatARequestKeeps(t *testing.T) {
	for _, c := range []struct {
		state request.State
		bytes int
		kept  bool
	}{
		{request.Archived, 100, true}, {request.Archived, 100_000, true},
		{request.Canceled, 3000, true}, {request.Canceled, 100_000, false},
	} {
		body := `{"prompt":"` + strings.Repeat("x", c.bytes) + `"}`
		m := newMigration(t, fmt.Sprintf(`"state":%q`, c.state), body)
		e, err := m.store.Load(t.Context(), "a")
		require.NoError(t, err)
		input, err := m.store.Input(t.Context(), e)
		require.NoError(t, err)
		require.Equal(t, c.kept, string(input) == body, "%+v", c)
		require.Equal(t, !c.kept, e.InputFreed(), "%+v", c)
		require.False(t, m.db.Redis.HExists(t.Context(), "sumeq:r:a", "scope").Val())
	}
}

func TestARecordThatCannotBeDecodedStaysAsItIs(t *testing.T) {
	m := newMigration(t, `"state":7`, "{}")
	_, err := m.store.Load(t.Context(), "a")
	require.ErrorIs(t, err, store.ErrCorrupt)
	require.Equal(t, "1", m.db.Redis.HGet(t.Context(), "sumeq:r:a", "v").Val())
}
