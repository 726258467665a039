package sumetest

import (
	"bytes"
	"cmp"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// An answer is an HTTP reply before it is encoded.
type answer struct {
	status     int
	data       *data
	err        *apiError
	retryAfter string
}

func refuse(status int, code, message string) answer {
	return answer{status: status, err: &apiError{Code: code, Message: message, Retryable: jsontext.Value("false")}}
}

func (a answer) retryIn(wait time.Duration) answer {
	a.retryAfter = wholeSeconds(wait)
	a.err.Retryable, a.err.RetryAfter = jsontext.Value("true"), jsontext.Value(a.retryAfter)
	return a
}

func wholeSeconds(d time.Duration) string { return strconv.Itoa(int(math.Ceil(d.Seconds()))) }

type handler func(c Call, r *http.Request) answer

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /v1/{router}/generate", s.serve(Submit, s.submit))
	mux.Handle("GET /v1/jobs", s.serve(List, s.list))
	mux.Handle("GET /v1/jobs/{job}", s.serve(GetJob, s.withJob(s.getJob)))
	mux.Handle("GET /v1/jobs/{job}/status", s.serve(Status, s.withJob(s.status)))
	mux.Handle("GET /v1/jobs/{job}/result", s.serve(Result, s.withJob(s.result)))
	mux.Handle("POST /v1/jobs/{job}/cancel", s.serve(Cancel, s.withJob(s.cancel)))
	mux.Handle("GET /v1/open/balance", s.serve(Balance, s.modelKeyBalance))
	mux.Handle("GET /v1/balance", s.serve(Balance, s.fullKeyBalance))
	mux.Handle("GET /v1/me", s.serve(Account, s.account))
	mux.Handle("POST /v1/open/estimate", s.serve(Estimate, s.estimate))
	mux.Handle("POST /v1/files/generate-upload-url", s.serve(UploadURL, s.uploadURL))
	mux.HandleFunc("PUT /storage/{asset}", s.put)
	mux.HandleFunc("GET /assets/{asset}/source", s.serveAsset)
	mux.HandleFunc("GET /media/{job}/{name}", s.download)
	mux.Handle("/", s.serve("", func(Call, *http.Request) answer { return refuse(404, "not_found", "No such route.") }))
	return mux
}

func (s *Server) serve(op Op, handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		var input struct {
			Model  string `json:"model"`
			Prompt string `json:"prompt"`
		}
		if op == Submit || op == Estimate {
			_ = json.Unmarshal(body, &input) // submit refuses a bad body
		}
		c := Call{
			Op: op, IdempotencyKey: r.Header.Get("Idempotency-Key"), Kind: strings.TrimSuffix(r.PathValue("router"), "-router"),
			Body: string(body), Model: input.Model, Prompt: input.Prompt, JobID: r.PathValue("job"),
		}
		a, fault := s.decide(&c, r, w.Header(), handle)
		s.delay(r, fault)
		write(w, a, fault)
	}
}

func (s *Server) delay(r *http.Request, fault Fault) {
	if fault.Delay > 0 {
		select {
		case <-time.After(fault.Delay):
		case <-r.Context().Done():
		case <-s.open.Done():
		}
	}
}

// decide answers a call and logs it, under the lock.
func (s *Server) decide(c *Call, r *http.Request, h http.Header, handle handler) (a answer, fault Fault) {
	c.At = s.lock()
	defer s.mu.Unlock()
	if j := s.byID[c.JobID]; j != nil {
		c.Model = j.Model
	}
	c.RequestID = "req_" + strconv.Itoa(len(s.calls)+1)
	h.Set("X-Sume-Request-Id", c.RequestID)
	// The key must be in exactly one of the two headers.
	bearer, apiKey := r.Header.Get("Authorization"), r.Header.Get("X-Api-Key")
	c.Keyed = (bearer == "Bearer "+s.cfg.Key && apiKey == "") || (bearer == "" && apiKey == s.cfg.Key)
	if a = s.admit(*c, r, h); a.err == nil {
		fault = s.faultFor(*c)
		if fault.Accept || (fault.Status == 0 && !fault.Drop) {
			a = handle(*c, r)
		}
		if fault.Status != 0 {
			a = fault.answer(a)
		}
		if c.Op == Submit && a.err == nil {
			fault.Delay += s.cfg.SubmitTime
		}
		if b := s.keys[c.IdempotencyKey]; b != nil && b.at.Equal(c.At) {
			b.inProgress = fault.Delay + fault.Linger
			if fault.FailJob && b.job != nil {
				b.job.plan.Fail = true
			}
		}
	}
	c.Status, c.RetryAfter = a.status, a.retryAfter
	if a.err != nil {
		a.err.RequestID, c.Code = c.RequestID, a.err.Code
	}
	s.calls = append(s.calls, *c)
	return a, fault
}

// admit checks the key and the budget.
func (s *Server) admit(c Call, r *http.Request, h http.Header) answer {
	now := c.At
	b, limit := &s.reads, s.cfg.Reads
	switch {
	case !c.Keyed && c.Op == Estimate:
		b, limit = &s.keyless, keylessWrites
	case !c.Keyed:
		return refuse(401, "unauthorized", "The API key is not valid.")
	case r.Method == http.MethodPost:
		b, limit = &s.writes, s.cfg.Writes
	}
	ok, remaining, reset := b.take(now, limit, &s.cfg)
	if !s.cfg.HideLimits {
		h.Set("Ratelimit-Limit", strconv.Itoa(limit))
		h.Set("Ratelimit-Remaining", strconv.Itoa(remaining))
		h.Set("Ratelimit-Reset", wholeSeconds(reset))
	}
	if !ok {
		return refuse(429, "rate_limited", "Too many requests.").retryIn(reset)
	}
	return answer{}
}

func (f Fault) answer(replaced answer) answer {
	a := answer{status: f.Status, retryAfter: f.RetryAfter}
	if f.Code != "" {
		a.err = &apiError{
			Code: f.Code, Message: cmp.Or(f.Message, "A scripted fault."),
			Retryable: jsontext.Value(f.Retryable), RetryAfter: jsontext.Value(f.BodyHint), Details: jsontext.Value(f.Details),
		}
		if f.NameJob && replaced.data != nil && replaced.data.Job != nil {
			a.err.Details = encode(details{JobID: replaced.data.Job.ID})
		}
	}
	return a
}

func write(w http.ResponseWriter, a answer, f Fault) {
	if f.Drop {
		panic(http.ErrAbortHandler)
	}
	body := []byte(f.Body)
	if a.data != nil || a.err != nil {
		w.Header().Set("Content-Type", "application/json")
		body = encode(envelope{a.data, a.err})
	}
	if a.retryAfter != "" {
		w.Header().Set("Retry-After", a.retryAfter)
	}
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(a.status)
	if f.Cut {
		cutShort(w, bytes.NewReader(body[:len(body)/2]))
	}
	_, _ = w.Write(body)
}

// cutShort sends the start of a body and closes the connection. It does not return.
func cutShort(w http.ResponseWriter, start io.Reader) {
	_, _ = io.Copy(w, start)
	_ = http.NewResponseController(w).Flush()
	panic(http.ErrAbortHandler)
}

func encode[T any](v T) jsontext.Value {
	text, err := json.Marshal(v, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic("sumetest: a Fault holds invalid JSON: " + err.Error())
	}
	return text
}
