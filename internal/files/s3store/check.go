package s3store

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/sumeq/sumeq/internal/base/redact"
)

const checkKey, checkText = ".sumeq-check", "ok\n"

// Check proves that the bucket takes a file, leaves none behind, and reports whether files may be deleted too.
func (b *Bucket) Check(ctx context.Context) (mayDelete bool, err error) {
	err = b.Delete(ctx, checkKey)
	if mayDelete = err == nil; mayDelete {
		err = cmp.Or(b.WriteAll(ctx, checkKey, []byte(checkText), nil), b.Delete(ctx, checkKey))
	} else if isForbidden(err) {
		err = b.writeNothing(ctx)
	}
	if err != nil {
		return false, errors.New(redact.Message(err.Error()))
	}
	return mayDelete, nil
}

// writeNothing sends a file with a wrong checksum. A store checks the right to write first, and then drops the file.
func (b *Bucket) writeNothing(ctx context.Context) error {
	file := &s3.PutObjectInput{
		Bucket: &b.name, Key: new(b.prefix + checkKey), Body: strings.NewReader(checkText),
		ContentMD5: new("AAAAAAAAAAAAAAAAAAAAAA=="), ServerSideEncryption: b.options.EncryptionType,
	}
	if b.options.KMSEncryptionID != "" {
		file.SSEKMSKeyId = &b.options.KMSEncryptionID
	}
	if _, err := b.client.PutObject(ctx, file); codeOf(err) != "BadDigest" {
		return err
	}
	return nil
}

func isForbidden(err error) bool {
	answer, ok := errors.AsType[*smithyhttp.ResponseError](err)
	return ok && answer.HTTPStatusCode() == http.StatusForbidden
}

// codeOf returns the code of the store's refusal, if err is one.
func codeOf(err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal.ErrorCode()
	}
	return ""
}
