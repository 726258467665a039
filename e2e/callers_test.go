package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

func addCaller(s *testkit.Stack, args ...string) (token string) {
	s.T.Helper()
	out := s.Run("sumeqctl", append([]string{"caller", "add"}, args...)...).OK(s.T)
	require.Regexp(s.T, `^sumeq_caller_\w{26}\n$`, out)
	return strings.TrimSpace(out)
}

func withBothTokens(c *config.Worker) { c.APIToken, c.AdminToken = "api", "admin" }

func as(s *testkit.Stack, token, method, path, body string) testkit.Response {
	s.T.Helper()
	return s.HTTP(method, path, body, "Authorization", "Bearer "+token)
}

func requestJSON(id, more string) string {
	return fmt.Sprintf(`{"id":%q,"kind":"image","input":{"model":"m","prompt":%[1]q}%s}`, id, more)
}

func TestEveryRouteAgainstEveryKindOfToken(t *testing.T) {
	s := newStack(t, sume{})
	removed := addCaller(s, "gone")
	s.Run("sumeqctl", "caller", "remove", "gone").OK(t)
	tokens := []string{"", "wrong", "sumeq_caller_wrong", removed, addCaller(s, "other"), addCaller(s, "finance", "--read-only"), addCaller(s, "owner"), "api", "admin"}
	s.Start(withBothTokens)
	s.Enqueue("a", byCaller("owner"), inBatch("b"))
	s.Await("a", sumeq.Completed)

	tested := map[string]bool{}
	for _, p := range probes() { // TestEveryOperationWithEveryRole has those that are missing here
		tested[p.op.Route] = true
	}
	for _, route := range []struct {
		pattern, body string
		// The statuses for no token, the three bad ones, another caller, a read-only one, the
		// owner, and the API and admin tokens.
		want string
	}{
		{"POST /v1/requests", requestJSON("a", ""), "401 401 401 401 409 403 200 200 200"},
		{"POST /v1/requests/bulk", "[" + requestJSON("a", "") + "]", "401 401 401 401 200 403 200 200 200"},
		{"GET /v1/requests/{id}", "", "401 401 401 401 404 200 200 200 200"},
		{"POST /v1/requests/{id}/cancel", "", "401 401 401 401 404 403 200 200 200"},
		{"GET /v1/requests", "", "401 401 401 401 200 200 200 200 200"},
		{"GET /v1/requests/{id}/input", "", "401 401 401 401 404 200 200 200 200"},
		{"PUT /v1/requests/{id}", `{"input":{"prompt":"new"}}`, "401 401 401 401 404 403 409 409 409"},
		{"POST /v1/requests/{id}/redrive", "", "401 401 401 401 404 403 409 409 409"},
		{"GET /v1/batches", "", "401 401 401 401 200 200 200 200 200"},
		{"POST /v1/batches/{name}/pause", "", "401 401 401 401 404 403 200 200 200"},
		{"POST /v1/batches/{name}/resume", "", "401 401 401 401 404 403 200 200 200"},
		{"POST /v1/batches/{name}/cancel", "", "401 401 401 401 404 403 200 200 200"},
		{"POST /v1/batches/{name}/redrive", "", "401 401 401 401 404 403 200 200 200"},
		{"POST /v1/callers/{name}/pause", "", "401 401 401 401 403 403 403 403 204"},
		{"POST /v1/callers/{name}/resume", "", "401 401 401 401 403 403 403 403 204"},
		{"GET /v1/batches/{name}", "", "401 401 401 401 404 200 200 200 200"},
		{"PUT /v1/batches/{name}/cap", `{"usd_cents":null}`, "401 401 401 401 200 403 200 200 200"},
		{"GET /v1/status", "", "401 401 401 401 403 200 403 200 200"},
		{"GET /metrics", "", "401 401 401 401 403 200 403 200 200"},
		{"POST /v1/sume/webhook", "", "404 404 404 404 404 404 404 404 404"},
		{"GET /console/", "", "401 401 401 401 200 200 200 200 200"},
		{"GET /console/requests/{id}", "", "401 401 401 401 404 200 200 200 200"},
		{"GET /console/batches/{name}/export.csv", "", "401 401 401 401 404 200 200 200 200"},
		{"POST /console/actions/cancel?id=a", "", "401 401 401 401 404 403 200 200 200"},
		{"GET /healthz", "", "200 200 200 200 200 200 200 200 200"},
		{"GET /readyz", "", "200 200 200 200 200 200 200 200 200"},
		{"GET /openapi.yaml", "", "200 200 200 200 200 200 200 200 200"},
		{"GET /dashboard/", "", "401 401 401 401 401 401 401 401 200"},
		{"GET /dashboard/api/queues", "", "401 401 401 401 401 401 401 401 200"},
		{"POST /dashboard/api/queues/sume-low:pause", "", "401 401 401 401 401 401 401 401 204"},
	} {
		method, path, _ := strings.Cut(strings.NewReplacer("{id}", "a", "callers/{name}", "callers/other", "{name}", "b").Replace(route.pattern), " ")
		var got []string
		for i, token := range tokens {
			reply := as(s, token, method, path, route.body)
			got = append(got, fmt.Sprint(reply.Status))
			if i < 5 && path != "/openapi.yaml" {
				require.NotRegexp(t, `owner|job_|"completed"`, reply.Body, route.pattern)
			}
		}
		require.Equal(t, route.want, strings.Join(got, " "), route.pattern)
		tested[route.pattern] = true
	}
	doc, err := openapi3.NewLoader().LoadFromData([]byte(s.HTTP("GET", "/openapi.yaml", "").Body))
	require.NoError(t, err)
	for path, item := range doc.Paths.Map() {
		for method := range item.Operations() {
			require.True(t, tested[method+" "+path], "%s %s has no row", method, path)
		}
	}
}

func TestAnothersRequestsAndBatchesRevealNothingAndCannotBeTouched(t *testing.T) {
	s := newMoneyStack(t, sume{JobTime: forever})
	shop, ads := addCaller(s, "shop"), addCaller(s, "ads")
	s.Start(withBothTokens)
	never := as(s, ads, "GET", "/v1/requests/a?wait=1m", "")
	require.Equal(t, 201, as(s, shop, "POST", "/v1/requests", requestJSON("a", `,"batch":"spring"`)).Status)
	s.Await("a", sumeq.Submitted)
	require.Equal(t, never.Body, as(s, ads, "GET", "/v1/requests/a?wait=1m", "").Body)
	require.Equal(t, 404, as(s, ads, "POST", "/v1/requests/%E2%80%8Ba/cancel", "").Status, "nor in another spelling")
	require.Empty(t, s.Entry("a").Cancel)

	sameInput := as(s, ads, "POST", "/v1/requests", requestJSON("a", ""))
	otherInput := as(s, ads, "POST", "/v1/requests", `{"id":"a","kind":"image","input":{"model":"x"}}`)
	require.Equal(t, 409, sameInput.Status)
	require.Equal(t, otherInput.Body, sameInput.Body, "so a guess at its input learns nothing")
	require.Contains(t, as(s, ads, "POST", "/v1/requests", requestJSON("b", `,"caller":"shop"`)).Body, `"field":"caller"`)

	// Both use the batch's name. Each sees and caps only its own part.
	require.Equal(t, 200, as(s, ads, "PUT", "/v1/batches/spring/cap", `{"usd_cents":0}`).Status)
	as(s, ads, "POST", "/v1/requests", requestJSON("c", `,"batch":"spring"`))
	as(s, shop, "POST", "/v1/requests", requestJSON("d", `,"batch":"spring"`))
	s.Await("d", sumeq.Submitted)
	awaitCap(s, admission.Account{Caller: "ads", Batch: "spring"})
	for token, total := range map[string]int64{ads: 1, shop: 2, "api": 3} {
		batch := testkit.Decode[sumeq.Batch](t, as(s, token, "GET", "/v1/batches/spring", "").Body)
		require.Equal(t, total, batch.Total)
		require.Equal(t, token == ads, batch.Cap != nil)
	}

	// A caller cannot lift the operator's cap, and the operator's leaves a caller's as it is.
	s.Run("sumeqctl", "cap", "--batch", "spring", "0.08").OK(t)
	as(s, ads, "PUT", "/v1/batches/spring/cap", `{"usd_cents":1000}`)
	s.Until("the operator's cap holds it", func() bool { return holdsCap(s.Status(), admission.Account{Batch: "spring"}) })
	as(s, ads, "PUT", "/v1/batches/spring/cap", `{"usd_cents":0}`)
	s.Run("sumeqctl", "cap", "--batch", "spring", "1").OK(t)
	requireCaps(s, "spring", "/100/team=false", "ads/0/team=true")
	as(s, ads, "PUT", "/v1/batches/spring/cap", `{"usd_cents":null}`)
	s.Await("c", sumeq.Submitted)
}

func TestTokensAreStoredHashedAndARotationOverlaps(t *testing.T) {
	s := newRealStack(t, sume{})
	s.Start() // with no other token the API is open, but a caller's token still means that caller
	status := func(token string) int { return as(s, token, "POST", "/v1/requests/bulk", "[]").Status }
	awaitStatus := func(token string, want int) {
		s.Until(fmt.Sprint("the token gets ", want), func() bool { return status(token) == want })
	}
	first := addCaller(s, "shop")
	awaitStatus(first, 200)
	require.Equal(t, 2, s.Run("sumeqctl", "caller", "add", "shop").Code)
	require.NotContains(t, fmt.Sprint(s.Redis.HGetAll(t.Context(), "sumeq:callers").Val(), s.Run("sumeqctl", "caller", "list", "--json").OK(t)), first[20:])

	second := strings.TrimSpace(s.Run("sumeqctl", "caller", "rotate", "shop").OK(t))
	awaitStatus(second, 200)
	require.Equal(t, 200, status(first))
	require.Regexp(t, `shop +2 `, s.Run("sumeqctl", "caller", "list").OK(t))

	third := strings.TrimSpace(s.Run("sumeqctl", "caller", "rotate", "shop", "--overlap", "0").OK(t))
	awaitStatus(third, 200)
	require.Equal(t, []int{401, 401}, []int{status(first), status(second)})

	s.Enqueue("a", byCaller("shop"), func(r *sumeq.Request) { r.RunAt = time.Now().Add(forever) })
	longPoll := make(chan int)
	go func() { longPoll <- as(s, third, "GET", "/v1/requests/a?wait=1m", "").Status }()
	s.Run("sumeqctl", "caller", "remove", "shop").OK(t)
	awaitStatus(third, 401)
	s.Cancel("a")
	require.Equal(t, 401, <-longPoll)
}

func TestACallersHighestPriorityBindsEveryWayIn(t *testing.T) {
	s := newStack(t, sume{})
	token := addCaller(s, "bulk", "--max-priority", "low")
	s.Start(withBothTokens)
	const reason = `default is above low, the highest that the caller "bulk" may use`
	require.Contains(t, as(s, token, "POST", "/v1/requests", requestJSON("a", `,"priority":"default"`)).Body, `"field":"priority"`)
	request := testkit.Request("a")
	request.Caller, request.Priority = "bulk", sumeq.Default
	_, err := s.Client.Enqueue(t.Context(), request)
	require.ErrorContains(t, err, reason)
	require.Contains(t, s.RunWith("model,prompt,caller,priority\nm,p,bulk,default\n", nil, "enqueue", "--kind", "image", "--file", "-").Err, "row 2, column priority: "+reason)
	require.Empty(t, listed(s))
	require.Equal(t, 201, as(s, token, "POST", "/v1/requests", requestJSON("a", `,"priority":"low"`)).Status)
}

func TestTheCallerIsOnRecordsLogsExportsAndBoundedMetrics(t *testing.T) {
	s := newMoneyStack(t, sume{})
	token := addCaller(s, "shop")
	s.Sume.Inject(sumetest.Submit, fault{Status: 503, Code: "overloaded", RetryAfter: "0"})
	s.Start()
	as(s, token, "POST", "/v1/requests", requestJSON("a", ""))
	require.Equal(t, "shop", s.Await("a", sumeq.Completed).Caller)
	require.Equal(t, "default", s.Enqueue("b").Caller)
	for i := range 5 {
		s.Enqueue(fmt.Sprint("c", i), byCaller(fmt.Sprint("unregistered-", i)))
	}
	s.AwaitCount(sumeq.Completed, 7)
	require.Contains(t, s.Logs(), `"id":"a","caller":"shop","call":"submit"`)
	for line := range strings.Lines(s.Logs()) {
		require.Equal(t, strings.Contains(line, `"id":`), strings.Contains(line, `"caller":"`), line)
	}
	require.Regexp(t, `,caller.*\na,.*,shop.*\n$`, s.Run("sumeqctl", "export", "--caller", "shop").OK(t))
	metrics := s.HTTP("GET", "/metrics", "").Body
	require.NotContains(t, metrics, "unregistered-")
	for caller, cents := range map[string]int{"shop": 4, "default": 4, "(other)": 20} {
		require.Contains(t, metrics, fmt.Sprintf("sumeq_caller_charged_today_usd_cents{caller=%q} %d\n", caller, cents))
	}
}

func TestCallersShareTheSlotsHoweverManyBatchesTheyHave(t *testing.T) {
	s := newStack(t, sume{JobTime: forever})
	for i := range 100 {
		s.Enqueue(fmt.Sprint("many", i), byCaller("many"), inBatch(fmt.Sprint(i%10)))
	}
	enqueueN(s, "one", 100, byCaller("one"))
	s.Start()
	s.Until("the plan is full", func() bool { f := s.Status(); return f.Slots.Held > 50 && f.States[sumeq.Submitted] == f.Slots.Held })
	require.InDelta(t, len(listed(s, "--caller", "many", "--state", "submitted")), len(listed(s, "--caller", "one", "--state", "submitted")), 2)
}
