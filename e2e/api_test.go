package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers/legacy"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

func body(id string) string {
	return fmt.Sprintf(`{"id":%q,"kind":"image","input":{"model":"m","prompt":"p"}}`, id)
}

type problem struct {
	Status        int
	Field, Detail string
}

// documented returns a caller that checks each reply against the OpenAPI document that the worker serves.
func documented(s *testkit.Stack) func(status int, method, path, body string) string {
	t := s.T
	doc, err := openapi3.NewLoader().LoadFromData([]byte(s.HTTP("GET", "/openapi.yaml", "").Body))
	require.NoError(t, err)
	router, err := legacy.NewRouter(doc)
	require.NoError(t, err)
	return func(status int, method, path, body string) string {
		t.Helper()
		resp := s.HTTP(method, path, body)
		require.Equal(t, status, resp.Status, resp.Body)
		req, err := http.NewRequestWithContext(t.Context(), method, strings.ReplaceAll(path, "%2F", "_"), strings.NewReader(body))
		require.NoError(t, err)
		req.Header.Set("Content-Type", "application/json")
		route, params, err := router.FindRoute(req)
		require.NoError(t, err)
		opts := &openapi3filter.Options{IncludeResponseStatus: true, AuthenticationFunc: openapi3filter.NoopAuthenticationFunc}
		in := &openapi3filter.RequestValidationInput{Request: req, Route: route, PathParams: params, Options: opts}
		if status < 300 && !strings.HasSuffix(path, "/bulk") {
			require.NoError(t, openapi3filter.ValidateRequest(t.Context(), in))
		}
		out := &openapi3filter.ResponseValidationInput{RequestValidationInput: in, Status: status, Header: resp.Header, Options: opts}
		require.NoError(t, openapi3filter.ValidateResponse(t.Context(), out.SetBodyBytes([]byte(resp.Body))))
		return resp.Body
	}
}

func TestTheAPIFromEnqueueToResultAgreesWithItsDocument(t *testing.T) {
	s := newLightStack(t, sume{})
	hook := newReceiver(t, nil)
	s.Start(allow(hook.URL))
	call := documented(s)
	const id = "shop/été 100%?#/../x"
	path := "/v1/requests/" + url.PathEscape(id)
	full := `{"id":"` + id + `","kind":"image","input":{"prompt":"p","model":"m","n":12345678901234567890.0},"priority":"low",
		"batch":"spring/27","labels":{"team":"web"},"run_at":"2020-01-01T00:00:00+01:00","expires_at":"2199-01-01T00:00:00Z","callback_url":"` + hook.URL + `"}`
	call(201, "POST", "/v1/requests", full)
	rec := testkit.Decode[sumeq.Record](t, call(200, "GET", path+"?wait=60s", ""))
	require.Equal(t, id, rec.ID)
	require.Equal(t, sumeq.Completed, rec.State)
	require.Equal(t, `{"model":"m","n":12345678901234567890.0,"prompt":"p"}`, s.Sends()[0].Body)

	call(200, "POST", "/v1/requests", strings.Replace(full, `"prompt":"p","model":"m"`, `"model": "m", "prompt": "\u0070"`, 1))
	call(409, "POST", "/v1/requests", body(id))
	call(404, "GET", "/v1/requests/unknown?wait=1s", "")
	call(400, "GET", path+"?wait=soon", "")
	call(404, "POST", "/v1/requests/unknown/cancel", "")
	call(404, "GET", "/v1/batches/unknown", "")
	batch := testkit.Decode[sumeq.Batch](t, call(200, "GET", "/v1/batches/spring%2F27", ""))
	require.Equal(t, []int64{1, 1, 4, 0}, []int64{batch.Total, batch.Counts[sumeq.Completed], batch.SpendUSDCents, *batch.ETASeconds})

	s.Sume.Inject(sumetest.Submit, refusal(403, "insufficient_scope"))
	call(201, "POST", "/v1/requests", body("refused"))
	require.Contains(t, call(200, "GET", "/v1/requests/refused?wait=60", ""), `"state":"archived"`)
	s.Until("the status shows the hold", func() bool { return strings.Contains(call(200, "GET", "/v1/status", ""), `"reason":"forbidden"`) })
	require.Contains(t, call(200, "POST", "/v1/requests/refused/cancel", ""), `"state":"canceled"`)
	call(200, "GET", "/readyz", "")
	require.Contains(t, call(200, "GET", "/metrics", ""), `sumeq_answers_total{action="fix",call="submit",code="insufficient_scope"} 1`)

	type results struct{ Results []struct{ Status int } }
	bulk := testkit.Decode[results](t, call(200, "POST", "/v1/requests/bulk",
		`{"requests":[`+body("b")+`,`+body("b")+`,`+body(id)+`,{"id":"x","id":"y"},7,`+body("c")+`]}`))
	require.Equal(t, "{[{201} {200} {409} {400} {400} {201}]}", fmt.Sprint(bulk))
	call(400, "POST", "/v1/requests/bulk", `{"requests":[`+body("d")+`],"requests":[]}`)
	call(400, "POST", "/v1/requests/bulk", "["+strings.Repeat(body("d")+",", 1000)+body("d")+"]")
	call(404, "GET", "/v1/requests/d", "")

	for _, resp := range []testkit.Response{s.HTTP("GET", "/v1/nothing", ""), s.HTTP("DELETE", "/v1/status", "")} {
		require.Equal(t, "application/problem+json", resp.Header.Get("Content-Type"))
		require.Equal(t, resp.Status, testkit.Decode[problem](t, resp.Body).Status)
	}
}

func TestABadRequestIsRefusedByFieldWithNothingStored(t *testing.T) {
	s := newLightStack(t, sume{})
	s.Start(allow("https://hooks.example"))
	with := func(more string) string { return `{"id":"a","kind":"image","input":{},` + more + `}` }
	input := func(text string) string { return `{"id":"a","kind":"image","input":` + text + `}` }
	for text, field := range map[string]string{
		``: "request", `[]`: "request", body("a") + `x`: "request",
		`{"kind":"image","input":{}}`: "id", `{"id":7}`: "id", body(" "): "id", body(".."): "id", body("a\n"): "id", body(strings.Repeat("é", 101)): "id",
		`{"id":"a","input":{}}`: "kind", `{"id":"a","kind":"/v1/me","input":{}}`: "kind",
		`{"id":"a","kind":"image"}`: "input", input(`null`): "input", input(`"text"`): "input", input(`[]`): "input",
		input(`{"a":{"b":1,"b":2}}`): "input.a.b", input(`{"mode":"sync"}`): "input.mode", input(`{"mode":"subscribe"}`): "input.mode",
		input("{\"prompt\":\"\xff\"}"):                                           "input.prompt",
		input(`{"a":` + strings.Repeat("[", 64) + strings.Repeat("]", 64) + `}`): "input",
		input(`{"a":"` + strings.Repeat("x", 4<<20) + `"}`):                      "input",
		with(`"prority":"low"`):                                                  "prority", with(`"ID":"b"`): "ID", with(`"priority":"urgent"`): "priority",
		with(`"labels":{"n":1}`): "labels.n", with(`"run_at":"tomorrow"`): "run_at",
		with(`"run_at":"2030-01-02T00:00:00Z","expires_at":"2030-01-01T00:00:00Z"`): "expires_at",
		with(`"callback_url":"https://hooks.example.evil.example/"`):                "callback_url",
		with(`"callback_url":"https://hooks.example@evil.example/"`):                "callback_url",
		with(`"callback_url":"http://hooks.example/"`):                              "callback_url",
	} {
		resp := s.HTTP("POST", "/v1/requests", text)
		p := testkit.Decode[problem](t, resp.Body)
		assert.Equal(t, problem{400, field, p.Detail}, p, "%.100s", text)
	}
	deep := s.HTTP("POST", "/v1/requests", input(strings.Repeat(`{"a":`, 500_000)))
	require.Equal(t, 400, deep.Status)
	require.Less(t, len(deep.Body), 1000)
	require.Equal(t, 413, s.HTTP("POST", "/v1/requests", strings.Repeat(" ", 6<<20), "Expect", "100-continue").Status)
	require.Empty(t, s.Redis.Keys(t.Context(), "sumeq:r:*").Val())
	require.Equal(t, 201, s.HTTP("POST", "/v1/requests", with(`"callback_url":"https://HOOKS.example:443/x"`)).Status)
}

func TestWithoutTokensOnlyThisMachinesOwnCallsAreServed(t *testing.T) {
	s := newLightStack(t, sume{})
	s.Start()
	for _, headers := range [][]string{{"Host", "evil.example"}, {"Origin", "https://evil.example"}, {"Sec-Fetch-Site", "cross-site"}} {
		require.Equal(t, 403, s.HTTP("POST", "/v1/requests", body("a"), headers...).Status, headers)
		require.Equal(t, 403, s.HTTP("POST", "/dashboard/api/queues/sume-low:pause", "", headers...).Status, headers)
	}
	require.Equal(t, 403, s.HTTP("GET", "/v1/status", "", "Host", "evil.example").Status)
	require.Equal(t, 201, s.HTTP("POST", "/v1/requests", body("a"), "Host", "localhost:8080").Status)
}

func TestTokens(t *testing.T) {
	s := newLightStack(t, sume{})
	s.Start(func(c *config.Worker) { c.APIToken, c.AdminToken = "producer", "operator" })
	const basicOperator = "Basic YW55Om9wZXJhdG9y"
	for auth, want := range map[string][2]int{
		"": {401, 401}, "Bearer ": {401, 401}, "Bearer wrong": {401, 401},
		"Bearer producer": {200, 401}, "Bearer operator": {200, 200}, basicOperator: {200, 200},
	} {
		get := func(path string) int {
			return s.HTTP("GET", path, "", "Authorization", auth, "Host", "sumeq.internal").Status
		}
		require.Equal(t, want, [2]int{get("/v1/status"), get("/dashboard/api/queues")}, auth)
		require.Equal(t, want, [2]int{get("/metrics"), get("/dashboard/")}, auth)
		require.Equal(t, 200, get("/readyz"))
	}
	require.Equal(t, 403, s.HTTP("POST", "/v1/requests", body("a"), "Authorization", basicOperator, "Sec-Fetch-Site", "cross-site").Status)
}
