// Package artifact copies the files that jobs have made into a folder or an S3-compatible
// bucket. The workers and `sumeqctl download` both use it. It touches neither Redis nor the API key.
package artifact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"gocloud.dev/blob"
	"gocloud.dev/blob/fileblob"
	_ "gocloud.dev/blob/s3blob" // it registers s3://
	"gocloud.dev/gcerrors"

	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/redact"
	"github.com/sumeq/sumeq/request"
)

// An upload to a bucket holds about partBytes for each of its partsAtOnce. S3 takes no smaller part.
const partBytes, partsAtOnce = 5 << 20, 2

// A Copier copies artifacts into one store. It is safe for concurrent use.
type Copier struct {
	bucket      *blob.Bucket
	ignoresCase bool
	fetcher     *fetcher
}

// Open returns a copier for file:///DIR or s3://BUCKET/PREFIX. It fetches from Sume's media host, and from baseURL's own.
func Open(ctx context.Context, storeURL, baseURL string) (*Copier, error) {
	u, err := url.Parse(storeURL)
	if err != nil {
		return nil, errors.New("it is no URL")
	} else if u.Scheme == "file" {
		return OpenFolder(filepath.FromSlash(u.Path), baseURL)
	}
	prefix := strings.Trim(u.Path, "/")
	u.Path = ""
	bucket, err := blob.OpenBucket(ctx, u.String())
	if err != nil {
		return nil, errors.New(redact.Message(err.Error()))
	}
	if prefix != "" {
		bucket = blob.PrefixedBucket(bucket, prefix+"/")
	}
	return &Copier{bucket: bucket, fetcher: newFetcher(baseURL)}, nil
}

// OpenFolder is Open for a folder, which it makes if need be.
func OpenFolder(dir, baseURL string) (*Copier, error) {
	// A file is written under a temporary name in the same folder, and then renamed.
	bucket, err := fileblob.OpenBucket(dir, &fileblob.Options{CreateDir: true, NoTempDir: true, Metadata: fileblob.MetadataDontWrite})
	if err != nil {
		return nil, err
	}
	return &Copier{bucket: bucket, ignoresCase: ignoresCase(dir), fetcher: newFetcher(baseURL)}, nil
}

// ignoresCase reports whether A.png and a.png are one file in a folder, as on macOS and Windows.
func ignoresCase(dir string) bool {
	probe, err := os.CreateTemp(dir, ".probe")
	if err != nil {
		return false
	}
	defer os.Remove(probe.Name())
	_ = probe.Close()
	_, err = os.Stat(filepath.Join(dir, strings.ToUpper(filepath.Base(probe.Name()))))
	return err == nil
}

// Close releases the store and the connections.
func (c *Copier) Close() {
	_ = c.bucket.Close()
	c.fetcher.http.CloseIdleConnections()
}

// Check proves that the store takes a file.
func (c *Copier) Check(ctx context.Context) error {
	const key = ".sumeq-check"
	if err := cmp.Or(c.bucket.WriteAll(ctx, key, []byte("ok\n"), nil), c.bucket.Delete(ctx, key)); err != nil {
		return errors.New(redact.Message(err.Error()))
	}
	return nil
}

// Copy copies those of a record's artifacts that the store does not have whole, and counts them. A bad file does not stop the others.
func (c *Copier) Copy(ctx context.Context, r request.Record, withByProducts bool) (result lifecycle.Copy, fetched int) {
	result.Keys = names(r, c.ignoresCase)
	for i, key := range result.Keys {
		if key == "" || (!withByProducts && strings.Contains(key, extraMark)) {
			result.Keys[i] = ""
			continue
		}
		copied, err := c.copyOne(ctx, r.Artifacts[i], key)
		if copied {
			fetched++
		}
		if err == nil {
			continue
		}
		result.Keys[i] = ""
		f, ok := errors.AsType[fault](err)
		if !ok {
			f = fault{fmt.Errorf("the store fails: %w", err), lifecycle.StoreFailed}
		}
		if result.Fault == "" || result.Fault == lifecycle.BadFile { // a fault that may pass comes first
			result.Fault, result.Error = f.kind, redact.Message(f.Error())
		}
	}
	return result, fetched
}

func (c *Copier) copyOne(ctx context.Context, a request.Artifact, key string) (copied bool, err error) {
	// Ending ctx before the writer is closed discards what was written.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stall := time.AfterFunc(maxStall, cancel)
	defer stall.Stop()
	have, err := c.bucket.Attributes(ctx, key)
	if err == nil && have.Size > 0 && have.Size == cmp.Or(factsOf(a).Size, have.Size) {
		return false, nil
	}
	// S3 hides a missing key from one who may only write.
	if code := gcerrors.Code(err); err != nil && code != gcerrors.NotFound && code != gcerrors.PermissionDenied {
		return false, err
	}
	from, err := c.fetcher.open(ctx, a, func() { stall.Reset(maxStall) })
	if err != nil {
		return false, err
	}
	defer from.body.Close()
	to, err := c.bucket.NewWriter(ctx, key, &blob.WriterOptions{ContentType: from.contentType, BufferSize: partBytes, MaxConcurrency: partsAtOnce})
	if err != nil {
		return false, err
	}
	if _, err = io.Copy(to, from); err != nil {
		cancel()
	}
	err = cmp.Or(err, to.Close())
	return err == nil, err
}
