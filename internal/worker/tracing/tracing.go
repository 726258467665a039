// Package tracing sends a request's spans to an OTLP collector, under its producer's span. Spans wait in a bounded
// queue, which drops them when it is full, so no request waits for the collector.
package tracing

import (
	"context"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/sumeq/sumeq/internal/base/redact"
)

// A Tracer records spans. A nil Tracer records none.
type Tracer struct {
	provider *sdk.TracerProvider
	spans    trace.Tracer
}

// Start returns a tracer that goes by OpenTelemetry's standard variables. It connects on first use.
func Start(ctx context.Context, log zerolog.Logger) (*Tracer, error) {
	captureLogs(log)
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, err
	}
	service, err := resource.New(ctx,
		resource.WithAttributes(semconv.ServiceName("sumeq")), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		return nil, err
	}
	// It is not made the global provider, or the S3 library would add spans of its own, with their error texts.
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(service))
	return &Tracer{provider, provider.Tracer("github.com/sumeq/sumeq")}, nil
}

// captureLogs sends OpenTelemetry's complaints, for the whole process, through log.
func captureLogs(log zerolog.Logger) {
	log = log.Sample(&zerolog.BurstSampler{Burst: 3, Period: time.Minute})
	warn := func(text string) { log.Warn().Str("error", redact.Message(text)).Msg("cannot send spans") }
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { warn(err.Error()) }))
	withoutValues := func([]any) []any { return nil } // one may be the collector's token
	otel.SetLogger(funcr.New(func(_, text string) { warn(text) }, funcr.Options{RenderArgsHook: withoutValues}))
}

// Stop sends the spans that wait, and drops those that the collector has not taken within patience.
func (t *Tracer) Stop(patience time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := t.provider.Shutdown(ctx); err != nil {
		otel.Handle(err)
	}
}
