package e2e

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/testkit"
)

// blocks returns a guide's code blocks in one language.
func blocks(t *testing.T, guide, language string) (all []string) {
	t.Helper()
	text, err := os.ReadFile("../docs/guides/" + guide + ".md")
	require.NoError(t, err)
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		all = append(all, block[1])
	}
	require.NotEmpty(t, all)
	return all
}

// runScript runs commands in a folder, with the programs on PATH, and returns what they print. Each must succeed.
func runScript(t *testing.T, dir string, env []string, commands ...string) string {
	t.Helper()
	path := "PATH=" + filepath.Dir(testkit.Program(t, "sumeqctl")) + ":" + os.Getenv("PATH")
	cmd := rig.Command(append(env, path), "bash", "-euo", "pipefail", "-c", strings.Join(commands, "\n"))
	cmd.Dir, cmd.WaitDelay = dir, time.Second
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, string(out))
	return string(out)
}

var markdownLink = regexp.MustCompile(`\]\(([^):#]*)(#[^)]*)?\)`)

func TestEveryLinkInTheDocsLeadsSomewhere(t *testing.T) {
	var pages []string
	for _, pattern := range []string{"../*.md", "../docs/*.md", "../docs/guides/*.md"} {
		found, err := filepath.Glob(pattern)
		require.NoError(t, err)
		pages = append(pages, found...)
	}
	require.Greater(t, len(pages), 20)
	asAnchor := strings.NewReplacer(" ", "-", ",", "", "'", "", "`", "")
	for _, page := range pages {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, link := range markdownLink.FindAllStringSubmatch(string(text), -1) {
			target, err := os.ReadFile(filepath.Join(filepath.Dir(page), cmp.Or(link[1], filepath.Base(page))))
			require.NoError(t, err, page)
			if anchor := link[2]; anchor != "" {
				require.True(t, strings.Contains(asAnchor.Replace(strings.ToLower(string(target))), "#-"+anchor[1:]+"\n"), "%s links to %s", page, link[0])
			}
		}
	}
}

func docPage(t *testing.T, name string) string {
	text, err := os.ReadFile("../docs/" + name)
	require.NoError(t, err)
	return string(text)
}
