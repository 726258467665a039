package redact

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestText(t *testing.T) {
	for text, want := range map[string]string{
		`Get "https://a.example/x?sig=1&b=2": EOF`: `Get "https://a.example/x": EOF`,
		"HTTP://a.example#token then more":         "HTTP://a.example then more",
		`{"u":"https:\/\/a.example\/x?sig=1"}`:     `{"u":"https:\/\/a.example\/x"}`,
		"redis://user:p@ss@host:6379/0":            "redis://host:6379/0",
		"key sume_live_Ab-9 is wrong. Is it?":      "key [key] is wrong. Is it?",
		"a\xffb\n\x1b[2J":                          "a\ufffdb  [2J",
	} {
		require.Equal(t, want, Message(text))
	}
	require.Equal(t, "世界…", Text("世界中", 2))
	require.Equal(t, "世界", Text("世界", 2))
}
