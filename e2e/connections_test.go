package e2e

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/rig"
	"github.com/sumeq/sumeq/internal/testkit"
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

func TestAWorkerStaysSmallWhateverTheSizeOfItsCallsToSume(t *testing.T) {
	const n = 120
	padding := `"padding":"` + strings.Repeat("x", 5<<20) + `",`
	for name, reply := range map[string]func(w io.Writer, body string){
		"replies of 5 MB": func(w io.Writer, body string) { _, _ = io.WriteString(w, strings.Replace(body, `{`, `{`+padding, 1)) },
		"results of 5 MB": func(w io.Writer, body string) {
			_, _ = io.WriteString(w, strings.Replace(body, `"artifacts":[{`, padding+`"artifacts":[{`+padding, 1))
		},
		"replies that never end": func(w io.Writer, _ string) {
			for range 200 {
				if _, err := io.WriteString(w, padding); err != nil {
					return
				}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := testkit.NewReal(t, sume{Running: 200, PollHint: 2 * time.Second})
			var first sync.Map
			host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				honest := httptest.NewRecorder()
				proxyTo(s.Sume.URL).ServeHTTP(honest, r)
				maps.Copy(w.Header(), honest.Header())
				w.Header().Del("Content-Length")
				w.WriteHeader(honest.Code)
				if _, repeated := first.LoadOrStore(r.URL.Path, true); repeated || !strings.HasPrefix(r.URL.Path, "/v1/jobs/") {
					_, _ = honest.Body.WriteTo(w)
					return
				}
				reply(w, honest.Body.String())
			}))
			t.Cleanup(host.Close)
			s.Sume.Update(func(c *sume) { c.JobTime = time.Second })
			s.EnqueueMany("a", n, sumeq.Default)
			worker := s.Spawn("SUME_API_BASE_URL=" + host.URL)
			s.AwaitCount(sumeq.Completed, n)
			require.Contains(t, s.Await("a0", sumeq.Completed).Artifacts[0].URL, "image.png")
			requireSmall(t, worker)
			require.Less(t, usedMemory(s), 50<<20)
		})
	}
	t.Run("inputs of 4 MiB", func(t *testing.T) {
		const n = 100
		s := testkit.NewReal(t, sume{Running: 200}, "--appendfsync", "no")
		slow := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				_, _ = io.Copy(io.Discard, r.Body)
				time.Sleep(time.Second)
				r.Body, r.ContentLength = io.NopCloser(strings.NewReader(`{"model":"m","prompt":"p"}`)), -1
			}
			proxyTo(s.Sume.URL).ServeHTTP(w, r)
		}))
		t.Cleanup(slow.Close)
		for i := range n {
			s.Enqueue(fmt.Sprint("a", i), withInputOf(4<<20))
		}
		worker := s.Spawn("SUME_API_BASE_URL=" + slow.URL)
		s.AwaitCount(sumeq.Completed, n)
		requireSmall(t, worker)
	})
}
