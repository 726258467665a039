package migrate

import (
	"cmp"
	"context"

	"github.com/sumeq/sumeq/internal/db"
)

// needsKey holds the cursor up to which IndexNeeds has come, or done.
const needsKey = "sumeq:needs-indexed"

// IndexNeeds enters the next page of records in the indexes of what needs a person, which earlier releases lacked.
// It reports whether all is done.
func (m *Migration) IndexNeeds(ctx context.Context) (bool, error) {
	cursor, err := m.progress(ctx, needsKey)
	if err != nil || cursor == done {
		return err == nil, err
	}
	ids, next, err := m.store.IDs(ctx, cursor)
	if err == nil {
		err = m.store.IndexNeeds(ctx, ids)
	}
	if err != nil {
		return false, err
	}
	var w db.Writes
	w.Add("SET", needsKey, cmp.Or(next, done))
	return false, m.db.Write(ctx, w)
}
