package ops

import (
	"context"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/ledger"
)

// Once makes a change that the principal was asked about at a time. A repeat changes nothing, and gets the first
// outcome. about is all that tells the change from another.
// cutOff means that an earlier try may have done a part of it.
func Once[About, Out any](
	ctx context.Context, s Session, askedAt time.Time, about About, change func(cutOff bool) (Out, error),
) (out Out, _ error) {
	if askedAt.IsZero() {
		return out, invalid("asked_at", "is required; take it from the preview")
	} else if s.DB.Now().Sub(askedAt) > ledger.OutcomeLife {
		return out, invalid("asked_at", "the question is over a day old, so ask it again")
	}
	q := ledger.Question{Asker: s.Who.Name, At: askedAt}
	q.About = string(s.Who.Role) + string(db.JSON(about, json.Deterministic(true)))
	kept, err := s.Ledger.Once(ctx, q, func(cutOff bool) ([]byte, error) {
		first, err := change(cutOff)
		return db.JSON(first), err
	})
	if err == nil {
		err = json.Unmarshal(kept, &out)
	}
	return out, err
}
