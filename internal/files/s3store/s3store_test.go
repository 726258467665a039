package s3store

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/google/uuid"
	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/files/artifact"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/request"
)

// newBucket returns an empty bucket at a fake store, which answers 403 to the calls that it refuses.
func newBucket(t *testing.T, refuses func(*http.Request) bool) *Bucket {
	fake := gofakes3.New(s3mem.New()).Server()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if aboutAFile := strings.Count(r.URL.Path, "/") > 1; aboutAFile && refuses != nil && refuses(r) {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		fake.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	endpoint := server.URL
	if refuses == nil { // a real store on this machine can stand in, if it takes the key below
		endpoint = cmp.Or(os.Getenv("SUMEQ_TEST_S3_ENDPOINT"), endpoint)
	}
	t.Setenv("AWS_ACCESS_KEY_ID", "test-key")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "test-secret")
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	const query = "?use_path_style=true&region=us-east-1&endpoint="
	b, err := Open(t.Context(), "s3://"+uuid.NewString()+"/shop"+query+endpoint)
	require.NoError(t, err)
	_, err = b.client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: &b.name})
	require.NoError(t, err)
	return b
}

func (b *Bucket) keys(t *testing.T) (keys []string) {
	list, err := b.client.ListObjectsV2(t.Context(), &s3.ListObjectsV2Input{Bucket: &b.name})
	require.NoError(t, err)
	for _, object := range list.Contents {
		keys = append(keys, *object.Key)
	}
	return keys
}

// copyFile copies a picture of which Sume states these facts, and no type.
func copyFile(t *testing.T, b *Bucket, content []byte, facts string) lifecycle.Copy {
	sume := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/octet-stream")
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}))
	defer sume.Close()
	picture := request.Artifact{Type: "image", URL: sume.URL + "/file", Raw: []byte(facts)}
	record := request.Record{ID: "a", Artifacts: []request.Artifact{picture}}
	result, _ := artifact.ToStore(b, sume.URL).Copy(t.Context(), record, true)
	return result
}

// large is sent in parts.
var large = make([]byte, 24<<20)

func TestAFailedCopyLeavesNoParts(t *testing.T) {
	b := newBucket(t, nil)
	require.Equal(t, lifecycle.BadFile, copyFile(t, b, large, fmt.Sprintf(`{"checksum_sha256":"%064d"}`, 0)).Fault)
	open, err := b.client.ListMultipartUploads(t.Context(), &s3.ListMultipartUploadsInput{Bucket: &b.name})
	require.NoError(t, err)
	require.Empty(t, open.Uploads)
	require.Empty(t, b.keys(t))

	require.Empty(t, copyFile(t, b, large, `{}`).Error)
	stored, err := b.ReadAll(t.Context(), "a.png")
	require.NoError(t, err)
	require.True(t, bytes.Equal(large, stored))
}

func TestAPictureWithNoStatedTypeIsStoredAsWhatItIs(t *testing.T) {
	b := newBucket(t, nil)
	require.Empty(t, copyFile(t, b, []byte("\x89PNG\r\n\x1a\npixels"), `{}`).Error)
	stored, err := b.Attributes(t.Context(), "a.png")
	require.NoError(t, err)
	require.Equal(t, "image/png", stored.ContentType)
	require.Equal(t, []string{"shop/a.png"}, b.keys(t))
	for range 2 {
		require.NoError(t, b.Delete(t.Context(), "a.png"))
	}
	require.Empty(t, b.keys(t))
}

func TestAnotherStoreGetsNoChecksumHeadersAndNoSignedEncoding(t *testing.T) {
	b := newBucket(t, func(r *http.Request) bool {
		headers, signed := strings.ToLower(fmt.Sprint(r.Header)), r.Header.Get("Authorization")
		return strings.Contains(headers, "checksum") || strings.Contains(signed, "accept-encoding")
	})
	for _, content := range [][]byte{[]byte("pixels"), large} {
		require.Empty(t, copyFile(t, b, content, `{}`).Error)
		stored, err := b.ReadAll(t.Context(), "a.png")
		require.NoError(t, err)
		require.Len(t, stored, len(content))
	}
}

func TestTheCheckNeedsOnlyTheRightToWriteAndLeavesNoFile(t *testing.T) {
	for rights, want := range map[string]struct{ passes, mayDelete bool }{
		"PUT DELETE": {true, true}, "PUT": {true, false}, "HEAD GET": {}, "HEAD GET DELETE": {},
	} {
		b := newBucket(t, func(r *http.Request) bool { return !strings.Contains(rights, r.Method) })
		mayDelete, err := b.Check(t.Context())
		require.Equal(t, want.passes, err == nil, "%s: %v", rights, err)
		require.Equal(t, want.mayDelete, mayDelete, rights)
		require.Empty(t, b.keys(t), rights)
	}
}
