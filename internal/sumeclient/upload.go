package sumeclient

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// slowestUpload is the bytes a second below which an upload is given up, after submitTimeout.
const slowestUpload = 128 << 10

// A Place is where Sume wants the bytes of one file.
type Place struct {
	// Address works in any media field once the bytes have arrived. Anyone who has it can read the file.
	Address string `json:"public_url"`
	// PutURL is signed, and so a secret.
	PutURL  string            `json:"upload_url"`
	Headers map[string]string `json:"upload_headers"`
}

// PlaceFor asks where to put a file. The call is free and safe to repeat, and counts as one of the key's writes.
func (c *Client) PlaceFor(ctx context.Context, contentType string, size int64) Reply {
	body, _ := json.Marshal(struct { // it has only a string and a number
		ContentType string `json:"content_type"`
		Size        int64  `json:"size_bytes"`
	}{contentType, size})
	return c.send(ctx, call{method: http.MethodPost, path: "/v1/files/generate-upload-url", apiKey: c.key(), body: body, timeout: readTimeout}).
		require(func(r Reply) bool { return r.Place.Address != "" && c.isPrivateWay(r.Place.PutURL) })
}

// isPrivateWay allows plain http only if Sume itself is reached that way, as a simulator is.
func (c *Client) isPrivateWay(to string) bool {
	return strings.HasPrefix(to, "https://") || (strings.HasPrefix(to, "http://") && strings.HasPrefix(c.base, "http://"))
}

// Put streams a file to its place. That is another company's store, so it gets no API key. The store keeps
// nothing of a file whose content ends early. The error never holds the signed URL.
func (c *Client) Put(ctx context.Context, to Place, content io.Reader, size int64) error {
	ctx, cancel := context.WithTimeout(ctx, submitTimeout+time.Duration(size/slowestUpload)*time.Second)
	defer cancel()
	var resp *http.Response
	req, err := http.NewRequestWithContext(ctx, http.MethodPut, to.PutURL, io.NopCloser(content))
	if err == nil {
		req.ContentLength = size
		for name, value := range to.Headers {
			req.Header.Set(name, value)
		}
		resp, err = c.http.Do(req)
	}
	if withURL, is := errors.AsType[*url.Error](err); is || err != nil {
		return cmp.Or(withURL, &url.Error{Err: err}).Err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("its store answers HTTP %d", resp.StatusCode)
	}
	return nil
}
