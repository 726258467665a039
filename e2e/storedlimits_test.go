package e2e

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/testing/testkit"
)

// The release before caps had owners wrote this fixture. The caller "a" has a cap of $5 a day, and two waiting requests
// in each of the batches "whole", "part" and "paused". Its request "spent", in "part", cost 4 cents and has expired.
const (
	limitsFixture = "testdata/format-2-limits.json"
	fixtureToken  = "sumeq_caller_3DLK3DB5N2AYNYPQX2DVH4TSBX"
)

func TestStoredTokensCapsPausesBooksAndReceiptsOpenWholeAndNoLooser(t *testing.T) {
	s := newMoneyStack(t, sume{})
	text, err := os.ReadFile(limitsFixture)
	require.NoError(t, err)
	restore(s, testkit.Decode[fixture](t, string(text)).Keys)
	require.Equal(t, sumeq.Completed, s.Enqueue("spent", byCaller("a"), inBatch("part")).State)
	require.EqualValues(t, 4, spendOf(s).TotalUSDCents)
	require.Regexp(t, `a +1 +enqueue up to default +\$5\.00 `, s.Run("sumeqctl", "caller", "list").OK(t))
	requireCaps(s, "whole", "/4/team=false")
	requireCaps(s, "part", "a/8/team=false")

	s.Start(withBothTokens, func(c *config.Worker) { c.Retention = 100 * 365 * 24 * time.Hour })
	require.EqualValues(t, 8, changeAs(s, fixtureToken, "PUT", "part/cap", `{"usd_cents":null}`).Cap.USDCents)
	require.Equal(t, sumeq.BatchPaused, changeAs(s, fixtureToken, "POST", "paused/resume", "").State)
	s.AwaitCount(sumeq.Completed, 2)
	awaitCap(s, admission.Account{Batch: "whole"})
	awaitCap(s, admission.Account{Caller: "a", Batch: "part"})
	requireCharged(s, 8)
}
