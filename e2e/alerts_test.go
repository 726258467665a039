package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/ops/status"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

func TestAlertRules(t *testing.T) {
	t.Parallel()
	testkit.NeedProgram(t, "promtool")
	out, err := exec.Command("promtool", "test", "rules", "../deploy/alerts_test.yml").CombinedOutput()
	require.NoError(t, err, string(out))
}

func TestEveryAlertHasItsMetricsAndItsRunbookSection(t *testing.T) {
	s := newStack(t, sume{})
	s.Sume.Inject(sumetest.Submit, refusal(400, "a_code_of_sumes_choosing"))
	s.Enqueue("a")
	s.Start()
	s.Await("a", sumeq.Archived)
	scraped := s.HTTP("GET", "/metrics", "").Body
	require.Contains(t, scraped, `sumeq_answers_total{action="fix",call="submit",code="other"} 1`)

	rules, err := os.ReadFile("../deploy/alerts.yml")
	require.NoError(t, err)
	runbook, err := os.ReadFile("../docs/runbook.md")
	require.NoError(t, err)
	for _, metric := range regexp.MustCompile(`sumeq_\w+`).FindAllString(string(rules), -1) {
		require.Contains(t, scraped, "# TYPE "+metric+" ")
	}
	for _, metric := range regexp.MustCompile(`# TYPE (sumeq_\w+)`).FindAllStringSubmatch(scraped, -1) {
		require.Contains(t, docPage(t, "metrics.md"), "`"+metric[1]+"`")
	}
	for _, need := range (status.Facts{}).Possible() {
		require.Regexp(t, `sumeq_needs_person\{reason=~?"[\w|]*\b`+string(need.Reason)+`\b`, string(rules), "each need has a rule")
	}
	alerts := regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(string(rules), -1)
	require.NotEmpty(t, alerts)
	for _, alert := range alerts {
		require.Contains(t, string(runbook), "\n### "+alert[1]+"\n")
	}
}

func TestAlertsArriveInOrderAfterTheirURLWasDown(t *testing.T) {
	s := newStack(t, sume{BalanceCents: new(int64(0))})
	var up atomic.Bool
	var accepted atomic.Int64 // how many calls came before the first that was accepted
	pager := newReceiver(t, func(n int, w http.ResponseWriter, _ *http.Request) {
		if !up.Load() {
			accepted.Store(int64(n) + 1)
			w.WriteHeader(http.StatusBadGateway)
		}
	})
	s.Start(func(c *config.Worker) { c.AlertURL = pager.URL + "/TOPSECRET" })
	s.Enqueue("a")
	pager.await(s, 3)
	topUp(s, 100)
	s.Until("the end is logged", func() bool { return strings.Contains(s.Logs(), `"event":"ended"`) })
	up.Store(true)

	s.Until("both have arrived", func() bool { return len(pager.deliveries()) >= int(accepted.Load())+2 })
	got := pager.deliveries()[accepted.Load():]
	require.Equal(t, []string{"started", "ended"}, []string{testkit.Decode[alert](t, got[0].body).Event, testkit.Decode[alert](t, got[1].body).Event})
	require.Regexp(t, `HTTP 502.*SUMEQ_ALERT_URL`, s.Logs())
	require.NotContains(t, s.Logs(), "TOPSECRET")
}
