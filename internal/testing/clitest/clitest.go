// Package clitest calls a program's main function in the test's own process.
package clitest

import (
	"context"
	"io"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/sumetest"
)

// Setenv points the programs at a Redis and a new simulator, and hides the developer's own settings.
func Setenv(t *testing.T, redisURL string, cfg sumetest.Config) *sumetest.Server {
	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); strings.HasPrefix(name, "SUME") {
			t.Setenv(name, "")
		}
	}
	sume := sumetest.Start(cfg)
	t.Cleanup(sume.Close)
	t.Setenv("REDIS_URL", redisURL)
	t.Setenv("SUME_API_BASE_URL", sume.URL)
	t.Setenv("SUME_API_KEY", sumetest.DefaultKey)
	return sume
}

// An Exit is what a program printed, and its exit code. Err ends with the error that it returned.
type Exit struct {
	Out, Err string
	Code     int
}

// Run runs a program to its end. The arguments are split at spaces, and "" stands for an empty one.
func Run(t *testing.T, program cli.Program, stdin, args string) Exit {
	var out, errOut strings.Builder
	err := program(t.Context(), split(args), cli.IO{In: strings.NewReader(stdin), Out: &out, Err: &errOut})
	if cli.Code(err) != 0 {
		errOut.WriteString(err.Error())
	}
	return Exit{out.String(), errOut.String(), cli.Code(err)}
}

func split(args string) []string {
	words := strings.Fields(args)
	for i, word := range words {
		if word == `""` {
			words[i] = ""
		}
	}
	return words
}

// Is checks the exit code, and that each text was printed.
func (e Exit) Is(t *testing.T, code int, texts ...string) Exit {
	t.Helper()
	require.Equal(t, code, e.Code, e.Out+e.Err)
	for _, text := range texts {
		require.Contains(t, e.Out+e.Err, text)
	}
	return e
}

// Serve runs a server until the test ends, when it must stop cleanly. It returns the first thing that it prints.
func Serve(t *testing.T, program cli.Program, args string) string {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	printed, out := io.Pipe()
	var running sync.WaitGroup
	running.Go(func() {
		err := program(ctx, split(args), cli.IO{Out: out, Err: io.Discard})
		assert.NoError(t, err)
		_ = out.CloseWithError(err)
	})
	t.Cleanup(func() { stop(); running.Wait() })
	greeting := make([]byte, 4096)
	n, err := printed.Read(greeting)
	require.NoError(t, err)
	running.Go(func() { _, _ = io.Copy(io.Discard, printed) })
	return string(greeting[:n])
}
