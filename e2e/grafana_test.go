//go:build long

package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/sumetest"
)

// grafanaQueries returns the queries of the dashboard's panels, and the selector from which it lists the fleets.
func grafanaQueries(t *testing.T) (queries []string) {
	text, err := os.ReadFile("../deploy/grafana.json")
	require.NoError(t, err)
	dashboard := testkit.Decode[struct {
		Panels     []struct{ Targets []struct{ Expr string } }
		Templating struct {
			List []struct{ Name, Query string }
		}
	}](t, string(text))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			require.Contains(t, target.Expr, `job="$job"`, "two fleets must not be mixed")
			queries = append(queries, strings.ReplaceAll(target.Expr, "$job", "sumeq"))
		}
	}
	require.Len(t, queries, strings.Count(string(text), `"expr"`))
	fleets := dashboard.Templating.List[1]
	require.Equal(t, "job", fleets.Name)
	return append(queries, strings.TrimSuffix(strings.TrimPrefix(fleets.Query, "label_values("), ", job)"))
}

// startPrometheus scrapes two workers. It returns a function that gives the values of a query.
func startPrometheus(s *testkit.Stack, token, first, second string) func(query string) []string {
	t, dir, address := s.T, s.T.TempDir(), rig.FreeAddr()
	settings := filepath.Join(dir, "prometheus.yml")
	require.NoError(t, os.WriteFile(settings, fmt.Appendf(nil, `
scrape_configs:
  - job_name: sumeq
    scrape_interval: 2s
    authorization: {credentials: %s}
    static_configs: [{targets: [%q, %q]}]
`, token, strings.TrimPrefix(first, "http://"), strings.TrimPrefix(second, "http://")), 0o600))
	process, err := rig.Start(dir, nil, "prometheus",
		"--config.file="+settings, "--storage.tsdb.path="+dir+"/data", "--web.listen-address="+address)
	require.NoError(t, err)
	t.Cleanup(process.Kill)
	server := &testkit.Stack{T: t, URL: "http://" + address}
	s.Until("Prometheus is ready", func() bool {
		resp, err := http.Get(server.URL + "/-/ready")
		return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
	})
	return func(query string) (values []string) {
		reply := server.HTTP("GET", "/api/v1/query?query="+url.QueryEscape(query), "")
		require.Equal(t, 200, reply.Status, "%s: %s", query, reply.Body)
		type series struct{ Value [2]any }
		for _, found := range testkit.Decode[struct{ Data struct{ Result []series } }](t, reply.Body).Data.Result {
			values = append(values, fmt.Sprint(found.Value[1]))
		}
		return values
	}
}

func TestEachQueryOfTheGrafanaDashboardHasData(t *testing.T) {
	testkit.NeedProgram(t, "prometheus")
	s, hook := newStack(t, sume{BalanceCents: new(int64(1e6))}), newReceiver(t, nil)
	testkit.Do(s, ops.AddCaller, ops.CallerInput{ByName: ops.ByName{Name: "shop"}})
	scraper := testkit.Do(s, ops.AddCaller, ops.CallerInput{
		ByName: ops.ByName{Name: "prometheus"}, Body: ops.CallerSettings{Role: validate.Metrics},
	})
	capped := func(c *config.Worker) { c.MaxUSDPerDay = "1000" }
	s.Start(withBothTokens, allow(hook.URL), capped)
	first := s.URL
	s.Start(withBothTokens, allow(hook.URL), capped)
	valuesOf := startPrometheus(s, scraper.Token, first, s.URL)

	s.Sume.Inject(sumetest.Submit, refusal(400, "invalid_request"))
	s.Enqueue("refused")
	s.Await("refused", sumeq.Archived)
	require.NoError(t, s.Client.PauseCaller(t.Context(), "default"))
	s.Enqueue("paused")

	// A rate needs a counter that grows between two scrapes, so the fleet works until every query has a number.
	lacking, pictures := grafanaQueries(t), 0
	rig.Until(2*testkit.Patience, func() bool {
		pictures++
		s.Enqueue(fmt.Sprint(pictures), byCaller("shop"), asUrgent, callbackTo(hook.URL))
		s.Await(fmt.Sprint(pictures), sumeq.Completed)
		time.Sleep(500 * time.Millisecond) // well within Sume's write budget
		lacking = slices.DeleteFunc(lacking, func(query string) bool {
			return slices.ContainsFunc(valuesOf(query), func(v string) bool { return v != "NaN" && v != "+Inf" })
		})
		return len(lacking) == 0
	})
	require.Empty(t, lacking)
	s.Until("Prometheus has each picture once", func() bool {
		total := valuesOf(`sum(last_over_time(sumeq_request_duration_seconds_count{caller="shop"}[5m]))`)
		return slices.Equal(total, []string{fmt.Sprint(pictures)})
	})
}
