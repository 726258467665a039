package e2e

import (
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/testkit"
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
	alerts := regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(string(rules), -1)
	require.NotEmpty(t, alerts)
	for _, alert := range alerts {
		require.Contains(t, string(runbook), "\n### "+alert[1]+"\n")
	}
}
