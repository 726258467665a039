package e2e

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/testing/testkit"
)

func TestTheScrapeExampleIsValid(t *testing.T) {
	t.Parallel()
	testkit.NeedProgram(t, "promtool")
	out, err := exec.Command("promtool", "check", "config", "--syntax-only", "../deploy/prometheus.yml").CombinedOutput()
	require.NoError(t, err, string(out))
}
