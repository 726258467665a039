package tracing

import (
	"cmp"
	"regexp"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/sumeq/sumeq/internal/base/redact"
	"github.com/sumeq/sumeq/internal/base/traceparent"
	"github.com/sumeq/sumeq/internal/base/traceparent/w3c"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/request"
)

// A span is a stretch of one request's time that is over. It has names and codes, and never a message or a URL:
// an error's text may quote the prompt or a signed link.
type span struct {
	name        string
	kind        trace.SpanKind
	from, until time.Time
	// failure is a code, or empty if all went well.
	failure string
	// names become attributes, unless they are empty.
	names map[string]string
}

// Ended records the wait of a request that has just ended, and its job if it has one.
func (t *Tracer) Ended(r *lifecycle.Request) {
	due, started := r.Wait()
	last := span{name: "wait", from: due, until: started}
	if r.JobID != "" {
		t.recordFor(r, last)
		last = span{name: "job", from: started, until: r.EndedAt}
	}
	last.names = map[string]string{"sumeq.state": string(r.State), "sume.job_id": r.JobID}
	if r.Stopped() && r.Error != nil {
		last.failure = cmp.Or(r.Error.Code, string(r.State))
	}
	t.recordFor(r, last)
}

// Sent records one send to Sume.
func (t *Tracer) Sent(r *lifecycle.Request, sent lifecycle.Sent, until time.Time) {
	s := span{name: "send", kind: trace.SpanKindClient, from: sent.At, until: until}
	s.names = map[string]string{"sume.request_id": sent.Reply.RequestID(), "sume.job_id": sent.Reply.Job.ID}
	if f := sent.Reply.Refusal; f != nil {
		s.failure, s.names["sume.request_id"] = cmp.Or(f.Code, "refused"), f.RequestID
	}
	t.recordFor(r, s)
}

// Copied records one attempt to copy a request's artifacts.
func (t *Tracer) Copied(r *lifecycle.Request, fault lifecycle.CopyFault, from, until time.Time) {
	t.recordFor(r, span{name: "copy", from: from, until: until, failure: string(fault)})
}

// CalledBack records one attempt to deliver a callback.
func (t *Tracer) CalledBack(p queue.Payload, d request.Delivery, from, until time.Time) {
	s := span{name: "callback", kind: trace.SpanKindClient, from: from, until: until}
	if d.State != request.DeliveryDelivered {
		s.failure = "not_delivered"
	}
	t.record(p.Traceparent, p.ID, p.CallerName(), s)
}

func (t *Tracer) recordFor(r *lifecycle.Request, s span) {
	t.record(r.Traceparent, r.ID, r.Caller, s,
		attribute.String("sumeq.priority", string(r.Priority)), attribute.String("sumeq.model", oneWord(r.Model)))
}

func (t *Tracer) record(parent traceparent.Header, id, caller string, s span, more ...attribute.KeyValue) {
	if t == nil || parent == "" {
		return
	}
	_, recorded := t.spans.Start(w3c.Context(parent), "sumeq."+s.name,
		trace.WithTimestamp(s.from), trace.WithSpanKind(s.kind), trace.WithAttributes(more...))
	recorded.SetAttributes(attribute.String("sumeq.id", redact.Message(id)), attribute.String("sumeq.caller", caller))
	for key, name := range s.names {
		if name != "" {
			recorded.SetAttributes(attribute.String(key, oneWord(name)))
		}
	}
	if s.failure != "" {
		recorded.SetStatus(codes.Error, oneWord(s.failure))
	}
	recorded.End(trace.WithTimestamp(s.until))
}

var word = regexp.MustCompile(`^[\w./-]{0,100}$`)

// oneWord keeps out a sentence or a URL that has come in place of a name.
func oneWord(name string) string {
	if word.MatchString(name) {
		return name
	}
	return "other"
}
