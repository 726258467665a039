package e2e

import (
	"errors"
	"io"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/testkit"
)

func TestLongCommandsShowProgressOnlyOnATerminal(t *testing.T) {
	s := newStack(t, sume{})
	s.Start()
	enqueueSheet(s, "prompt\ncat\ndog\n", "--batch", "b", "--wait").OK(t)
	for bar, args := range map[string][]string{
		"reading Sume's jobs": {"reconcile"},
		"downloading":         {"download", "--batch", "b", "--to", t.TempDir()},
	} {
		cmd := rig.Command(s.Env(), testkit.Program(t, "sumeqctl"), args...)
		terminal, err := pty.Start(cmd)
		require.NoError(t, err)
		shown, _ := io.ReadAll(terminal) // a terminal ends with an error
		require.NoError(t, errors.Join(cmd.Wait(), terminal.Close()), string(shown))
		require.Contains(t, string(shown), bar)
		require.Empty(t, s.Run("sumeqctl", args...).Err)
	}
}
