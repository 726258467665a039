//go:build long

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/testing/testkit"
)

func TestATypeScriptClientFromTheDocumentTakesARequestToItsArtifact(t *testing.T) {
	testkit.NeedProgram(t, "npm")
	s, dir := newStack(t, sume{}), t.TempDir()
	s.Start(withBothTokens)
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/typescript")))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "openapi.yaml"), []byte(s.HTTP("GET", "/openapi.yaml", "").Body), 0o600))
	out := runScript(t, dir, tokenEnv(s.URL, addCaller(s, "shop")),
		"npm ci --no-audit --no-fund --ignore-scripts",
		"npx openapi-typescript openapi.yaml -o sumeq.d.ts",
		"npx tsc --strict --module nodenext --target es2022 --types node client.mts",
		"node client.mjs")
	require.Contains(t, out, "completed "+s.Entry("hero").Artifacts[0].URL+"\n")
	require.Equal(t, `{"model":"m","prompt":"a red kite"}`, s.Sends()[0].Body)
}
