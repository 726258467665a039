package validate

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/request"
)

func check(t *testing.T, id, kind, input string) Checked {
	t.Helper()
	c, err := Rules{}.Check(request.Request{ID: id, Kind: kind, Input: json.RawMessage(input)})
	require.NoError(t, err, input)
	return c
}

// The keys were worked out apart from this code, with Python's uuid.uuid5.
// If this fails, every id that users have enqueued would buy again.
func TestKeysNeverChange(t *testing.T) {
	c := check(t, "sku/é", "image", `{ "prompt": "\u003ca\u003e \"é\" \/ \u2028\n", "model": "m", "n": {"b": [1.0, 1e2], "a": -0} }`)
	require.Equal(t, "{\"model\":\"m\",\"n\":{\"a\":-0,\"b\":[1.0,1e2]},\"prompt\":\"<a> \\\"é\\\" / \u2028\\n\"}", string(c.Input))
	require.Equal(t, "ed8be090-31c6-50f2-9efe-0d9b77ec1319", c.Key)
	require.Equal(t, "02b8a25e-bfa4-5ef0-a32c-ff0d83482eb6", NthKey(c.Key, 1))
}

// spell writes the JSON value that shape describes, with the key order, spacing and escapes that style picks.
func spell(shape, style *rand.Rand, depth int) string {
	space := func() string { return []string{"", " ", "\n\t"}[style.IntN(3)] }
	text := func(s string) string {
		out := `"`
		for _, r := range s {
			if style.IntN(2) == 0 {
				out += fmt.Sprintf(`\u%04x`, r)
			} else {
				out += string(r)
			}
		}
		return out + `"`
	}
	kind := shape.IntN(4)
	if depth == 0 {
		kind = 0
	} else if depth > 3 {
		kind = 2 + kind%2
	}
	var parts []string
	switch kind {
	case 0:
		for _, name := range []string{"a", "é", "B", "<"}[:1+shape.IntN(4)] {
			parts = append(parts, space()+text(name)+space()+":"+space()+spell(shape, style, depth+1))
		}
		style.Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
		return "{" + strings.Join(parts, ",") + space() + "}"
	case 1:
		for range shape.IntN(3) {
			parts = append(parts, spell(shape, style, depth+1))
		}
		return "[" + strings.Join(parts, space()+",") + "]"
	case 2:
		return text(fmt.Sprint("世&", shape.IntN(1000)))
	}
	return fmt.Sprint(shape.Uint64(), ".0")
}

func TestTheKeyDependsOnMeaningAndNotOnSpelling(t *testing.T) {
	seeded := func(a, b uint64) *rand.Rand { return rand.New(rand.NewPCG(a, b)) }
	inputOf := map[string]string{}
	for seed := range uint64(1000) {
		written := spell(seeded(seed, 0), seeded(seed, 1), 0)
		a, b := check(t, "id", "image", written), check(t, "id", "image", spell(seeded(seed, 0), seeded(seed, 2), 0))
		require.Equal(t, a, b)
		require.JSONEq(t, written, string(a.Input))
		require.NotEqual(t, a.Key, check(t, "id2", "image", written).Key)
		require.NotEqual(t, a.Key, check(t, "id", "video", written).Key)
		if other, seen := inputOf[a.Key]; seen {
			require.Equal(t, other, string(a.Input))
		}
		inputOf[a.Key] = string(a.Input)
	}
	require.Greater(t, len(inputOf), 800)
	require.NotEqual(t, check(t, "id", "image", `{"seed":9007199254740993}`).Key, check(t, "id", "image", `{"seed":9007199254740992}`).Key)
}

func FuzzParseRequest(f *testing.F) {
	f.Add([]byte(`{"id":"a","kind":"image","input":{"b":[1,{"c":"\u00e9"}],"a":null,"prompt":"p"},"priority":"low","labels":{"a":"b"},"run_at":"2027-03-01T09:00:00Z"}`))
	f.Add([]byte(`{"id":"a","kind":"video","input":{"mode":"async"},"batch":"b","expires_at":"2100-03-01T09:00:00+02:00","callback_url":"https://a.example/x"}`))
	rules := Rules{CallbackOrigins: []string{"https://a.example"}}
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := Parse(data)
		var c Checked
		if err == nil {
			c, err = rules.Check(r)
		}
		if err != nil {
			var invalid *request.InvalidError
			require.ErrorAs(t, err, &invalid)
			require.NotEmpty(t, invalid.Field)
			return
		}
		again, err := rules.Check(c.Request)
		require.NoError(t, err)
		require.Equal(t, c, again)
	})
}
