// Package w3c converts between a traceparent and OpenTelemetry's context. It uses OpenTelemetry's API, and not its SDK.
package w3c

import (
	"context"

	"go.opentelemetry.io/otel/propagation"

	"github.com/sumeq/sumeq/internal/base/traceparent"
)

// OfSpan returns the header that names ctx's span, if it has one.
func OfSpan(ctx context.Context) traceparent.Header {
	headers := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, headers)
	return traceparent.Header(headers[traceparent.Name])
}

// Context returns a context in which the span that a header names is the parent.
func Context(h traceparent.Header) context.Context {
	return propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{traceparent.Name: string(h)})
}

// Parse returns the empty header for a text that is not valid.
func Parse(text string) traceparent.Header { return OfSpan(Context(traceparent.Header(text))) }
