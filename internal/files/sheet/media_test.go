package sheet

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func refOf(path string) string { return fmt.Sprintf("sumeq-file:%x", sha256.Sum256([]byte(path))) }

func withFiles(o *Options) {
	o.LocalFile = func(path string) (string, error) {
		if path == "gone.jpg" {
			return "", errors.New("gone.jpg is missing")
		}
		return refOf(path), nil
	}
}

func TestEveryPathInAMediaFieldBecomesAReference(t *testing.T) {
	refs := strings.NewReplacer("<a>", refOf("photos/a.jpg"), "<b>", refOf(`photos\mug, large b.jpg`))
	for text, want := range map[string]string{
		"image_url\nphotos/a.jpg":                                               `{"image_url":"<a>"}`,
		"image_url\n" + `photos\mug, large b.jpg`:                               `{"image_url":"<b>"}`,
		"image_urls\n" + `photos/a.jpg,photos\mug, large b.jpg`:                 `{"image_urls":["<a>","<b>"]}`,
		"image_urls\n\"https://a.example/1,2; photos/a.jpg\n<b>,photos/a.jpg\"": `{"image_urls":["https://a.example/1,2","<a>","<b>","<a>"]}`,
		`{"image":{"type":"image","url":"photos/a.jpg"}}`:                       `{"image":{"type":"image","url":"<a>"}}`,
		`{"input":{"frame_images":[{"type":"image_url","image_url":{"url":"photos/a.jpg"}}],"prompt":"photos/a.jpg"}}`: `{
			"frame_images":[{"type":"image_url","image_url":{"url":"<a>"}}],"prompt":"photos/a.jpg"}`,
	} {
		got := requests(t, refs.Replace(text), withFiles)
		want = strings.Replace(refs.Replace(want), "{", `{"model":"m",`, 1)
		require.JSONEq(t, want, string(got[0].Input), text)
		require.Equal(t, requests(t, `{"input":`+want+`}`), got, "the id comes from the reference, which needs no --files")
	}

	got := requests(t, "SKU\na\nb", withFiles, set("image_url=photos/{SKU}.jpg"), func(o *Options) {
		o.Defaults.Input = []byte(`{"model":"m","end_image_url":"photos/a.jpg"}`)
	})
	require.JSONEq(t, refs.Replace(`{"model":"m","image_url":"<a>","end_image_url":"<a>"}`), string(got[0].Input))
	require.Contains(t, string(got[1].Input), refOf("photos/b.jpg"))

	_, err := read("image_urls\nphotos/a.jpg\nphotos/a.jpg; gone.jpg", withFiles)
	require.EqualError(t, err, "row 3, column image_urls: gone.jpg is missing")
}

func TestAMediaFieldGetsWhatSumeCanFetch(t *testing.T) {
	for text, want := range map[string]string{
		"image_url\nkite (1).png (https://a.example/kite)":                         `"https://a.example/kite"`,
		"image_urls\na, b.png (https://a.example/(1)),c.png (https://a.example/2)": `["https://a.example/(1)","https://a.example/2"]`,
		"image_url\nhttp://127.0.0.1:8080/a.png":                                   `"http://127.0.0.1:8080/a.png"`,
		"image_url\nhttp://sumesim:8090/a.png":                                     `"http://sumesim:8090/a.png"`,
		"image_url\ndata:image/png;base64,AA==":                                    `"data:image/png;base64,AA=="`,
		"image_url\nhttps://a.example/my kite.png":                                 `"https://a.example/my kite.png"`,
	} {
		require.Contains(t, string(requests(t, text)[0].Input), `":`+want+`,`)
	}
	for text, want := range map[string]string{
		"image_url\nhttps://a.example/1.jpg, https://a.example/2.jpg": "row 2, column image_url: has 2 files, and takes one: image_urls takes",
		`{"image_url":"https://a.example/1 https://a.example/2"}`:     "has 2 files",
		"image_urls\nhttps://a.example/1.jpg, b.jpg":                  `"b.jpg" is not a URL; if it is a file on this machine, name its folder with --files`,
		`{"image":{"type":"image","url":"HTTP://a.example/1"}}`:       "is not https://",
		"image_url\nsumeq-file:12ab":                                  "is no reference",
	} {
		_, err := read(text)
		require.ErrorContains(t, err, want, text)
	}
}
