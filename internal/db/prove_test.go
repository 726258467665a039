package db

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/testing/redistest"
)

func TestTheProbeLeavesNothing(t *testing.T) {
	rdb := redistest.New(t)
	require.NoError(t, New(rdb).Prove(t.Context()))
	require.Zero(t, rdb.DBSize(t.Context()).Val())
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
