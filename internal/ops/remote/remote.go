// Package remote is the door of a program that has a token: it runs each operation in a worker, over HTTP.
package remote

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/sumeq/sumeq/internal/base/loopback"
	"github.com/sumeq/sumeq/internal/base/redact"
	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/base/timing"
	"github.com/sumeq/sumeq/internal/base/traceparent"
	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/ops/wire"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

// A call is repeated for firstPatience until the worker has answered once, since its address may be wrong.
// After that it is repeated for patience, which outlasts a restart.
var firstPatience, patience = timing.Linked().Of(10 * time.Second), time.Minute

const (
	// maxAnswerBytes is several times the largest page.
	maxAnswerBytes = 256 << 20
	// A call with no answer is given up after answerTime beyond its own wait.
	// A change to a million requests takes minutes.
	answerTime, scanTime = time.Minute, 30 * time.Minute
	// uploadTime is enough for the largest file at the slowest pace that a worker allows.
	uploadTime   = 3 * time.Hour
	longestPause = 2 * time.Second
)

// Config says where the workers are, and who calls.
type Config struct {
	URL, Token string
	// URLName and TokenName are what an error calls those two.
	URLName, TokenName string
	// AllowHTTP allows plain http to a host other than loopback.
	AllowHTTP bool
}

// A Door calls the workers at one address with one token. It is safe for concurrent use.
type Door struct {
	base, token string
	urlName     string
	http        *http.Client
	answered    atomic.Bool
	waits       waits
	// life ends at Close.
	life context.Context
	end  context.CancelFunc
}

// New returns a door, which connects on first use.
func New(cfg Config) (*Door, error) {
	u, err := url.Parse(strings.TrimSpace(cfg.URL))
	token := strings.TrimSpace(cfg.Token)
	switch {
	case err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" || u.User != nil || strings.ContainsAny(cfg.URL, "?#"):
		return nil, &request.InvalidError{Field: cfg.URLName, Reason: "must be a worker's address, such as https://sumeq.example.com"}
	case u.Scheme == "http" && !cfg.AllowHTTP && !loopback.Is(u.Host):
		return nil, &request.InvalidError{
			Field:  cfg.URLName,
			Reason: "must use https, or the token would travel in the clear; plain http is for loopback, unless you allow it",
		}
	case strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r == 0x7f }):
		return nil, &request.InvalidError{Field: cfg.TokenName, Reason: "must be one line of text"}
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost, transport.MaxConnsPerHost = 64, 64
	if u.Scheme == "http" { // a proxy would see the token
		transport.Proxy = nil
	}
	d := &Door{base: strings.TrimRight(u.String(), "/"), token: token, urlName: cfg.URLName, http: &http.Client{
		Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	d.life, d.end = context.WithCancel(context.Background())
	return d, nil
}

// Close ends every wait, and closes the connections.
func (d *Door) Close() {
	d.end()
	d.waits.lanes.Wait()
	d.http.CloseIdleConnections()
}

// A failure is one try that has failed.
type failure struct {
	error
	// passing means that a repeat may succeed, and untouched that this try has surely changed nothing.
	passing, untouched bool
	// wait is what the answer asked for.
	wait time.Duration
}

// Run makes a call, and repeats it through passing faults as far as that is safe.
func (d *Door) Run(ctx context.Context, op *ops.Operation, in, out any) error {
	method, target, body, err := wire.Write(op.Route, in)
	if err != nil {
		return err
	} else if int64(len(body)) > op.MaxBody() {
		return &request.InvalidError{Field: "request", Reason: fmt.Sprintf("is larger than %d MiB; upload media, or pass it by URL", op.MaxBody()>>20)}
	}
	timeout, content := answerTime, wire.Stream{Size: int64(len(body)), Open: func() io.Reader { return bytes.NewReader(body) }}
	if waiting, may := in.(ops.Waiter); may {
		timeout += waiting.Waits()
	} else if op.Load == ops.Scan {
		timeout = scanTime
	} else if file := wire.StreamIn(in); file != nil {
		timeout, content = uploadTime, *file
	}
	var failingSince time.Time
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, longestPause) {
		f := d.try(ctx, call{timeout, method, target, content, in, out})
		if f == nil {
			return nil
		} else if ctx.Err() != nil {
			return fmt.Errorf("%w: %w", request.ErrUnavailable, ctx.Err())
		}
		failingSince = cmp.Or(failingSince, time.Now())
		limit := firstPatience
		if d.answered.Load() {
			limit = patience
		}
		switch {
		case f.passing && op.Once && !f.untouched:
			return fmt.Errorf("%w; it may have been done, so look before you repeat it", f.error)
		case !f.passing, time.Since(failingSince) > limit, f.wait > ops.MaxWait:
			return f.error
		case !repeat.Sleep(ctx, max(f.wait, pause)):
			return errors.Join(f.error, ctx.Err())
		}
	}
}

// A call is an operation's input as HTTP, and the place for its answer.
type call struct {
	timeout        time.Duration
	method, target string
	body           wire.Stream
	in, out        any
}

// take accepts an answer only if it has the shape of a worker's. A request must not count as stored because some
// other server has said 200.
func (c call) take(status int, answer []byte) bool {
	if _, wantsNothing := c.out.(*ops.Nothing); wantsNothing {
		return status == http.StatusNoContent
	}
	out := reflect.ValueOf(c.out).Elem()
	out.SetZero()
	counted, isCounted := c.out.(ops.Counted)
	if status/100 == 2 && json.Unmarshal(answer, c.out, wire.Lenient) == nil && !out.IsZero() && (!isCounted || counted.Answers(c.in)) {
		return true
	}
	out.SetZero()
	return false
}

func (d *Door) try(ctx context.Context, c call) *failure {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	req, err := http.NewRequestWithContext(ctx, c.method, d.base+c.target, c.body.Open())
	if err != nil {
		return &failure{error: err}
	}
	if req.ContentLength = c.body.Size; wire.StreamIn(c.in) == nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if d.token != "" {
		req.Header.Set("Authorization", "Bearer "+d.token)
	}
	if parent := traceparent.From(ctx); parent != "" {
		req.Header.Set(traceparent.Name, string(parent))
	}
	resp, err := d.http.Do(req)
	if err != nil {
		return d.noAnswer(err, !connected.Load())
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswerBytes))
	if err != nil {
		return d.noAnswer(err, false)
	}
	if c.take(resp.StatusCode, answer) {
		d.answered.Store(true)
		return nil
	}
	return d.refusal(resp, answer)
}

func (d *Door) noAnswer(err error, untouched bool) *failure {
	if e, wrapped := errors.AsType[*url.Error](err); wrapped {
		err = e.Err // without the URL, whose query may hold a label
	}
	dns, isDNS := errors.AsType[*net.DNSError](err)
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	if badCertificate || errors.Is(err, http.ErrSchemeMismatch) || (isDNS && dns.IsNotFound) {
		return d.noWorker(err.Error(), untouched)
	}
	return &failure{error: fmt.Errorf("%w: no worker answers at %s: %w", request.ErrUnavailable, d.base, err), passing: true, untouched: untouched}
}

// noWorker is for a sign that the address is wrong.
// Once a worker has answered there, it is a passing fault of the way to it.
func (d *Door) noWorker(why string, untouched bool) *failure {
	if why = redact.Text(why, 200); d.answered.Load() {
		return &failure{error: fmt.Errorf("%w: no worker answers at %s: %s", request.ErrUnavailable, d.base, why), passing: true, untouched: untouched}
	}
	return &failure{error: &request.InvalidError{Field: d.urlName, Reason: fmt.Sprintf("%s is not a sumeq worker: %s", d.base, why)}}
}

// refusal reads any answer but a worker's success.
func (d *Door) refusal(resp *http.Response, answer []byte) *failure {
	status, p := resp.StatusCode, &ops.Problem{}
	isProblem := json.Unmarshal(answer, p) == nil && p.Status == status
	busy := status == http.StatusTooManyRequests || status == http.StatusRequestTimeout || (status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout)
	f := &failure{error: p, passing: busy, untouched: status == http.StatusTooManyRequests || errors.Is(p, ops.ErrBusy), wait: retryAfter(resp.Header)}
	switch {
	case status/100 == 3:
		return d.noWorker("it redirects to "+resp.Header.Get("Location")+", and a token follows no redirect", true)
	case status >= 400 && isProblem && p.Code != "":
		f.passing = busy && !errors.Is(p, ledger.ErrOverShare) && !errors.Is(p, store.ErrNewer)
	case busy:
		f.error = fmt.Errorf("%w: no worker takes the call at %s: %s", request.ErrUnavailable, d.base, cmp.Or(p.Detail, resp.Status))
	case status < 400 || !isProblem || status == http.StatusNotFound || status == http.StatusMethodNotAllowed:
		return d.noWorker("it answers "+resp.Status, false)
	}
	return f
}

func retryAfter(h http.Header) time.Duration {
	text := h.Get("Retry-After")
	if at, err := http.ParseTime(text); err == nil {
		return time.Until(at)
	}
	seconds, _ := strconv.ParseInt(text, 10, 32)
	return time.Duration(seconds) * time.Second
}
