package config

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWhetherSpansAreSent(t *testing.T) {
	const otlp, good = "OTEL_EXPORTER_OTLP_", "OTEL_EXPORTER_OTLP_ENDPOINT=http://collector:4318 "
	unset := "OTEL_SDK_DISABLED= OTEL_TRACES_EXPORTER= " +
		otlp + "ENDPOINT= " + otlp + "TRACES_ENDPOINT= " + otlp + "PROTOCOL= " + otlp + "TRACES_PROTOCOL= "
	for _, c := range []struct {
		env     string
		on      bool
		refused string
	}{
		{env: ""},
		{env: otlp + "PROTOCOL=grpc"},
		{env: good + "OTEL_SDK_DISABLED=TRUE " + otlp + "PROTOCOL=grpc"},
		{env: good + "OTEL_TRACES_EXPORTER=none"},
		{env: good, on: true},
		{env: otlp + "TRACES_ENDPOINT=https://collector/spans", on: true},
		{env: good + otlp + "PROTOCOL=grpc " + otlp + "TRACES_PROTOCOL=http/json", on: true},
		{env: good + otlp + "PROTOCOL=grpc", on: true, refused: otlp + "PROTOCOL"},
		{env: otlp + "ENDPOINT=collector:4318", on: true, refused: otlp + "ENDPOINT"},
	} {
		for setting := range strings.FieldsSeq(unset + c.env) {
			name, value, _ := strings.Cut(setting, "=")
			t.Setenv(name, value)
		}
		traces := TracesFromEnv()
		assert.Equal(t, c.on, traces.On(), c.env)
		if c.refused == "" {
			assert.NoError(t, traces.check(), c.env)
		} else {
			assert.ErrorContains(t, Worker{Replica: Replica{Traces: traces}}.Check(), c.refused, c.env)
		}
	}
}
