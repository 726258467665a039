package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

func fetch(s *testkit.Stack, a sumeq.Artifact) string {
	s.T.Helper()
	return (&testkit.Stack{T: s.T, URL: a.URL}).HTTP("GET", "", "").Body
}

func requireSameFile(s *testkit.Stack, a sumeq.Artifact, path string) {
	s.T.Helper()
	saved, err := os.ReadFile(path)
	require.NoError(s.T, err)
	require.Equal(s.T, fetch(s, a), string(saved))
}

func saveTo(dir string) func(*config.Worker) {
	return func(c *config.Worker) { c.SaveURL = "file://" + dir }
}

func awaitSaved(s *testkit.Stack, id string) *store.Entry {
	s.T.Helper()
	return s.AwaitThat(id, "saved", func(e *store.Entry) bool { return e.State == sumeq.Completed && e.Save == nil })
}

func filesIn(t *testing.T, dir string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names
}

func TestWorkersCopyEachArtifactIntoTheFolderAndTheCallbackNamesIt(t *testing.T) {
	s := newStack(t, sume{Posters: true})
	dir, hook := filepath.Join(t.TempDir(), "out"), newReceiver(t, nil)
	s.Sume.Inject(sumetest.Download, fault{Cut: true})
	s.Start(saveTo(dir), allow(hook.URL))
	s.Enqueue("clip", asVideo, callbackTo(hook.URL))
	require.Equal(t, "clip.mp4", testkit.Decode[sumeq.Record](t, hook.await(s, 1)[0].body).Artifacts[0].Saved)

	for _, id := range []string{"../up", "a/b", "a%2Fb", "clip~extra1"} {
		s.Enqueue(id)
		a := awaitSaved(s, id).Artifacts[0]
		requireSameFile(s, a, filepath.Join(dir, a.Saved))
	}
	require.ElementsMatch(t, []string{"clip.mp4", "clip~extra1.png", "%2E.%2Fup.png", "a%2Fb.png", "a%252Fb.png", "clip%7Eextra1.png"}, filesIn(t, dir))
	require.False(t, slices.ContainsFunc(s.Sume.Calls(sumetest.Download), func(c sumetest.Call) bool { return c.Keyed }))
}

func TestABucketThatFailsAlertsOnceDelaysNoJobAndLosesNothing(t *testing.T) {
	s := newRealStack(t, sume{Plan: func(_, prompt string) sumetest.Plan {
		return sumetest.Plan{Cents: 4, Bytes: map[string]int64{"large": 12 << 20}[prompt]}
	}})
	backend, pager := s3mem.New(), newReceiver(t, nil)
	require.NoError(t, backend.CreateBucket("media"))
	var down atomic.Bool
	down.Store(true)
	s3 := gofakes3.New(backend).Server()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			http.Error(w, "", http.StatusForbidden)
			return
		}
		s3.ServeHTTP(w, r)
	}))
	defer server.Close()
	s.Spawn("SUMEQ_SAVE_URL=s3://media/shop/?use_path_style=true&region=us-east-1&endpoint="+server.URL,
		"AWS_ACCESS_KEY_ID=id", "AWS_SECRET_ACCESS_KEY=secret", "AWS_EC2_METADATA_DISABLED=true", "SUMEQ_ALERT_URL="+pager.URL)
	enqueueN(s, "r", 20)
	s.AwaitCount(sumeq.Completed, 20)
	require.Contains(t, pager.await(s, 1)[0].body, "artifacts are not being copied")
	require.Equal(t, "pending", s.Entry("r0").Save.State)

	down.Store(false)
	s.Enqueue("large")
	for _, id := range listed(s) {
		a := awaitSaved(s, id).Artifacts[0]
		object, err := backend.GetObject("media", "shop/"+a.Saved, nil)
		require.NoError(t, err)
		content, err := io.ReadAll(object.Contents)
		require.NoError(t, err)
		require.True(t, fetch(s, a) == string(content), id)
	}
	require.Equal(t, []string{"copies_waiting"}, pager.codes(s))

	down.Store(true)
	s.Edit("r0", func(e *store.Entry) { require.NoError(t, e.Erase()) })
	require.Contains(t, pager.await(s, 2)[1].body, "erasure_waiting")
	require.Equal(t, sumeq.ErasureRequested, s.Entry("r0").Erasure)
	down.Store(false)
	awaitErased(s, "r0")
	left, err := backend.ListBucket("media", nil, gofakes3.ListBucketPage{})
	require.NoError(t, err)
	require.Len(t, left.Contents, 20)
	require.False(t, slices.ContainsFunc(left.Contents, func(c *gofakes3.Content) bool { return c.Key == "shop/r0.png" }))
}

func TestACallbackDoesNotWaitForEverForACopy(t *testing.T) {
	s := newStack(t, sume{})
	hook := newReceiver(t, nil)
	s.Sume.Script(func(c sumetest.Call) *fault { return map[sumetest.Op]*fault{sumetest.Download: {Status: 503}}[c.Op] })
	s.Start(saveTo(t.TempDir()), allow(hook.URL))
	s.Enqueue("a", callbackTo(hook.URL))
	rec := testkit.Decode[sumeq.Record](t, hook.await(s, 1)[0].body)
	require.Equal(t, "pending", rec.Save.State)
	require.NotEmpty(t, rec.Artifacts[0].URL)
}

func TestDownloadKeepsNoBadFileAndASecondRunFetchesOnlyWhatIsMissing(t *testing.T) {
	elsewhere := newReceiver(t, nil)
	s := newStack(t, sume{})
	s.Start()
	enqueueN(s, "r", 4, inBatch("b"))
	s.AwaitCount(sumeq.Completed, 4)
	edit := func(id, fields string) {
		s.Edit(id, func(e *store.Entry) {
			e.Artifacts = testkit.Decode[[]sumeq.Artifact](t, `[{"type":"image",`+fields+`}]`)
		})
	}
	edit("r1", fmt.Sprintf(`"url":%q,"checksum_sha256":"%064d"`, s.Entry("r1").Artifacts[0].URL, 0))
	edit("r2", fmt.Sprintf(`"url":%q`, elsewhere.URL+"/a.png"))
	dir := t.TempDir()
	s.Sume.Script(func(c sumetest.Call) *fault { return map[string]*fault{"r3": {Status: 404}}[c.Prompt] })

	first := s.Run("sumeqctl", "download", "--batch", "b", "--to", dir)
	require.Equal(t, 1, first.Code)
	for _, problem := range []string{`"r1": its checksum`, `"r2": it is at`, `"r3": its link gives HTTP 404`} {
		require.Contains(t, first.Err, problem)
	}
	require.Equal(t, []string{"r0.png"}, filesIn(t, dir))
	require.Empty(t, elsewhere.deliveries())

	s.Sume.Script(nil)
	before := len(s.Sume.Calls(sumetest.Download))
	require.Contains(t, s.Run("sumeqctl", "download", "r0", "r3", "--to", dir).OK(t), "1 file(s) fetched, 1 already there")
	require.Len(t, s.Sume.Calls(sumetest.Download), before+1)
}

func TestAFolderThatCannotBeMadeYetStopsNoJob(t *testing.T) {
	s := newStack(t, sume{})
	mount := filepath.Join(t.TempDir(), "mount")
	require.NoError(t, os.WriteFile(mount, nil, 0o600))
	s.Start(saveTo(mount + "/out"))
	s.Enqueue("a")
	s.AwaitThat("a", "not copied", func(e *store.Entry) bool { return e.Save != nil && e.Save.Error != "" })
	require.NoError(t, os.Remove(mount))
	awaitSaved(s, "a")
	require.FileExists(t, mount+"/out/a.png")
}

func TestEnqueueWaitReturnsWithTheCopy(t *testing.T) {
	s, dir := newStack(t, sume{}), t.TempDir()
	s.Sume.Inject(sumetest.Download, fault{Delay: time.Second})
	s.Start(saveTo(dir))
	out := s.Run("enqueue", "--id", "a", "--kind", "image", "--model", "m", "--prompt", "cat", "--wait").OK(t)
	require.Equal(t, "a.png", testkit.Decode[sumeq.Record](t, out).Artifacts[0].Saved)
	require.Equal(t, []string{"a.png"}, filesIn(t, dir))
}

func TestCheckTriesTheFolderOrTheBucket(t *testing.T) {
	s, backend, dir := newRealStack(t, sume{}), s3mem.New(), t.TempDir()
	require.NoError(t, backend.CreateBucket("media"))
	server := httptest.NewServer(gofakes3.New(backend).Server())
	defer server.Close()
	require.NoError(t, os.WriteFile(dir+"/file", nil, 0o600))
	env := []string{"AWS_ACCESS_KEY_ID=id", "AWS_SECRET_ACCESS_KEY=secret", "AWS_EC2_METADATA_DISABLED=true"}
	query := "?use_path_style=true&region=us-east-1&endpoint=" + server.URL
	for store, want := range map[string]string{
		"s3://media" + query: `ok +store +takes files`, "s3://other" + query: `FAIL +store .*NoSuchBucket`,
		"file://" + dir: `ok +store +takes files`, "file://" + dir + "/file": `FAIL +store .*not a directory`,
	} {
		require.Regexp(t, want, s.RunWith("", env, "sumeqctl", "check", "--save-url", store).Out)
	}
	require.Equal(t, []string{"file"}, filesIn(t, dir))
}
