package e2e

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/testing/testkit"
)

// signIn posts the sign-in form, and does not follow its answer.
func signIn(s *testkit.Stack, token, next string, headers ...string) (status int, header http.Header) {
	s.T.Helper()
	form := url.Values{"token": {token}, "next": {next}}.Encode()
	call, err := http.NewRequestWithContext(s.T.Context(), "POST", s.URL+"/console/sign-in", strings.NewReader(form))
	require.NoError(s.T, err)
	call.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		call.Header.Set(headers[i], headers[i+1])
	}
	call.Close = true
	reply, err := http.DefaultTransport.RoundTrip(call)
	require.NoError(s.T, err)
	require.NoError(s.T, reply.Body.Close())
	return reply.StatusCode, reply.Header
}

func cookieOf(s *testkit.Stack, token string) string {
	s.T.Helper()
	status, header := signIn(s, token, "")
	require.Equal(s.T, 303, status)
	cookie, _, _ := strings.Cut(header.Get("Set-Cookie"), ";")
	return cookie
}

func TestASignInOpensThePagesOfEveryWorkerUntilItsTokenEnds(t *testing.T) {
	s := newStack(t, sume{})
	shop := addCaller(s, "shop")
	s.Start(withBothTokens)
	const html = "text/html"

	asked := s.HTTP("GET", "/console/batches?state=done", "", "Accept", html)
	require.Equal(t, 401, asked.Status)
	require.Contains(t, asked.Body, `name="next" value="/console/batches?state=done"`)
	require.Equal(t, "Bearer", asked.Header.Get("WWW-Authenticate"), "a browser shows the page")
	require.Contains(t, s.HTTP("GET", "/console/", "").Header.Get("WWW-Authenticate"), "Basic", "a program is asked as it expects")
	require.Contains(t, asked.Body, "data-typed")
	require.NotContains(t, s.HTTP("GET", "/console/", "", "Accept", html, "Sec-Fetch-Site", "cross-site").Body, "data-typed")
	require.Equal(t, 200, s.HTTP("GET", "/console/static/console.css", "").Status)
	wrong := s.HTTP("POST", "/console/sign-in", "token=wrong", "Content-Type", "application/x-www-form-urlencoded")
	require.Contains(t, textOf(wrong), "That token is unknown, or has ended.")
	require.Empty(t, wrong.Header.Get("Set-Cookie"))
	status, _ := signIn(s, shop, "", "Sec-Fetch-Site", "cross-site")
	require.Equal(t, 403, status)
	for next, want := range map[string]string{
		"/console/spend?month=2027-01": "/console/spend?month=2027-01", "/dashboard/": "/dashboard/",
		"https://elsewhere.example/console/": "/console/", "//elsewhere.example": "/console/", "/console/\r\nX: y": "/console/",
	} {
		_, header := signIn(s, " "+shop+"\n", next, "X-Forwarded-Proto", "https")
		require.Equal(t, want, header.Get("Location"))
		require.Regexp(t, `; HttpOnly; Secure; SameSite=Strict$`, header.Get("Set-Cookie"))
	}

	team, admin := cookieOf(s, shop), cookieOf(s, "admin")
	require.NotContains(t, team, shop)
	s.Start(withBothTokens)
	get := func(cookie, path string) testkit.Response {
		return s.HTTP("GET", path, "", "Cookie", cookie, "Accept", html)
	}
	require.Contains(t, textOf(get(team, "/console/")), "Team shop")
	require.Contains(t, textOf(get(team, "/dashboard/")), "This page needs an operator's token.")
	require.Equal(t, 200, get(admin, "/dashboard/api/queues").Status)
	require.Equal(t, 401, get(admin, "/v1/status").Status, "the API takes no cookie")
	require.Equal(t, 401, get(admin[:len(admin)-4], "/console/").Status)
	require.Equal(t, 403, s.HTTP("POST", "/console/actions/pause?caller=shop", "", "Cookie", admin, "Sec-Fetch-Site", "same-site").Status)

	s.Run("sumeqctl", "caller", "rotate", "shop", "--overlap", "0s").OK(t)
	s.Until("the sign-in ends", func() bool { return get(team, "/console/").Status == 401 })
	require.Contains(t, textOf(get(team, "/console/")), "The token that you signed in with has ended.")
	s.Start(func(c *config.Worker) { c.AdminToken = "another" })
	require.Equal(t, 401, get(admin, "/console/").Status)
	require.Equal(t, 401, s.HTTP("GET", "/console/", "").Status, "an API that is open to loopback opens no page")
	status, _ = signIn(s, "wrong", "")
	require.Equal(t, 401, status)
}
