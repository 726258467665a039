package validate

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestThePriceKeyFollowsWhatDecidesThePrice(t *testing.T) {
	for _, c := range []struct {
		kind, a, b string
		same       bool
	}{
		{"image", `{"model":"m","prompt":"a","seed":1}`, `{"metadata":{"n":1},"model":"m","prompt":"b"}`, true},
		{"video", `{"image_url":"https://a","model":"m"}`, `{"image_url":"https://b","model":"m"}`, true},
		{"image", `{"image_urls":["a","b"]}`, `{"image_urls":["c","d"]}`, true},
		{"image", `{"image_urls":["a","b"]}`, `{"image_urls":["a"]}`, false},
		{"video", `{"image_url":"https://a"}`, `{"image_url":null}`, false},
		{"image", `{"model":"m"}`, `{"model":"n"}`, false},
		{"image", `{"quality":"low"}`, `{}`, false},
		{"video", `{"duration":5}`, `{"duration":10}`, false},
		{"video", `{"video_url":"https://a"}`, `{"video_url":"https://b"}`, false},
		{"image", `{"new_field":1}`, `{"new_field":2}`, false},
		{"speech", `{"prompt":"hi"}`, `{"prompt":"a long story"}`, false},
	} {
		require.Equal(t, c.same, PriceKey(c.kind, []byte(c.a)) == PriceKey(c.kind, []byte(c.b)), "%+v", c)
	}
	require.NotEqual(t, PriceKey("image", []byte(`{}`)), PriceKey("video", []byte(`{}`)))
}
