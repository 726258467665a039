package e2e

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/ops"
	opswire "github.com/sumeq/sumeq/internal/ops/wire"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

func photo(seed uint64, size int64) []byte {
	content, _ := io.ReadAll(rig.Photo(seed, size))
	return content
}

func sumOf(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

func refTo(content []byte) string { return "sumeq-file:" + sumOf(content) }

func streamOf(content []byte) opswire.Stream {
	return opswire.Stream{Size: int64(len(content)), Open: func() io.Reader { return bytes.NewReader(content) }}
}

func editOf(ref string) func(*sumeq.Request) {
	return func(r *sumeq.Request) {
		r.Input = raw(fmt.Sprintf(`{"model":"m","prompt":%q,"image_urls":[%q]}`, r.ID, ref))
	}
}

// folderOf returns a new folder with these files, by path.
func folderOf(t *testing.T, files map[string][]byte) (dir string) {
	t.Helper()
	dir = t.TempDir()
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	return dir
}

func TestAnUploadIsSentOnceAndIsItsCallersAlone(t *testing.T) {
	s := newStack(t, sume{})
	s.Start(withBothTokens)
	a, b := addCaller(s, "a", "--usd-per-day", "1"), addCaller(s, "b")
	small, large := photo(1, 1000), photo(2, 3<<20)
	for _, content := range [][]byte{small, large, small, large} {
		require.JSONEq(t, `{"ref":"`+refTo(content)+`"}`, as(s, a, "POST", "/v1/files", string(content)).Body)
	}
	uploads := s.Sume.Uploads()
	require.Len(t, uploads, 2)
	require.Equal(t, sumetest.Upload{URL: uploads[1].URL, ContentType: "image/jpeg", SHA256: sumOf(large), Bytes: 3 << 20}, uploads[1])
	require.Len(t, s.Sume.Calls(sumetest.UploadURL), 3, "a small file that is known takes no write")

	// To another team, that file is like one that nobody has.
	unknown := photo(3, 1000)
	for _, call := range []func(content []byte) testkit.Response{
		func(content []byte) testkit.Response { return as(s, b, "GET", "/v1/files/"+sumOf(content), "") },
		func(content []byte) testkit.Response {
			return as(s, b, "POST", "/v1/requests", `{"id":"x","kind":"image","input":{"image_urls":["`+refTo(content)+`"]}}`)
		},
	} {
		theirs, nobodys := call(small), call(unknown)
		require.Contains(t, []int{400, 404}, theirs.Status)
		require.Equal(t, strings.ReplaceAll(nobodys.Body, sumOf(unknown), sumOf(small)), theirs.Body)
	}
	client := dialClient(t, s.URL, b)
	_, err := client.Enqueue(t.Context(), later("mine"))
	require.NoError(t, err)
	_, err = client.Replace(t.Context(), later("mine", editOf(refTo(small))))
	require.ErrorContains(t, err, "upload the file first")
	for range 2 {
		ref, err := client.Upload(t.Context(), bytes.NewReader(small))
		require.NoError(t, err)
		require.Equal(t, refTo(small), ref)
	}
	require.Len(t, s.Sume.Uploads(), 3)
	_, err = client.Replace(t.Context(), later("mine", editOf(refTo(small))))
	require.NoError(t, err)

	// The estimate and the send have the address, and the stored input keeps the reference.
	s.Enqueue("edit", byCaller("a"), editOf(refTo(large)))
	s.Await("edit", sumeq.Completed)
	require.Contains(t, s.Sume.Calls(sumetest.Estimate)[0].Body, uploads[1].URL)
	require.JSONEq(t, `{"model":"m","prompt":"edit","image_urls":["`+uploads[1].URL+`"]}`, s.Sends()[0].Body)
	require.Contains(t, as(s, a, "GET", "/v1/requests/edit/input", "").Body, refTo(large))
	require.NotContains(t, s.Logs(), "signature")
	_, err = s.Client.Upload(t.Context(), bytes.NewReader(small))
	require.ErrorContains(t, err, "only a worker has Sume's key")
}

func TestWhatMustNotBeUploadedNeverReachesSume(t *testing.T) {
	s := newStack(t, sume{})
	s.Start()
	for content, want := range map[string]string{
		"": "is empty", "name,salary\nana,1\n": "only these are uploaded", "\xff\xfen\x00o\x00t\x00e\x00s\x00": "text/plain",
		`<svg xmlns="http://www.w3.org/2000/svg"/>`: "image/svg", "%PDF-1.7" + strings.Repeat(" ", 1<<20): "application/pdf",
	} {
		reply := s.HTTP("POST", "/v1/files", content, "Content-Type", "image/png")
		require.Equal(t, 400, reply.Status)
		require.Contains(t, reply.Body, want)
	}
	for length, want := range map[string]int{"Content-Length: 2147483649": 413, "Transfer-Encoding: chunked": 411} {
		conn := dialWire(s, callHead("POST /v1/files", length+"\r\n"))
		require.Equal(t, want, conn.reply().Status, "the answer comes before any of the body")
	}
	require.Empty(t, s.Sume.Calls(sumetest.UploadURL))

	changed := s.HTTP("POST", "/v1/files?sha256="+sumOf(photo(1, 1<<20)), string(photo(2, 1<<20)))
	require.Contains(t, changed.Body, "has the file changed")
	s.Sume.Inject(sumetest.Put, fault{Status: 500})
	failed := s.HTTP("POST", "/v1/files", string(photo(1, 1000)))
	require.Equal(t, http.StatusFailedDependency, failed.Status)
	require.Empty(t, s.Sume.Uploads())

	// A client goes on through a throttle and a broken store.
	s.Sume.Inject(sumetest.UploadURL, fault{Status: 429, Code: "rate_limited", RetryAfter: "1"})
	s.Sume.Inject(sumetest.Put, fault{Drop: true})
	_, err := dialClient(t, s.URL, "").Upload(t.Context(), bytes.NewReader(photo(1, 1000)))
	require.NoError(t, err)
	require.Len(t, s.Sume.Uploads(), 1)
	asked := s.Sume.Calls(sumetest.UploadURL)[2:]
	require.GreaterOrEqual(t, asked[1].At.Sub(asked[0].At), time.Second)
	require.NotContains(t, failed.Body+s.Logs(), "signature")
}

func TestUploadsAndSendsKeepToOneWriteBudget(t *testing.T) {
	const perMinute = 12
	s := newStack(t, sume{})
	s.Start(func(c *config.Worker) { c.MaxWritesPerMinute = perMinute })
	s.Until("the worker has joined", func() bool { return len(s.Status().Replicas) == 1 })
	// With Redis's URL the command itself uploads.
	s.RunWith("prompt,image_urls\np,logo.jpg\n", nil, "enqueue", "--file=-", "--kind=image", "--model=m", "--files", folderOf(t, shopPhotos())).OK(t)
	s.AwaitSends(1)

	s.Service.Sume = sumeclient.New(s.Sume.URL, func() string { return sumetest.DefaultKey })
	t.Cleanup(s.Service.Sume.Close)
	ctx, cancel := context.WithCancel(t.Context())
	var flood sync.WaitGroup
	for n := range uint64(30) {
		flood.Go(func() {
			for ctx.Err() == nil {
				if _, err := ops.Upload.Call(ctx, s.Door, ops.UploadInput{Body: streamOf(photo(10+n, 1000))}); err == nil {
					return
				}
			}
		})
	}
	s.Until("some have gone", func() bool { return len(s.Sume.Uploads()) >= 4 })
	s.EnqueueMany("other", 30, sumeq.Default)
	settle()
	cancel()
	flood.Wait()
	writes := append(s.Sume.Calls(sumetest.UploadURL), s.Sends()...)
	slices.SortFunc(writes, func(a, b sumetest.Call) int { return a.At.Compare(b.At) })
	for n := perMinute; n < len(writes); n++ { // a busy machine may make a call some seconds after its turn
		require.Greater(t, writes[n].At.Sub(writes[n-perMinute].At), 45*time.Second)
	}
}

const photoSheet = "id,prompt,image_urls\nkite,a kite,shots\\Kite.JPG\nboat,a boat,\"shots/red boat.jpg, logo.jpg\"\ncat,a cat,.\\logo.jpg\n"

func shopPhotos() map[string][]byte {
	return map[string][]byte{"shots/kite.jpg": photo(1, 1000), "shots/red boat.jpg": photo(2, 1000), "logo.jpg": photo(3, 1000)}
}

// runPhotos enqueues a sheet with a team's token.
func runPhotos(s *testkit.Stack, token, sheet, dir string, more ...string) testkit.Exit {
	s.T.Helper()
	return withToken(s, token, sheet, "enqueue", append([]string{"--file=-", "--kind=image", "--model=m", "--batch=b", "--files", dir}, more...)...)
}

func TestAFolderOfPhotosIsBoughtOnce(t *testing.T) {
	s := newStack(t, sume{})
	stop := s.Start(withBothTokens)
	token, dir := addCaller(s, "shop"), folderOf(t, shopPhotos())
	require.Contains(t, runPhotos(s, token, photoSheet, dir, "--dry-run").OK(t), refTo(photo(1, 1000)))
	require.Regexp(t, `total +3 +\$0.12`, runPhotos(s, token, photoSheet, dir, "--quote").OK(t))
	clip := "kind,prompt,video_url\nvideo,a,https://example.com/a.mp4\nvideo,b,logo.jpg\n"
	require.Contains(t, runPhotos(s, token, clip, dir, "--quote").OK(t), "row 3 (m: its price depends on a file that is not uploaded yet)")
	require.Empty(t, s.Sume.Calls(sumetest.UploadURL))

	require.Contains(t, runPhotos(s, token, photoSheet, dir, "--limit=1", "--wait").Err, "1 file(s) uploaded, 0 already there")
	require.Contains(t, runPhotos(s, token, photoSheet, dir, "--wait").Err, "2 file(s) uploaded")
	moved := folderOf(t, map[string][]byte{"1.jpg": photo(1, 1000), "2.jpg": photo(2, 1000), "3.jpg": photo(3, 1000)})
	renamed := "id,prompt,image_urls\nkite,a kite,1.jpg\nboat,a boat,2.jpg;3.jpg\ncat,a cat,3.jpg\n"
	require.Contains(t, runPhotos(s, token, renamed, moved).OK(t), "0 new, 3 already known")
	retouched := shopPhotos()
	retouched["shots/kite.jpg"] = photo(4, 1000)
	require.Contains(t, runPhotos(s, token, photoSheet, folderOf(t, retouched)).Err, "1 conflicting")
	require.Len(t, s.Sume.Uploads(), 3)

	// After a loss of Redis the files go up again, under new addresses.
	stop()
	require.NoError(t, s.Redis.FlushAll(t.Context()).Err())
	s.Start(withBothTokens)
	require.Equal(t, 3, strings.Count(runPhotos(s, addCaller(s, "shop"), photoSheet, dir, "--wait").OK(t), `"state":"completed"`))
	require.Len(t, s.Sume.Uploads(), 6)
	s.RequireCharges(3)
}

func TestARequestFollowsTheJobThatItsKeyHasUnderAnEarlierAddress(t *testing.T) {
	s := newStack(t, sume{})
	s.Start()
	awaitFirstSearch(s)
	content, jobs := photo(1, 1000), map[string]bool{}
	for range 2 {
		s.HTTP("POST", "/v1/files", string(content))
		s.Enqueue("edit", editOf(refTo(content)))
		jobs[s.AwaitThat("edit", "billed", func(e *store.Entry) bool { return e.CostUSDCents != nil }).JobID] = true
		lost := append(s.Redis.Keys(t.Context(), "sumeq:uploads:*").Val(), store.RecordKey("edit"))
		require.NoError(t, s.Redis.Del(t.Context(), lost...).Err())
	}
	require.Equal(t, "idempotency_conflict", s.Sends()[1].Code)
	require.Len(t, jobs, 1)
	s.RequireCharges(1)
}

func TestABadPathIsRefusedByRowBeforeAnyUpload(t *testing.T) {
	s := newStack(t, sume{})
	s.Start(withBothTokens)
	outside := folderOf(t, map[string][]byte{"private.jpg": photo(9, 1000), "in/ok.jpg": photo(1, 1000), "in/empty.jpg": {}, "in/key.jpg": []byte("secret")})
	dir, sheet := filepath.Join(outside, "in"), "prompt,image_urls\nfine,ok.jpg\n"
	require.NoError(t, os.Symlink("../private.jpg", filepath.Join(dir, "link.jpg")))
	require.NoError(t, os.Symlink(outside, filepath.Join(dir, "up")))
	bad := [][2]string{
		{"../private.jpg", "must be a path below"}, {`..\private.jpg`, "must be a path below"}, {outside + "/private.jpg", "must be a path below"},
		{`C:\photos\ok.jpg`, "must be a path below"}, {"link.jpg", "escapes"}, {"LINK.jpg", "escapes"}, {"up/private.jpg", "escapes"},
		{"missing.jpg", "is not in"}, {"empty.jpg", "is empty"}, {"key.jpg", "text/plain"}, {".", "not a plain file"},
	}
	for _, c := range bad {
		sheet += "p," + c[0] + "\n"
	}
	exit := runPhotos(s, "api", sheet, dir)
	require.Equal(t, 2, exit.Code)
	for n, c := range bad {
		require.Regexp(t, fmt.Sprintf(`row %d, column image_urls: .*%s`, n+3, c[1]), exit.Err)
	}
	require.Contains(t, withToken(s, "api", sheet, "enqueue", "--file=-", "--kind=image", "--model=m").Err, "--files")
	require.Empty(t, s.Sume.Calls(sumetest.UploadURL))

	one := withToken(s, "api", "", "enqueue", "--id=one", "--kind=image", "--model=m", "--prompt=p", `--input={"image_urls":["ok.jpg"]}`, "--files", dir, "--wait")
	require.Contains(t, one.OK(t), `"state":"completed"`)
}

func TestRunningTheFileAgainMendsUploadsThatHaveGone(t *testing.T) {
	s := newStack(t, sume{})
	s.Start(withBothTokens)
	token, dir := addCaller(s, "shop", "--usd-per-day", "5"), folderOf(t, shopPhotos())
	runPhotos(s, token, photoSheet, dir, "--wait").OK(t)
	sheet := photoSheet
	for n := range 25 { // more than would hold the batch for any other refusal
		sheet += fmt.Sprintf("more%d,more,logo.jpg\n", n)
	}
	s.Sume.LoseUploads()
	require.Equal(t, 200, as(s, token, "GET", "/v1/files/"+sumOf(photo(3, 1000)), "").Status, "nobody knows yet")
	runPhotos(s, token, sheet, dir).OK(t)
	withToken(s, token, "", "sumeqctl", "reroll", "kite", "--take=2", "--yes").OK(t)
	s.AwaitCount(sumeq.Archived, 26)
	require.Contains(t, s.Entry("more0").Problem(), "upload_gone (HTTP 400)")
	require.Contains(t, withToken(s, token, "", "sumeqctl", "redrive", "more0", "--yes").Err, "upload the file first")

	again := runPhotos(s, token, sheet, dir)
	require.Contains(t, again.Err, "2 file(s) uploaded, 0 already there\n26 request(s) had lost an upload, and wait again")
	s.AwaitCount(sumeq.Completed, 29)
	s.RequireCharges(29)
	require.NotContains(t, fmt.Sprint(s.Status().Holds), admission.Rejected)
}

func TestAFileIsNotUploadedAgainAndAgainForAnotherURLsFault(t *testing.T) {
	s := newStack(t, sume{})
	s.Start()
	s.Sume.Script(answerAll(sumetest.Submit, refusal(400, "image_not_fetchable")))
	dir := folderOf(t, shopPhotos())
	for _, want := range []string{"upload_gone", "image_not_fetchable", "image_not_fetchable"} {
		exit := runPhotos(s, "", "prompt,image_urls\np,logo.jpg https://example.com/gone.png\n", dir, "--wait")
		require.Contains(t, exit.Out, `"code":"`+want)
	}
	require.Len(t, s.Sume.Uploads(), 2)
}

func TestAJobThatFailsForAGoneUploadIsBoughtWithTheNewOne(t *testing.T) {
	s := newStack(t, sume{Plan: func(string, string) sumetest.Plan {
		return sumetest.Plan{Fail: true, FailureCode: "image_not_fetchable"}
	}})
	s.Start()
	content := photo(1, 1000)
	s.HTTP("POST", "/v1/files", string(content))
	s.Enqueue("edit", editOf(refTo(content)))
	require.Equal(t, "upload_gone", s.Await("edit", sumeq.Failed).Error.Code)
	s.Sume.Update(func(c *sume) { c.Plan = nil })
	s.HTTP("POST", "/v1/files", string(content))
	testkit.Do(s, ops.Redrive, ops.ByID{ID: "edit"})
	s.Await("edit", sumeq.Completed)
	require.Contains(t, s.Sends()[len(s.Sends())-1].Body, s.Sume.Uploads()[1].URL)
	s.RequireCharges(1)
}
