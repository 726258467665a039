package artifact

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

const (
	maxRedirects = 5
	// maxBytes is four times the largest file that Sume takes in.
	maxBytes = 8 << 30
	// maxStall is how long a copy may make no progress.
	maxStall = time.Minute
)

// A fault is an error with who is to blame for it. Any other error is the store's.
type fault struct {
	error
	kind lifecycle.CopyFault
}

func badFile(format string, args ...any) error {
	return fault{fmt.Errorf(format, args...), lifecycle.BadFile}
}

// facts is what Sume says of an artifact. Each may be null.
type facts struct {
	ContentType string `json:"content_type"`
	Size        int64  `json:"size_bytes"`
	SHA256      string `json:"checksum_sha256"`
}

func factsOf(a request.Artifact) (f facts) {
	_ = json.Unmarshal(a.Raw, &f) // a field of another type is skipped
	return f
}

func (f facts) hasChecksum(sum hash.Hash) bool {
	return strings.EqualFold(f.SHA256, hex.EncodeToString(sum.Sum(nil)))
}

// A fetcher reads artifacts from Sume's own hosts and no others. It has no API key to send.
type fetcher struct {
	http       *http.Client
	baseOrigin string
}

func newFetcher(baseURL string) *fetcher {
	f := &fetcher{http: sumeclient.NewHTTPClient()}
	f.baseOrigin, _ = validate.Origin(baseURL) // the settings have been checked
	f.http.CheckRedirect = func(next *http.Request, earlier []*http.Request) error {
		if len(earlier) > maxRedirects {
			return badFile("it redirects more than %d times", maxRedirects)
		}
		next.Header.Del("Referer") // it could hold a signature
		return f.checkHost(next.URL.String())
	}
	return f
}

func (f *fetcher) checkHost(address string) error {
	if !validate.IsAtSume(address, f.baseOrigin) {
		origin, _ := validate.Origin(address)
		return badFile("it is at %q, and files are fetched only from %s and %s", origin, validate.MediaOrigin, f.baseOrigin)
	}
	return nil
}

// open starts a download. Its Read returns io.EOF only after a whole file that is as Sume described it.
// It calls progressed whenever bytes arrive.
func (f *fetcher) open(ctx context.Context, a request.Artifact, progressed func()) (*download, error) {
	if err := f.checkHost(a.URL); err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, a.URL, nil)
	if err != nil {
		return nil, badFile("its URL cannot be read")
	}
	req.Header.Set("User-Agent", "sumeq")
	resp, err := f.http.Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		if refused, ok := errors.AsType[fault](err); ok {
			return nil, refused
		}
		return nil, fault{failed.Err, lifecycle.MediaAway}
	}
	d := &download{body: resp.Body, want: factsOf(a), hash: sha256.New(), progressed: progressed}
	switch status := resp.StatusCode; {
	case status == http.StatusTooManyRequests || status == http.StatusRequestTimeout || status >= 500:
		err = fault{fmt.Errorf("Sume's media host answered HTTP %d", status), lifecycle.MediaAway} //nolint:staticcheck // it is a name
	case status != http.StatusOK:
		err = badFile("its link gives HTTP %d", status)
	case strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html") && !strings.HasPrefix(d.want.ContentType, "text/html"):
		err = badFile("its link gives a web page")
	default:
		d.contentType = cmp.Or(specificType(d.want.ContentType), specificType(resp.Header.Get("Content-Type")))
		return d, nil
	}
	_ = resp.Body.Close()
	return nil, err
}

// specificType returns a content type, or the empty string for one that says nothing about the file.
func specificType(contentType string) string {
	if strings.HasSuffix(contentType, "/octet-stream") {
		return ""
	}
	return contentType
}

type download struct {
	body io.ReadCloser
	// contentType is empty if nobody states one. The store's writer then goes by the first bytes.
	contentType string
	want        facts
	size        int64
	hash        hash.Hash
	progressed  func()
}

func (d *download) Read(p []byte) (int, error) {
	n, err := d.body.Read(p)
	d.size += int64(n)
	d.hash.Write(p[:n])
	d.progressed()
	switch {
	case d.size > min(cmp.Or(d.want.Size, maxBytes), maxBytes):
		return 0, badFile("it is larger than %d bytes", min(cmp.Or(d.want.Size, maxBytes), maxBytes))
	case err == nil:
		return n, nil
	case !errors.Is(err, io.EOF):
		return 0, fault{err, lifecycle.MediaAway}
	case d.size == 0 || d.size < d.want.Size:
		return 0, badFile("it has %d bytes, and Sume said %d", d.size, d.want.Size)
	case d.want.SHA256 != "" && !d.want.hasChecksum(d.hash):
		return 0, badFile("its checksum is not the one that Sume gave")
	}
	return n, io.EOF
}
