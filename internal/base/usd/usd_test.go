package usd

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]int64{"0": 0, "25": 2500, "0.5": 50, "0.05": 5, "$12.50": 1250, "1.15": 115, "999999999.99": MaxCents - 1} {
		got, err := Parse(text)
		require.NoError(t, err, text)
		require.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "-1", "+1", "1,000", "1,5", "0.001", "1e3", "NaN", "Inf", "5 ", "ten", "1.", "1000000000", "５"} {
		_, err := Parse(text)
		require.ErrorContains(t, err, "not an amount", text)
	}
}
