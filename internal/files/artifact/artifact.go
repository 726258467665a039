// Package artifact copies the files that jobs have made into a folder or an S3-compatible
// bucket. The workers and `sumeqctl download` both use it. It touches neither Redis nor the API key.
package artifact

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"

	"github.com/sumeq/sumeq/internal/base/redact"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/request"
)

// An upload to a bucket holds about partBytes for each of its partsAtOnce. S3 takes no smaller part.
const partBytes, partsAtOnce = 5 << 20, 2

// A Copier copies artifacts into one store. It is safe for concurrent use.
type Copier struct {
	fetcher *fetcher
	// dir is set for a folder, which is opened at its first use. So one that is away for a while stops no worker.
	dir string
	// alone means that no other process writes to the folder.
	alone bool

	mu     sync.Mutex
	bucket Store
	// taken has the folder's names by their lower case. It is nil unless the folder ignores case.
	taken map[string]string
}

// A Store is where the copies go. A *blob.Bucket is one.
type Store interface {
	Attributes(ctx context.Context, key string) (*blob.Attributes, error)
	Download(ctx context.Context, key string, to io.Writer, opts *blob.ReaderOptions) error
	NewWriter(ctx context.Context, key string, opts *blob.WriterOptions) (*blob.Writer, error)
	Delete(ctx context.Context, key string) error
	Close() error
}

// ToStore returns a copier that fetches from Sume's media host, and from baseURL's own.
func ToStore(store Store, baseURL string) *Copier {
	return &Copier{bucket: store, fetcher: newFetcher(baseURL)}
}

// ToSharedFolder is ToStore for a folder that other processes may write to.
func ToSharedFolder(dir, baseURL string) *Copier {
	return &Copier{dir: dir, fetcher: newFetcher(baseURL)}
}

// OpenFolder is ToStore for a folder that only this process writes to. It makes the folder now.
func OpenFolder(dir, baseURL string) (*Copier, error) {
	c := &Copier{dir: dir, alone: true, fetcher: newFetcher(baseURL)}
	return c, c.open()
}

// Close releases the store and the connections.
func (c *Copier) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fetcher.http.CloseIdleConnections()
	if c.bucket != nil {
		_ = c.bucket.Close()
	}
}

// Copy copies those of a record's artifacts that the store does not have whole, and counts them.
// A bad file does not stop the others.
func (c *Copier) Copy(ctx context.Context, r request.Record, withByProducts bool) (result lifecycle.Copy, fetched int) {
	if err := c.open(); err != nil {
		return lifecycle.Copy{Fault: lifecycle.StoreFailed, Error: redact.Message("the store fails: " + err.Error())}, 0
	}
	result.Keys = c.namesFor(r)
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

// Keys returns the keys that Copy may give to a record's artifacts. It does not touch the store.
func (c *Copier) Keys(r request.Record) []string {
	if c.dir == "" {
		return names(r, false)
	}
	return append(names(r, false), names(r, true)...) // the folder may ignore case
}

// Delete deletes copies. One that the store does not have is no error.
func (c *Copier) Delete(ctx context.Context, keys []string) error {
	ctx, cancel := context.WithTimeout(ctx, maxStall)
	defer cancel()
	err := c.open()
	for i := 0; i < len(keys) && err == nil; i++ {
		if err = c.bucket.Delete(ctx, keys[i]); gcerrors.Code(err) == gcerrors.NotFound {
			err = nil
		}
	}
	if err != nil {
		return errors.New(redact.Message("the store fails: " + err.Error()))
	}
	return nil
}

func (c *Copier) copyOne(ctx context.Context, a request.Artifact, key string) (copied bool, err error) {
	if has, err := c.has(ctx, key, factsOf(a)); has || err != nil {
		return false, err
	}
	// Ending ctx before the writer is closed discards what was written.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stall := time.AfterFunc(maxStall, cancel)
	defer stall.Stop()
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

// has reports whether the store's file of this name is the artifact. If Sume gave neither a size nor a
// checksum, a worker copies it again, while a person's download goes by the name so that a second run is quick.
func (c *Copier) has(ctx context.Context, key string, want facts) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, maxStall) // a file that cannot be read back by then is copied again
	defer cancel()
	have, err := c.bucket.Attributes(ctx, key)
	switch code := gcerrors.Code(err); {
	case code == gcerrors.NotFound || code == gcerrors.PermissionDenied: // S3 hides a missing key from one who may only write
		return false, nil
	case err != nil || have.Size == 0 || (want.Size > 0 && have.Size != want.Size):
		return false, err
	case want.SHA256 != "":
		sum := sha256.New()
		return c.bucket.Download(ctx, key, sum, nil) == nil && want.hasChecksum(sum), nil
	}
	return want.Size > 0 || c.alone, nil
}
