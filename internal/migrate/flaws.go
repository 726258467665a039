package migrate

import (
	"cmp"
	"context"

	"github.com/sumeq/sumeq/internal/db"
)

// flawsKey holds the cursor up to which IndexFlaws has come, or done.
const flawsKey = "sumeq:flaws-indexed"

// IndexFlaws enters the flawed requests among the next page of records in their index, which earlier releases did not keep.
// It reports whether all is done.
func (m *Migration) IndexFlaws(ctx context.Context) (bool, error) {
	cursor, err := m.progress(ctx, flawsKey)
	if err != nil || cursor == done {
		return err == nil, err
	}
	ids, next, err := m.store.IDs(ctx, cursor)
	if err == nil {
		err = m.store.IndexFlaws(ctx, ids)
	}
	if err != nil {
		return false, err
	}
	var w db.Writes
	w.Add("SET", flawsKey, cmp.Or(next, done))
	return false, m.db.Write(ctx, w)
}
