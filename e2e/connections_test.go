package e2e

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/testing/rig"
)

// proxyTo relays calls to a server on loopback.
func proxyTo(target string) *httputil.ReverseProxy {
	u, _ := url.Parse(target)
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(u) }, Transport: &http.Transport{DisableKeepAlives: true}, ErrorLog: log.New(io.Discard, "", 0),
	}
}

// behindBalancer serves target over HTTP/2 and TLS, through a link. The setting makes a worker trust the certificate.
func behindBalancer(t *testing.T, target string) (link *rig.Link, setting string) {
	server := httptest.NewUnstartedServer(proxyTo(target))
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	link, err := rig.StartLink(server.Listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(link.Close)
	path := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	return link, "SSL_CERT_FILE=" + path
}

func TestAConnectionThatDiesSilentlyIsReplaced(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux reads SSL_CERT_FILE")
	}
	for _, peer := range []string{"Sume", "a receiver"} {
		t.Run(peer, func(t *testing.T) {
			s := newRealStack(t, sume{})
			toSume, trust := behindBalancer(t, s.Sume.URL)
			toHook, _ := behindBalancer(t, newReceiver(t, nil).URL) // httptest has one certificate
			hook := "https://" + toHook.Addr
			s.Spawn(trust, "SUME_API_BASE_URL=https://"+toSume.Addr, "SUMEQ_CALLBACK_ALLOW="+hook, "SUMEQ_CALLBACK_SECRET="+callbackSecret)
			s.Enqueue("before", callbackTo(hook))
			awaitDelivery(s, "before", "delivered")

			map[string]*rig.Link{"Sume": toSume, "a receiver": toHook}[peer].Silence()
			s.Enqueue("after", callbackTo(hook))
			awaitDelivery(s, "after", "delivered")
			s.RequireCharges(2)
		})
	}
}

func TestAWorkerReachesSumeAndAReceiverThroughAProxy(t *testing.T) {
	s := newRealStack(t, sume{})
	servers := map[string]string{"sume.invalid": s.Sume.URL, "shop.invalid": newReceiver(t, nil).URL}
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Host = strings.TrimPrefix(servers[r.In.Host], "http://")
	}})
	t.Cleanup(proxy.Close)
	const hook = "http://shop.invalid"
	s.Spawn("HTTP_PROXY="+proxy.URL, "SUME_API_BASE_URL=http://sume.invalid", "SUMEQ_CALLBACK_ALLOW="+hook, "SUMEQ_CALLBACK_SECRET="+callbackSecret)
	s.Enqueue("a", callbackTo(hook))
	require.Equal(t, sumeq.Completed, awaitDelivery(s, "a", "delivered").State)
}
