package e2e

import (
	"context"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/base/redisconn"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/testing/testkit"
)

// auditLines returns the audit log, oldest first, with no times, no tokens' names and no host's.
func auditLines(s *testkit.Stack) (lines []string) {
	for _, e := range slices.Backward(testkit.Do(s, ops.Audit, ops.AuditInput{}).Entries) {
		who := regexp.MustCompile(`.*@.*`).ReplaceAllString(e.Who, "user@host")
		lines = append(lines, varying.ReplaceAllString(strings.Join([]string{who, e.Via, e.What, e.Target, e.Before, e.After}, " | "), "…"))
	}
	return lines
}

func TestTheAuditLogNamesEachChangeWhicheverWayItCame(t *testing.T) {
	s := newStack(t, sume{})
	s.Start(withBothTokens, func(c *config.Worker) { c.MaxUSDPerDay = "500" })
	s.Until("the fleet's cap is noted", func() bool { return len(auditLines(s)) == 1 })
	ana, shop := addCaller(s, "ana", "--role", "operator"), addCaller(s, "shop", "--usd-per-day", "30")
	ctl := func(token, command string) { withToken(s, token, "", "sumeqctl", strings.Fields(command)...).OK(t) }
	const sheet = "id,prompt,label.shopper,run_at\nsecret-1,secret prompt,secret,2100-01-01T00:00:00Z\nsecret-2,p,secret,2100-01-01T00:00:00Z\n"
	file := strings.Fields("--file - --kind image --model m --batch b")

	ctl(ana, "caller set shop --usd-per-day 3000")
	ctl(ana, "caller set shop --usd-per-day 3000") // no change, so no entry
	withToken(s, shop, sheet, "enqueue", append(file, "--max-usd", "2")...).OK(t)
	withToken(s, shop, strings.Replace(sheet, ",p,", ",q,", 1), "enqueue", append(file, "--replace")...).OK(t)
	ctl(shop, "pause --batch b")
	require.Equal(t, 200, as(s, "api", "POST", "/v1/batches/b/resume", "").Status)
	require.Equal(t, 200, as(s, ana, "POST", "/console/actions/cap?batch=b&usd=9", "").Status)
	ctl(shop, "replace --model m --to-model m2 --yes")
	task := s.AwaitTask("secret-1", "scheduled")
	require.Equal(t, 204, as(s, "admin", "DELETE", "/dashboard/api/queues/"+task.Queue+"/scheduled_tasks/"+task.ID, "").Status)
	ctl(shop, "cancel --label shopper=secret --yes")
	require.NoError(t, s.Client.PauseCaller(t.Context(), "shop"))
	require.Equal(t, 204, as(s, ana, "POST", "/dashboard/api/queues/sume-low:pause", "").Status)
	ctl(ana, "caller rotate shop")
	ctl(ana, "caller remove shop")

	require.Equal(t, []string{
		`user@host | settings | daily cap | the fleet | none | $500.00`,
		`user@host | redis | role | the caller "ana" | none | operator`,
		`user@host | redis | tokens | the caller "ana" | none | …`,
		`user@host | redis | role | the caller "shop" | none | team`,
		`user@host | redis | tokens | the caller "shop" | none | …`,
		`user@host | redis | daily cap | the caller "shop" | none | $30.00`,
		`ana | api | daily cap | the caller "shop" | $30.00 | $3000.00`,
		`shop | api | team's own cap | the batch "b" of the caller "shop" | none | $2.00`,
		`shop | api | replace inputs | 1 row(s) of a file | 1 queued | 1 queued`,
		`shop | api | team's own pause | the batch "b" of the caller "shop" | not paused | paused`,
		`SUMEQ_API_TOKEN | api | team's own pause | the batch "b" of the caller "shop" | paused | not paused`,
		`ana | console | cap | the batch "b" | none | $9.00`,
		`shop | api | replace the model with "m2" | requests: caller "shop", model "m" | 2 queued | 2 queued`,
		`SUMEQ_ADMIN_TOKEN | dashboard | cancel | requests: 1 named by id | 1 queued | 1 canceled`,
		`shop | api | cancel | requests: caller "shop", 1 label(s) | 1 queued | 1 canceled`,
		`user@host | redis | pause | the caller "shop" | not paused | paused`,
		`ana | dashboard | pause | the queue "sume-low" | not paused | paused`,
		`ana | api | tokens | the caller "shop" | … | … until …, …`,
		`ana | api | role | the caller "shop" | team | none`,
		`ana | api | tokens | the caller "shop" | … until …, … | none`,
	}, auditLines(s))
	printed := withToken(s, ana, "", "sumeqctl", "audit").OK(t)
	require.Regexp(t, `ana +api +daily cap +the caller "shop" +\$30.00 +\$3000.00`, printed)
	require.NotRegexp(t, `secret|sumeq_caller_`, printed)
}

// failAfter is a Redis hook that fails every call from the one after a record has been written.
type failAfter struct {
	written func() bool
}

func (failAfter) DialHook(next redis.DialHook) redis.DialHook { return next }

func (f failAfter) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if f.written() {
			cmd.SetErr(net.ErrClosed)
			return net.ErrClosed
		}
		return next(ctx, cmd)
	}
}

func (f failAfter) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if f.written() {
			return net.ErrClosed
		}
		return next(ctx, cmds)
	}
}

func TestABulkChangeThatIsCutOffHasItsEntry(t *testing.T) {
	s := newStack(t, sume{})
	enqueueN(s, "a", 250, inBatch("b"))
	rdb, err := redisconn.Open(s.RedisURL)
	require.NoError(t, err)
	defer rdb.Close()
	rdb.AddHook(failAfter{func() bool { return s.Entry("a0").State == sumeq.Canceled }})
	client := sumeq.New(rdb)
	defer client.Close()
	require.ErrorContains(t, client.CancelBatch(t.Context(), "b"), "stopped after 200")
	require.Equal(t, []string{`user@host | redis | cancel | requests: batch "b" |  | under way, or cut off`}, auditLines(s))
}
