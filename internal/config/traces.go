package config

import (
	"cmp"
	"errors"
	"net/url"
	"os"
	"slices"
	"strings"
)

// Traces are those of OpenTelemetry's standard variables that say whether spans are sent. Its SDK reads the rest.
type Traces struct {
	endpoint, protocol variable
	off                bool
}

// A variable is one of the environment.
type variable struct{ name, value string }

// TracesFromEnv reads the variables.
func TracesFromEnv() Traces {
	return Traces{
		endpoint: otlpVariable("ENDPOINT"), protocol: otlpVariable("PROTOCOL"),
		off: strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") || os.Getenv("OTEL_TRACES_EXPORTER") == "none",
	}
}

// otlpVariable returns the variable for traces if that is set, and otherwise the one for all signals.
func otlpVariable(suffix string) variable {
	for _, name := range []string{"OTEL_EXPORTER_OTLP_TRACES_" + suffix, "OTEL_EXPORTER_OTLP_" + suffix} {
		if value := strings.TrimSpace(os.Getenv(name)); value != "" {
			return variable{name, value}
		}
	}
	return variable{}
}

// On reports whether spans are to be sent.
func (t Traces) On() bool { return t.endpoint.value != "" && !t.off }

// check refuses what the SDK would silently replace by a default.
func (t Traces) check() error {
	if !t.On() {
		return nil
	}
	u, err := url.Parse(t.endpoint.value)
	overHTTP := slices.Contains([]string{"http/protobuf", "http/json"}, cmp.Or(t.protocol.value, "http/protobuf"))
	return errors.Join(
		require(err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https"),
			t.endpoint.name, "must be an http or https URL, such as http://collector:4318"),
		require(overHTTP, t.protocol.name, "must be http/protobuf or http/json"),
	)
}
