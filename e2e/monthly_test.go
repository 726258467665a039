package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/ops/status"
	"github.com/sumeq/sumeq/internal/testing/testkit"
)

// spentEarlier books 100 cents on the first of this month, and 900 on the day before that. It returns what that
// adds to today, which may be the first.
func spentEarlier(s *testkit.Stack, caller string) (today int64) {
	now := time.Now().UTC()
	first, key := now.AddDate(0, 0, 1-now.Day()), "sumeq:account:"+caller+"\t"
	days := []any{"charged:" + admission.Day(first), 100, "charged:" + admission.Day(first.AddDate(0, 0, -1)), 900}
	require.NoError(s.T, s.Redis.HSet(s.T.Context(), key, days...).Err())
	if now.Day() == 1 {
		return 100
	}
	return 0
}

func TestTheFleetsMonthlyCapBindsBesideTheDailyOne(t *testing.T) {
	s := newMoneyStack(t, sume{})
	spentEarlier(s, "")
	enqueueN(s, "a", 5)
	s.Start(fleetCap("50"), func(c *config.Worker) { c.MaxUSDPerMonth = "1.09" })
	awaitCap(s, admission.Account{})
	requireCharged(s, 8)
	awaitWaiting(s, "a4", "cap: the monthly cap for the fleet is reached")

	fleet := testkit.Decode[status.Fleet](t, documented(s)(200, "GET", "/v1/status", ""))
	require.Equal(t, status.Month{ChargedUSDCents: 108, CapUSDCents: new(int64(109))}, fleet.Month)
	require.Regexp(t, `(?s)SUMEQ_MAX_USD_PER_MONTH.*this month +\$1\.08 charged, under a cap of \$1\.09`,
		s.Run("sumeqctl", "status").OK(t))
	metrics := s.HTTP("GET", "/metrics", "").Body
	require.Contains(t, metrics, "sumeq_charged_this_month_usd_cents 108\n")
	require.Contains(t, metrics, "sumeq_monthly_cap_usd_cents 109\n")
	require.Regexp(t, `This month +\$1\.08 of \$1\.09`, shown(s, ""))
}

func TestACallersMonthlyAndDailyCapsBothBind(t *testing.T) {
	s := newMoneyStack(t, sume{})
	today := spentEarlier(s, "shop")
	addCaller(s, "shop", "--usd-per-month", "1.08")
	s.Run("sumeqctl", "caller", "set", "shop", "--usd-per-day", usd.Format(today+12)).OK(t)
	enqueueN(s, "a", 5, byCaller("shop"))
	s.Start()
	awaitCap(s, admission.Account{Caller: "shop"})
	requireCharged(s, 8)
	awaitWaiting(s, "a4", `cap: the cap of $1.08 a month for the caller "shop"`)
	require.Regexp(t, `shop .* \$1\.08 +\$1\.08 +\$0\.00 +3\n`, s.Run("sumeqctl", "caller", "list").OK(t))
	require.Contains(t, s.HTTP("GET", "/metrics", "").Body, `sumeq_caller_monthly_cap_usd_cents{caller="shop"} 108`)
	require.Contains(t, shown(s, ""), "$1.08 of $1.08 this month")

	s.Run("sumeqctl", "caller", "set", "shop", "--usd-per-month", "none").OK(t)
	s.AwaitCount(sumeq.Completed, 3)
	awaitWaiting(s, "a4", "cap: the cap of "+usd.Format(today+12)+" a day")
	requireCharged(s, 12)
}
