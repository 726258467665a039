package ledger

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/testing/redistest"
	"github.com/sumeq/sumeq/request"
)

func TestAChangeIsRepeatedOnlyAfterAFailureAndItsOutcomesAreBounded(t *testing.T) {
	l, ctx := New(db.New(redistest.New(t))), t.Context()
	q := Question{Asker: "ana", At: time.Now(), About: "cancel"}
	try := func(q Question, failure error) string {
		outcome, err := l.Once(ctx, q, func(cutOff bool) ([]byte, error) { return fmt.Append(nil, cutOff), failure })
		require.ErrorIs(t, err, failure)
		return string(outcome)
	}
	require.Equal(t, "false", try(q, request.ErrInvalid))
	require.Equal(t, "false", try(q, request.ErrUnavailable))
	require.Equal(t, "true", try(q, nil))
	require.Equal(t, "true", try(q, nil), "the first outcome")

	var earlier db.Writes
	for i := range 2 * keptOutcomes {
		earlier = append(earlier, Question{Asker: "ana", At: q.At.Add(-time.Hour), About: fmt.Sprint(i)}.keep("old")...)
	}
	require.NoError(t, l.db.Write(ctx, earlier))
	require.Equal(t, "false", try(Question{Asker: "ana", At: q.At, About: "redrive"}, nil))
	key, _ := q.place()
	require.EqualValues(t, keptOutcomes, l.db.Redis.HLen(ctx, key).Val())
	require.Equal(t, "true", try(q, nil))
}
