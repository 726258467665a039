package store

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/validate"
)

func TestTheProbePassesOnTheEmbeddedRedisAndLeavesNothing(t *testing.T) {
	server := miniredis.RunT(t)
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer rdb.Close()
	require.NoError(t, New(rdb, validate.Rules{}).Prove(t.Context()))
	require.Empty(t, server.Keys())
}

func TestTheProbeHasEveryCommandOfOurScripts(t *testing.T) {
	scripts, err := filepath.Glob("../*/*.lua")
	require.NoError(t, err)
	require.NotEmpty(t, scripts)
	called := regexp.MustCompile(`redis\.p?call\('([A-Z]+)'`)
	for _, script := range scripts {
		source, err := os.ReadFile(script)
		require.NoError(t, err)
		for _, match := range called.FindAllStringSubmatch(string(source), -1) {
			require.Contains(t, probeArgs, match[1], "%s calls it, so add it to probeCommands", script)
		}
	}
}
