package validate

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/request"
)

func withRefs(input string) []byte {
	return []byte(strings.ReplaceAll(input, "REF", RefPrefix+strings.Repeat("a", 64)))
}

const refsAndText = `{"REF":1,"image":{"url":"REF"},"image_urls":["https://x/a.png","REF"],"metadata":{"from":"REF"},"prompt":"REF","task":"say \"REF"}`

func TestOnlyAWholeValueOutsideThePromptAndTheMetadataIsAReference(t *testing.T) {
	want := strings.NewReplacer(`"url":"REF"`, `"url":"at"`, `,"REF"]`, `,"at"]`).Replace(refsAndText)
	filled := WithAddresses(withRefs(refsAndText), func(string) string { return "at" })
	require.Equal(t, string(withRefs(want)), string(filled))
	require.Equal(t, []string{"at", "https://x/a.png", "at"}, PicturesIn(filled))

	for input, want := range map[string]string{
		`{"image_urls":["REF","REFF"]}`:                               "input.image_urls.1: must be sumeq-file:",
		`{"image_urls":["REF"` + strings.Repeat(`,"REF"`, 100) + `]}`: "more than 100 files",
	} {
		_, err := Rules{}.Check(request.Request{ID: "a", Kind: "image", Input: withRefs(input)})
		require.ErrorContains(t, err, want)
	}
}

func FuzzRefs(f *testing.F) {
	f.Add(withRefs(refsAndText))
	f.Fuzz(func(t *testing.T, input []byte) {
		c, err := Rules{}.Check(request.Request{ID: "a", Kind: "image", Input: input})
		if err != nil {
			return
		}
		filled := WithAddresses(c.Input, func(string) string { return "at" })
		require.True(t, jsontext.Value(filled).IsValid())
		require.Empty(t, RefsIn(filled))
		require.Equal(t, string(c.Input), string(WithAddresses(c.Input, func(sum string) string { return RefPrefix + sum })))
	})
}

// A take's input is part of its idempotency key, so these values can never change.
func TestEachTakeHasASeedOfItsOwn(t *testing.T) {
	for input, want := range map[string]string{
		`{"prompt":"seed","n":1.0}`:      `{"n":1.0,"prompt":"seed"}`,
		`{"seed":null}`:                  `{"seed":null}`,
		`{"seed":42}`:                    `{"seed":210316324}`,
		`{"model_params":{"seed":"42"}}`: `{"model_params":{"seed":"201553950"}}`,
	} {
		require.Equal(t, input, string(TakeInput([]byte(input), 1)))
		require.Equal(t, want, string(TakeInput([]byte(input), 2)))
	}
	require.Equal(t, `{"seed":210316325}`, string(TakeInput([]byte(`{"seed":42}`), 3)))
}
