package sumeq

import (
	"context"
	"io"

	"github.com/sumeq/sumeq/internal/files/media"
	"github.com/sumeq/sumeq/internal/ops"
)

// A File is content that can be read more than once, such as an *os.File, a *bytes.Reader or a multipart.File.
type File interface {
	io.ReaderAt
	io.Seeker
}

// Upload sends a whole picture, video or sound to Sume, and returns a reference that any media field of an input
// takes in place of a URL. The same bytes are uploaded once, and always give the same reference.
//
// Anyone who has Sume's link to an upload can read it, and it cannot be deleted. The client must come from [Dial],
// since only a worker has Sume's key. The reference works for the token's own team, or else for [DefaultCaller].
func (c *Client) Upload(ctx context.Context, file File) (ref string, _ error) {
	return c.UploadFor(ctx, "", file)
}

// UploadFor is Upload for the requests of a named caller.
func (c *Client) UploadFor(ctx context.Context, caller string, file File) (ref string, _ error) {
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return "", err
	}
	examined, err := media.Examine(file, size)
	if err != nil {
		return "", &InvalidError{Field: "file", Reason: err.Error()}
	}
	uploaded, _, err := ops.UploadOnce(ctx, c.door, ops.Owner{Caller: caller}, file, examined)
	return uploaded.Ref, err
}
