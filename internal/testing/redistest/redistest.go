// Package redistest gives a unit test a real Redis. It imports none of the packages that keep data there.
package redistest

import (
	"os"
	"os/exec"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/testing/rig"
)

// New starts a Redis that lasts until the test ends. It skips the test if there is no redis-server.
func New(t *testing.T) *redis.Client {
	if _, err := exec.LookPath("redis-server"); err != nil && os.Getenv("SUMEQ_TEST_NO_SKIP") == "" {
		t.Skip("this test needs redis-server on PATH")
	}
	server, err := rig.StartRedis(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(server.Close)
	return server.Client
}
