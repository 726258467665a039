package artifact

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/files/s3store"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/request"
)

func TestNoIDEscapesTheFolderOrCollidesWithAnother(t *testing.T) {
	pieces := []string{"a", "A", ".", "..", "/", `\`, "%2F", "%", "~2", "~extra1", ".png", " ", "é", "con", "=", "__0x2f__", strings.Repeat("x", 80)}
	artifacts := []request.Artifact{{Type: "image", URL: "1"}, {Type: "image", URL: "2"}, {Type: "image", URL: "3", Stage: "poster"}}
	random := rand.New(rand.NewPCG(1, 1))
	for _, ignoresCase := range []bool{false, true} {
		owners, c := map[string]string{}, &Copier{alone: true}
		if ignoresCase {
			c.taken = map[string]string{}
			require.Equal(t, "SKU-1.png", c.namesFor(request.Record{ID: "SKU-1", Artifacts: artifacts})[0])
		}
		for range 20_000 {
			id := ""
			for range 1 + random.IntN(4) {
				id += pieces[random.IntN(len(pieces))]
			}
			for _, name := range c.namesFor(request.Record{ID: id, Artifacts: artifacts}) {
				if ignoresCase {
					name = strings.ToLower(name)
				}
				other, taken := owners[name]
				owners[name] = id
				if (taken && other != id) || !filepath.IsLocal(name) || strings.ContainsAny(name, `/\`) || name[0] == '.' || len(name) > 200 {
					t.Fatalf("%q is named %q; that name is also %q's", id, name, other)
				}
			}
		}
	}
}

func TestARedirectIsFollowedOnlyWithinSumesHosts(t *testing.T) {
	var reached atomic.Bool
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
	defer other.Close()
	mux := http.NewServeMux()
	mux.Handle("/away", http.RedirectHandler(other.URL, http.StatusFound))
	mux.Handle("/moved", http.RedirectHandler("/file", http.StatusFound))
	mux.HandleFunc("/file", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("pixels")) })
	sume := httptest.NewServer(mux)
	defer sume.Close()
	copier, err := OpenFolder(t.TempDir(), sume.URL)
	require.NoError(t, err)
	defer copier.Close()

	copyOf := func(name, raw string) lifecycle.Copy {
		result, _ := copier.Copy(t.Context(), request.Record{ID: name + raw, Artifacts: []request.Artifact{{URL: sume.URL + "/" + name, Raw: []byte(raw)}}}, true)
		return result
	}
	require.Equal(t, lifecycle.Copy{Keys: []string{"moved.bin"}}, copyOf("moved", ""))
	require.Equal(t, lifecycle.BadFile, copyOf("away", "").Fault)
	require.False(t, reached.Load())
	require.Contains(t, copyOf("file", `{"size_bytes":7}`).Error, "it has 6 bytes, and Sume said 7")
	require.Contains(t, copyOf("file", `{"size_bytes":5}`).Error, "larger than 5 bytes")
}

func TestAFileOfTheSameNameIsNotTakenForTheCopy(t *testing.T) {
	sume := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("pixels")) }))
	defer sume.Close()
	checksum := fmt.Sprintf(`{"size_bytes":6,"checksum_sha256":"%x"}`, sha256.Sum256([]byte("pixels")))
	for facts, fetchedAgain := range map[string]int{checksum: 0, `{}`: 1} {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, "a.bin"), []byte("others"), 0o600))
		copier := ToSharedFolder(dir, sume.URL)
		t.Cleanup(copier.Close)
		record := request.Record{ID: "a", Artifacts: []request.Artifact{{URL: sume.URL + "/file", Raw: []byte(facts)}}}
		result, _ := copier.Copy(t.Context(), record, true)
		saved, err := os.ReadFile(filepath.Join(dir, result.Keys[0]))
		require.NoError(t, err)
		require.Equal(t, "pixels", string(saved), facts)
		_, fetched := copier.Copy(t.Context(), record, true)
		require.Equal(t, fetchedAgain, fetched, facts)
	}
}

func TestACopyThatWasNeverMadeIsDeletedFromABucketThatHidesMissingKeys(t *testing.T) {
	backend := s3mem.New()
	require.NoError(t, backend.CreateBucket("media"))
	s3 := gofakes3.New(backend).Server()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := backend.HeadObject("media", "a.png"); r.Method == http.MethodHead && err != nil {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		s3.ServeHTTP(w, r)
	}))
	defer server.Close()
	t.Setenv("AWS_ACCESS_KEY_ID", "id")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	bucket, err := s3store.Open(t.Context(), "s3://media?use_path_style=true&region=us-east-1&endpoint="+server.URL)
	require.NoError(t, err)
	c := ToStore(bucket, server.URL)
	defer c.Close()
	require.NoError(t, c.Delete(t.Context(), []string{"a.png"}))
	_, err = backend.HeadObject("media", "a.png")
	require.Error(t, err)
}
