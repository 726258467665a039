package main

import (
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/testing/clitest"
	"github.com/sumeq/sumeq/internal/testing/storetest"
	"github.com/sumeq/sumeq/sumetest"
)

func setUp(t *testing.T, env string) (*storetest.Store, *sumetest.Server) {
	s := storetest.New(t)
	sume := clitest.Setenv(t, s.URL, sumetest.Config{})
	t.Setenv("SUMEQ_LISTEN", "127.0.0.1:0")
	for setting := range strings.FieldsSeq(env) {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
	return s, sume
}

func TestAWorkerThatCannotStartSaysWhyAndTouchesNothing(t *testing.T) {
	const secret = "hush-hush"
	for _, c := range []struct {
		env, args string
		code      int
		want      []string
	}{
		{"SUME_API_KEY=", "", cli.ExitUsage, []string{"SUME_API_KEY: is required", "worker --demo"}},
		{"", "--sume-api-key-file key.txt", cli.ExitUsage, []string{"not both"}},
		{"SUME_API_KEY='" + secret + "'", "", cli.ExitUsage, []string{"no spaces or quotes"}},
		{"", "--sume-api-key " + secret, cli.ExitUsage, []string{"unknown flag"}},
		{"SUMEQ_LISTEN=:0 SUMEQ_API_TOKEN=" + secret, "", cli.ExitUsage, []string{"needs both"}},
		{"SUMEQ_API_TOKEN=" + secret + " SUMEQ_ADMIN_TOKEN=" + secret, "", cli.ExitUsage, []string{"must differ"}},
		{"SUMEQ_MAX_ATTEMPTS=0 SUMEQ_LOG_LEVEL=loud SUMEQ_MAX_USD_PER_DAY=lots", "", cli.ExitUsage,
			[]string{"SUMEQ_MAX_ATTEMPTS:", "SUMEQ_LOG_LEVEL:", "SUMEQ_MAX_USD_PER_DAY:"}},
		{"SUMEQ_MAX_ATTEMPTS=3", "--max-attempts 0", cli.ExitUsage, []string{"SUMEQ_MAX_ATTEMPTS:"}},
		{"SUMEQ_RETENTION=soon", "", cli.ExitUsage, []string{"SUMEQ_RETENTION"}},
		{"REDIS_URL=user:" + secret + "@", "", cli.ExitUsage, []string{"REDIS_URL:"}},
		{"SUMEQ_LISTEN=:0", "--demo", cli.ExitUsage, []string{"only on loopback"}},
		{"SUMEQ_MAX_ATTEMPTS=0", "--demo", cli.ExitUsage, []string{"SUMEQ_MAX_ATTEMPTS:"}},
		// These settings pass, and the embedded Redis does not.
		{"SUMEQ_RETENTION=", "", cli.ExitUnavailable, []string{"append-only file", "maxmemory-policy"}},
		{"SUMEQ_MAX_JOB=1", "", cli.ExitUnavailable, []string{"SUMEQ_MAX_JOBS"}},
	} {
		t.Run(c.env+" "+c.args, func(t *testing.T) {
			s, sume := setUp(t, c.env)
			exit := clitest.Run(t, run, "", c.args).Is(t, c.code, c.want...)
			require.NotContains(t, exit.Err, secret)
			require.True(t, s.IsEmpty())
			require.Empty(t, sume.Calls(sumetest.Account))
		})
	}
}

func TestHelpNamesTheSecretsThatHaveNoFlag(t *testing.T) {
	setUp(t, "SUME_API_KEY=")
	clitest.Run(t, run, "", "--help").Is(t, 0, "SUME_API_KEY", "SUMEQ_ADMIN_TOKEN", "--demo")
}

func TestTheDemoUsesNeitherTheRedisNorTheSumeOfItsEnvironment(t *testing.T) {
	s, sume := setUp(t, "SUMEQ_ADMIN_TOKEN=admin SUMEQ_DRAIN=0s")
	greeting := clitest.Serve(t, run, "--demo")
	console := regexp.MustCompile(`Console: (\S+)`).FindStringSubmatch(greeting)
	require.NotNil(t, console, greeting)
	require.NotContains(t, greeting, s.URL)

	resp, err := http.Get(console[1])
	require.NoError(t, err)
	defer resp.Body.Close()
	page, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, resp.StatusCode, "%s", page)
	require.True(t, s.IsEmpty())
	require.Empty(t, sume.Calls(sumetest.Account))
}
