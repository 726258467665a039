// Package traceparent carries a producer's W3C trace context from its call to the store. It imports no
// OpenTelemetry, so that the commands stay small.
package traceparent

import (
	"context"
	"strings"
)

// Name is the HTTP header's.
const Name = "traceparent"

// A Header is a valid traceparent, as VERSION-TRACE-SPAN-FLAGS. It is empty if there is none.
type Header string

// TraceID is empty if the header is.
func (h Header) TraceID() string {
	_, rest, _ := strings.Cut(string(h), "-")
	id, _, _ := strings.Cut(rest, "-")
	return id
}

type contextKey struct{}

// With returns a context whose new requests belong to that trace.
func With(ctx context.Context, h Header) context.Context {
	return context.WithValue(ctx, contextKey{}, h)
}

// From returns what With has put in a context.
func From(ctx context.Context) Header {
	h, _ := ctx.Value(contextKey{}).(Header)
	return h
}
