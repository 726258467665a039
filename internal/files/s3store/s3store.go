// Package s3store opens a bucket at Amazon S3, or at another service that speaks its API. It alone imports AWS's
// libraries, which are large, so only the worker imports it.
package s3store

import (
	"context"
	"errors"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/middleware"
	"gocloud.dev/blob"
	"gocloud.dev/blob/s3blob"

	"github.com/sumeq/sumeq/internal/base/redact"
)

// abortTimeout is how long a store gets to discard the parts of a failed upload.
const abortTimeout = 10 * time.Second

// A Bucket is the part of a bucket below one prefix.
type Bucket struct {
	*blob.Bucket
	client       *s3.Client
	name, prefix string
	options      s3blob.Options
}

// Open returns the bucket at s3://BUCKET/PREFIX. It makes no call yet.
func Open(ctx context.Context, address string) (*Bucket, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, errors.New("it is no URL")
	}
	b := &Bucket{name: u.Host}
	if prefix := strings.Trim(u.Path, "/"); prefix != "" {
		b.prefix = prefix + "/"
	}
	notAmazon := u.Query().Has("endpoint")
	if notAmazon {
		u.RawQuery = withoutChecksums(u.Query()).Encode()
	}
	// gocloud reads the URL, and has no way to add to the client that it makes. So that client is copied.
	var opener s3blob.URLOpener
	stock, err := opener.OpenBucketURL(ctx, u)
	if err != nil {
		return nil, errors.New(redact.Message(err.Error()))
	}
	defer stock.Close()
	stock.As(&b.client)
	b.options = opener.Options
	b.client = s3.New(b.client.Options(), func(o *s3.Options) {
		o.APIOptions = append(o.APIOptions, letAbortFinish)
		if notAmazon {
			o.APIOptions = append(o.APIOptions, leaveEncodingUnsigned)
		}
	})
	whole, err := s3blob.OpenBucket(ctx, b.client, b.name, &b.options)
	if err != nil {
		return nil, err
	}
	b.Bucket = blob.PrefixedBucket(whole, b.prefix)
	return b, nil
}

// withoutChecksums turns off AWS's checksum headers, which many other stores refuse, unless the operator has chosen.
func withoutChecksums(query url.Values) url.Values {
	for _, name := range []string{"request_checksum_calculation", "response_checksum_validation"} {
		if !query.Has(name) && os.Getenv("AWS_"+strings.ToUpper(name)) == "" {
			query.Set(name, "when_required")
		}
	}
	return query
}

// leaveEncodingUnsigned is for Google's store, which changes Accept-Encoding before it checks the signature.
func leaveEncodingUnsigned(call *middleware.Stack) error {
	_, _ = call.Finalize.Remove("DisableAcceptEncodingGzip") // a call that lacks this step needs nothing
	return nil
}

// letAbortFinish gives the abort of an upload a context of its own. The library passes it the upload's, whose end
// is often why it aborts, and the parts would then stay and be billed.
func letAbortFinish(call *middleware.Stack) error {
	if call.ID() != "AbortMultipartUpload" {
		return nil
	}
	detach := func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (
		middleware.InitializeOutput, middleware.Metadata, error,
	) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
		defer cancel()
		return next.HandleInitialize(ctx, in)
	}
	return call.Initialize.Add(middleware.InitializeMiddlewareFunc("LetAbortFinish", detach), middleware.Before)
}

// Delete deletes a file, if it is there. Unlike gocloud's, it needs no right to read or to list.
func (b *Bucket) Delete(ctx context.Context, key string) error {
	_, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: new(b.prefix + key)})
	if codeOf(err) == "NoSuchKey" { // Amazon's S3 does not mind, and some others do
		return nil
	}
	return err
}
