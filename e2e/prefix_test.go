package e2e

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/testkit"
)

const publicPath = "/tools/sumeq"

// startUnderAPath starts a worker behind a proxy that strips publicPath, and serves nothing else.
// It points the stack at the proxy's root, and returns the worker's own address.
func startUnderAPath(s *testkit.Stack, changes ...func(*config.Worker)) (direct string) {
	worker := &url.URL{Scheme: "http", Host: rig.FreeAddr()}
	proxy := httptest.NewServer(http.StripPrefix(publicPath, httputil.NewSingleHostReverseProxy(worker)))
	s.T.Cleanup(proxy.Close)
	s.Start(append(changes, func(c *config.Worker) { c.Listen, c.PublicURL = worker.Host, proxy.URL+publicPath })...)
	s.URL = proxy.URL
	return worker.String()
}

func TestThePagesWorkUnderAPathThatAProxyStrips(t *testing.T) {
	s := newStack(t, sume{})
	direct := startUnderAPath(s)
	s.Enqueue("a", inBatch("b"))
	s.Await("a", sumeq.Completed)
	address := regexp.MustCompile(`(?:href|src|action)="(/[^"]*)"`)
	for _, page := range []string{
		"/", "/console", "/console/requests/a", "/console/batches/b", "/console/sign-in", "/dashboard/",
	} {
		shown := s.HTTP("GET", publicPath+page, "")
		require.Equal(t, 200, shown.Status, page)
		links := address.FindAllStringSubmatch(shown.Body, -1)
		require.NotEmpty(t, links, page)
		for _, link := range links {
			require.Regexp(t, "^"+publicPath+"/(console|dashboard)/", link[1], page)
		}
	}
	require.Contains(t, s.HTTP("GET", publicPath+"/dashboard/", "").Body, `ROOT_PATH="`+publicPath+`/dashboard"`)
	for _, s.URL = range []string{s.URL, direct} {
		style := s.HTTP("GET", publicPath+"/console/static/console.css", "")
		require.Contains(t, style.Header.Get("Content-Type"), "text/css")
	}
}
