package artifact

import (
	"archive/zip"
	"bytes"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/request"
)

func TestAZipIsStreamedAndListsWhatItLacks(t *testing.T) {
	large := strings.Repeat("x", heldBytes+1)
	var hiccups atomic.Int64
	sume := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/gone":
			http.NotFound(w, r)
		case r.URL.Path == "/hiccup" && hiccups.Add(1) == 1:
			w.WriteHeader(http.StatusBadGateway)
		case r.URL.Path == "/large":
			_, _ = io.WriteString(w, large)
		default:
			_, _ = io.WriteString(w, "pixels")
		}
	}))
	defer sume.Close()
	var out bytes.Buffer
	z := NewZip(&out, sume.URL)
	defer z.Close()
	add := func(id, address, facts string) error {
		poster := request.Artifact{Type: "image", URL: sume.URL + "/poster", Stage: "poster"}
		artifacts := []request.Artifact{{Type: "image", URL: address, Raw: []byte(facts)}, poster}
		return z.Add(t.Context(), request.Record{ID: id, State: request.Completed, Artifacts: artifacts})
	}
	require.NoError(t, add("../a", sume.URL+"/file", ""))
	require.Contains(t, out.String(), "pixels", "a file goes out before the next is fetched")
	for _, c := range [][3]string{
		{"../A", sume.URL + "/hiccup"}, {"large", sume.URL + "/large"}, {"gone", sume.URL + "/gone"}, {"none", ""},
		{"short", sume.URL + "/file", `{"size_bytes":7}`}, {"elsewhere", "https://elsewhere.invalid/a.png?signature=secret"},
	} {
		require.NoError(t, add(c[0], c[1], c[2]))
	}
	require.NoError(t, z.Finish())

	archive, err := zip.NewReader(bytes.NewReader(out.Bytes()), int64(out.Len()))
	require.NoError(t, err)
	got := map[string]string{}
	for _, f := range archive.File {
		content, err := fs.ReadFile(archive, f.Name)
		require.NoError(t, err)
		got[f.Name] = strings.Replace(string(content), large, "large", 1)
	}
	require.Regexp(t, `^gone.png: its link gives HTTP 404\nrequest "none": it is completed, and has no file\n`+
		`short.png: it has 6 bytes.*\nelsewhere.png: it is at "https://elsewhere.invalid[^?]*$`, got[MissingList])
	delete(got, MissingList)
	require.Equal(t, map[string]string{"%2E.%2Fa.png": "pixels", stem("../A", true) + ".png": "pixels", "large.png": "large"}, got)

	z = NewZip(io.Discard, sume.URL)
	defer z.Close()
	require.ErrorContains(t, add("large", sume.URL+"/large", `{"checksum_sha256":"00"}`), "checksum", "a part of it has gone out")
}
