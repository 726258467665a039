package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	otlp "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

// A collector takes spans by OTLP over HTTP.
type collector struct {
	URL string
	mu  sync.Mutex
	got []*tracepb.Span
	// bytes is all that it was sent, and header that of the last call.
	bytes  []byte
	header http.Header
}

func newCollector(t *testing.T) *collector {
	c, mux := &collector{}, http.NewServeMux()
	mux.HandleFunc("POST /v1/traces", func(_ http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		var export otlp.ExportTraceServiceRequest
		if err != nil || !assert.NoError(t, proto.Unmarshal(body, &export)) {
			return
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.bytes, c.header = append(c.bytes, body...), r.Header
		for _, service := range export.ResourceSpans {
			for _, scope := range service.ScopeSpans {
				c.got = append(c.got, scope.Spans...)
			}
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	c.URL = server.URL
	return c
}

// spansOf returns a request's spans, in the order of their arrival.
func (c *collector) spansOf(id string) []*tracepb.Span {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.got), func(s *tracepb.Span) bool { return attribute(s, "sumeq.id") != id })
}

func (c *collector) received() (text string, lastHeader http.Header) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return string(c.bytes), c.header
}

// outline gives each span's name, with its error if it has one.
func outline(spans []*tracepb.Span) (lines []string) {
	for _, s := range spans {
		if s.Status.GetCode() == tracepb.Status_STATUS_CODE_ERROR {
			lines = append(lines, s.Name+": "+s.Status.Message)
		} else {
			lines = append(lines, s.Name)
		}
	}
	return lines
}

func attribute(s *tracepb.Span, key string) string {
	for _, a := range s.Attributes {
		if a.Key == key {
			return a.Value.GetStringValue()
		}
	}
	return ""
}
