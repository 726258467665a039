// Package sumeclient speaks Sume's HTTP API. Each call is one attempt, and a
// failed one is described by a Refusal. What to do about it is decided elsewhere.
package sumeclient

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"iter"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/sumeq/sumeq/internal/base/timing"
)

const (
	// Sume's own clients allow the same: a submit has been seen to take ten seconds.
	submitTimeout = 60 * time.Second
	readTimeout   = 20 * time.Second

	// An HTTP/2 connection carries all calls, and a load balancer can drop it
	// without a word. One that is silent for pingAfter is pinged, and closed after pingTimeout more.
	pingAfter   = 10 * time.Second
	pingTimeout = 5 * time.Second
)

// A Client calls one Sume host with one workspace's key.
type Client struct {
	base string
	key  func() string
	http *http.Client
	// largeReplies has a token for each large reply in memory.
	largeReplies chan struct{}
}

// New returns a client for base, which has no /v1 at its end. It asks key
// before each call, so the key can be rotated.
func New(base string, key func() string) *Client {
	return &Client{base: base, key: key, http: NewHTTPClient(), largeReplies: make(chan struct{}, maxLargeReplies)}
}

// NewHTTPClient returns an HTTP client that follows no redirect, so that a
// credential or a signed body reaches only the address that it was meant for.
func NewHTTPClient() *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 1024, 1024
	// Shorter than load balancers keep them, so a send seldom meets a closed connection.
	transport.IdleConnTimeout = 30 * time.Second
	haste := timing.Linked()
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: haste.Of(pingAfter), PingTimeout: haste.Of(pingTimeout)}
	return &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// Close drops the idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// KeyMark is the mark of the key in force.
func (c *Client) KeyMark() string { return Mark(c.key()) }

// Mark tells API keys apart, and is too short to reveal one.
func Mark(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:3])
}

// Submit posts body to route under an idempotency key. A reply that was not refused names a job.
func (c *Client) Submit(ctx context.Context, route, key string, body []byte) Reply {
	return c.send(ctx, call{
		method: http.MethodPost, path: route, apiKey: c.key(), idempotencyKey: key, body: body, timeout: submitTimeout,
	}).require(Reply.namesJob)
}

// Status reads a job's state and Sume's poll hint.
func (c *Client) Status(ctx context.Context, jobID string) Reply {
	return c.get(ctx, jobPath(jobID)+"/status").require(Reply.hasStatus)
}

// Job reads a job with its result, error and cost.
func (c *Client) Job(ctx context.Context, jobID string) Reply {
	return c.get(ctx, jobPath(jobID)).require(Reply.hasStatus)
}

// Result reads a completed job's artifacts. Job.Result is nil when Sume has none.
func (c *Client) Result(ctx context.Context, jobID string) Reply {
	return c.get(ctx, jobPath(jobID)+"/result").require(func(r Reply) bool { return r.Job.Result != nil || r.hasStatus() || r.namesJob() })
}

// Cancel asks Sume to drop a job that has not started.
func (c *Client) Cancel(ctx context.Context, jobID string) Reply {
	return c.send(ctx, call{method: http.MethodPost, path: jobPath(jobID) + "/cancel", apiKey: c.key(), timeout: readTimeout}).require(Reply.hasStatus)
}

// MaxPage is the most jobs that a page of the list can have.
const MaxPage = 100

// List reads one page of the workspace's jobs, newest first. Each job repeats its
// input, so a page that is too large is asked for again with fewer jobs.
func (c *Client) List(ctx context.Context, limit int, after string) Reply {
	query := url.Values{"limit": {strconv.Itoa(limit)}}
	if after != "" {
		query.Set("starting_after", after)
	}
	r := c.get(ctx, "/v1/jobs?"+query.Encode()).require(func(r Reply) bool { return r.Jobs != nil })
	if r.bodyBytes > maxReplyBytes && limit > 1 {
		return c.List(ctx, max(1, limit/6), after)
	}
	return r
}

// Pages walks the job list, asking read for the page after each cursor.
// It ends after the last page, or after a refusal.
func Pages(read func(after string) Reply) iter.Seq[Reply] {
	return func(yield func(Reply) bool) {
		for cursor := ""; ; {
			page := read(cursor)
			if page.Refusal == nil && cursor != "" && page.NextCursor == cursor {
				page = page.failed(CodeUnreadable, "the job list does not advance")
			}
			if cursor = page.NextCursor; !yield(page) || page.Refusal != nil || cursor == "" {
				return
			}
		}
	}
}

func jobPath(id string) string { return "/v1/jobs/" + url.PathEscape(id) }

func (c *Client) get(ctx context.Context, path string) Reply {
	return c.send(ctx, call{method: http.MethodGet, path: path, apiKey: c.key(), timeout: readTimeout})
}

// A call is one HTTP request. The keys and the body may be empty.
type call struct {
	method, path           string
	apiKey, idempotencyKey string
	body                   []byte
	timeout                time.Duration
}

func (c *Client) send(ctx context.Context, k call) Reply {
	ctx, cancel := context.WithTimeout(ctx, k.timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, k.method, c.base+k.path, bytes.NewReader(k.body))
	if err != nil {
		return Reply{}.failed(CodeUnreachable, err.Error())
	}
	req.Header.Set("User-Agent", "sumeq")
	if k.apiKey != "" {
		req.Header.Set("Authorization", "Bearer "+k.apiKey)
	}
	if k.body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if k.idempotencyKey != "" {
		req.Header.Set("Idempotency-Key", k.idempotencyKey)
		// With GetBody, net/http would resend by itself: uncounted, and with no wait.
		req.GetBody = nil
	}
	resp, err := c.http.Do(req)
	if err != nil {
		if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
			return Reply{}.failed(CodeUnreachable, err.Error())
		}
		return Reply{}.failed(CodeNoReply, err.Error())
	}
	defer resp.Body.Close()
	reply := c.read(ctx, resp)
	reply.KeyMark = Mark(k.apiKey)
	reply.Refusal.hide(k.apiKey)
	reply.Job.Error.hide(k.apiKey)
	return reply
}
