package sumeclient

import (
	"cmp"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The replies here have the shapes that Sume documents, typed out in full. They
// owe nothing to the simulator, so a guess that it shares with the client shows.

// answering returns a client whose Sume knows these paths, and refuses any other as it does to a model key.
func answering(t *testing.T, status int, bodies map[string]string) *Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, known := bodies[r.URL.Path]
		w.WriteHeader(map[bool]int{true: status, false: 403}[known])
		if !known {
			body = `{"error":{"code":"open_key_route_not_allowed","message":"no","request_id":"req_1"}}`
		}
		_, _ = io.WriteString(w, body)
	}))
	t.Cleanup(server.Close)
	return New(server.URL, func() string { return "key" })
}

func TestBothBalanceReplies(t *testing.T) {
	const open = `{"data":{"balance":7.123456,"balance_usd_micros":7123456,"usage_this_month":1.25,"usage_this_month_usd_micros":1250000,
		"currency":"USD","billing_type":"credit-based","auto_topup_setting":null}}`
	const full = `{"data":{"balance":{"available_credits":445,"available_usd":"7.12","state":"funded","updated_at":null,"invoice":null,
		"expiration":{"next_expires_at":null,"next_expiring_credits":null,"expiring_soon_days":30,"expiring_soon_credits":0}}}}`
	noDollars := strings.Replace(full, `"available_usd":"7.12",`, "", 1)
	for name, c := range map[string]struct {
		path, body string
		want       Number
	}{
		"a model key":           {"/v1/open/balance", open, Number{7.123456, true}},
		"nothing left":          {"/v1/open/balance", strings.Replace(open, "7.123456", "0", 1), Number{0, true}},
		"overdrawn":             {"/v1/open/balance", strings.Replace(open, "7.123456", "-0.5", 1), Number{0, true}},
		"not prepaid":           {"/v1/open/balance", strings.Replace(open, "credit-based", "invoice", 1), Number{}},
		"a full key":            {"/v1/balance", full, Number{7.12, true}},
		"credits alone":         {"/v1/balance", noDollars, Number{}},
		"empty":                 {"/v1/balance", strings.Replace(noDollars, "funded", "empty", 1), Number{0, true}},
		"invoiced":              {"/v1/balance", strings.Replace(full, `"invoice":null`, `"invoice":{"limit":1}`, 1), Number{}},
		"a key that reads none": {"/", "", Number{}},
	} {
		require.Equal(t, c.want, answering(t, 200, map[string]string{c.path: c.body}).Balance(t.Context()).Number, name)
	}
}

func TestTheWorkspaceReply(t *testing.T) {
	const me = `{"data":{"account":{"workspace_id":"ws_1","owner_user_id":"u_1","auth_source":"api_key",
		"api_key":{"id":"key_1","name":"prod","prefix":"sume_live_ab","scopes":[]}}}}`
	id, _ := answering(t, 200, map[string]string{"/v1/me": me}).Workspace(t.Context())
	require.Equal(t, "ws_1", id)
	id, _ = answering(t, 200, nil).Workspace(t.Context())
	require.Empty(t, id)
}

func TestTheReplyToASubmit(t *testing.T) {
	r := answering(t, 202, map[string]string{"/generate": `{"data":{"request_id":"job_1111","idempotency_hit":false,
		"job":{"id":"job_1111","type":"video_generation","status":"queued","model":"some-model","idempotency_key":"k-1",
			"communication_mode":"async","auth_source":"api_key","created_at":"2027-01-02T03:04:05.006Z","updated_at":"2027-01-02T03:04:05.106Z",
			"started_at":null,"completed_at":null,"canceled_at":null,"input":{},"result":null,"error":null,"usage_summary":null,"webhook_delivery":null},
		"status_url":"https://host/v1/jobs/job_1111/status","cancel_url":null,"cancelable":false,
		"next_action":"poll_status","next_poll_after_seconds":2,"recommended_poll_interval_seconds":2,"retry_after_seconds":null,
		"result_ready":false,"terminal":false,"usage":{"credits":25,"usd":"0.40"},"generation_limits":{},"sync":null}}`,
	}).Submit(t.Context(), "/generate", "k-1", []byte(`{}`))
	require.Nil(t, r.Refusal)
	require.Equal(t, "job_1111", r.Job.ID)
	require.False(t, r.Job.Ended())
	require.Nil(t, r.Job.Result)
	require.Equal(t, Number{2, true}, r.PollAfter)
}

func TestACompletedVideoWithAPoster(t *testing.T) {
	job := answering(t, 200, map[string]string{"/v1/jobs/job_1": `{"data":{"job":{"id":"job_1","status":"completed","error":null,
		"result":{"poster_url":"https://media.example/p.jpg","artifacts":[
			{"id":"artf_a","public_artifact_id":"artf_a","type":"video","content_type":"video/mp4","url":"https://media.example/video.mp4",
			 "visibility":"public_by_link","size_bytes":1000,"width":null,"height":null,"duration_ms":null,"checksum_sha256":"ab12"},
			{"id":"artf_b","type":"image","stage":"poster","url":"https://media.example/p.jpg"}]},
		"usage_summary":{"status":"captured","final":true,"reserved_credits":25,"captured_credits":25,"refunded_credits":0,"released_credits":0,
			"reserved_usd_cents":40,"captured_usd_cents":40,"refunded_usd_cents":0,"released_usd_cents":0}}}}`,
	}).Job(t.Context(), "job_1").Job
	cents, final := job.Cost()
	require.True(t, final)
	require.EqualValues(t, 40, *cents)
	require.Equal(t, []string{"", "poster"}, []string{job.Result.Artifacts[0].Stage, job.Result.Artifacts[1].Stage})
	require.JSONEq(t, `{"poster_url":"https://media.example/p.jpg"}`, string(job.Result.Rest))
}

func TestTheRefusalsAboutMoney(t *testing.T) {
	refusal := func(status int, body string) *Refusal {
		return answering(t, status, map[string]string{"/generate": body}).Submit(t.Context(), "/generate", "k", []byte(`{}`)).Refusal
	}
	f := refusal(402, `{"error":{"code":"insufficient_funds","message":"m","request_id":"req_22","category":"billing","retryable":false,
		"retry_after_seconds":null,"next_action":"add_funds","details":{"required_usd":"0.40","available_usd":"0.05"}}}`)
	require.Equal(t, []Number{{0.4, true}, {0.05, true}}, []Number{f.Details.RequiredUSD, f.Details.AvailableUSD})
	f = refusal(403, `{"error":{"code":"api_key_spend_limit_exceeded","message":"m","request_id":"req_22","details":
		{"limit_usd":"10.00","spend_usd":"9.90","requested_usd":"0.40","limit_reset":"daily","resets_at":"2027-01-03T00:00:00.000Z"}}}`)
	require.Equal(t, 3, f.Details.ResetsAt.Day())
}

func TestAPageOfJobsThatIsTooLargeIsAskedForInSmallerOnes(t *testing.T) {
	job := `{"id":"job_1","input":"` + strings.Repeat("x", 1<<19) + `"}`
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n, _ := strconv.Atoi(cmp.Or(r.FormValue("limit"), "1"))
		_, _ = io.WriteString(w, `{"data":{"jobs":[`+strings.Repeat(job+",", n-1)+job+`]}}`)
	}))
	defer server.Close()
	r := New(server.URL, func() string { return "key" }).List(t.Context(), 100, "")
	require.Nil(t, r.Refusal)
	require.NotEmpty(t, r.Jobs)
}
