package ops

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/files/media"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/ops/wire"
	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

const (
	// turnPatience is how long an upload waits for one of Sume's writes. Proxies give up on a body after a minute.
	turnPatience = 45 * time.Second
	// bufferBytes is all of a file that is in memory at once.
	bufferBytes = 64 << 10
)

// Owner says whose a file is.
type Owner struct {
	Caller string `query:"caller" doc:"The caller whose requests may name the file. The default is the token's own team, or else default"`
}

func (s Session) ownerOf(o Owner) (string, error) {
	err := s.Who.confine(&o.Caller)
	caller := cmp.Or(o.Caller, request.DefaultCaller)
	return caller, cmp.Or(err, validate.CheckCallerName(caller))
}

// FileInput is the input of GetFile.
type FileInput struct {
	SHA256 string `path:"sha256"`
	Owner
}

// A File is an upload.
type File struct {
	Ref string `json:"ref" doc:"Put it in any media field of a request's input, in place of a URL"`
}

func (s Session) file(ctx context.Context, in FileInput) (File, error) {
	caller, err := s.ownerOf(in.Owner)
	if err != nil {
		return File{}, err
	}
	u := ledger.Upload{Caller: caller, SHA256: in.SHA256}
	known, err := s.Ledger.Addresses(ctx, u)
	if err != nil || known[u] == "" {
		return File{}, cmp.Or(err, fmt.Errorf("file %.64q: %w", in.SHA256, request.ErrNotFound))
	}
	return File{validate.RefPrefix + in.SHA256}, nil
}

// UploadInput is the input of Upload.
type UploadInput struct {
	Owner
	SHA256 string `query:"sha256" doc:"If the body has another sum, nothing is uploaded"`
	Body   wire.Stream
}

// errUploaded breaks off the upload of a file that Sume has already.
var errUploaded = errors.New("the caller has uploaded this file before")

// upload streams a file to Sume. Its sum is known only at its end, so the last bytes are held back until that has been
// looked up. A file that must not go thus never arrives whole, and a small one is not even begun.
func (s Session) upload(ctx context.Context, in UploadInput) (File, error) {
	caller, err := s.ownerOf(in.Owner)
	if err != nil {
		return File{}, err
	} else if err := media.CheckSize(in.Body.Size); err != nil {
		return File{}, invalid("file", "%v", err)
	} else if s.Sume == nil {
		return File{}, invalid("file", "only a worker has Sume's key to upload it with: use a worker's URL and a token")
	}
	content := &summedReader{from: in.Body.Open(), left: in.Body.Size, sum: sha256.New(), atEnd: func(sum string) error {
		if cmp.Or(in.SHA256, sum) != sum {
			return invalid("sha256", "is not the sum of the bytes that came; has the file changed meanwhile?")
		}
		if _, err := s.file(ctx, FileInput{sum, Owner{caller}}); !errors.Is(err, request.ErrNotFound) {
			return cmp.Or(err, errUploaded)
		}
		return nil
	}}
	address, err := s.sendToSume(ctx, caller, bufio.NewReaderSize(content, bufferBytes), in.Body.Size)
	sum, readErr := content.end()
	if err = cmp.Or(readErr, err); err == nil {
		err = s.Ledger.KeepUpload(ctx, ledger.Upload{Caller: caller, SHA256: sum}, address)
	}
	if err != nil && !errors.Is(err, errUploaded) {
		return File{}, err
	}
	return File{validate.RefPrefix + sum}, nil
}

func (s Session) sendToSume(ctx context.Context, caller string, content *bufio.Reader, size int64) (address string, _ error) {
	head, err := content.Peek(int(min(size, bufferBytes)))
	if err != nil {
		return "", err
	}
	contentType, err := media.TypeOf(head)
	if err != nil {
		return "", invalid("file", "%v", err)
	} else if err := s.Ledger.ReserveUpload(ctx, caller); err != nil {
		return "", err
	}
	place, err := s.placeFor(ctx, caller, contentType, size)
	if err != nil {
		return "", err
	} else if err := s.Sume.Put(ctx, place, content, size); err != nil {
		return "", fmt.Errorf("%w for an upload: %w", ErrSumeAway, err)
	}
	return place.Address, nil
}

// placeFor asks Sume where to put a file, within the write budget.
func (s Session) placeFor(ctx context.Context, caller, contentType string, size int64) (sumeclient.Place, error) {
	ctx, cancel := context.WithTimeout(ctx, s.DB.Haste.Of(turnPatience))
	defer cancel()
	var reply sumeclient.Reply
	var err error
	refusal := repeat.Call(ctx, func() *sumeclient.Refusal {
		reply, err = s.write(ctx, caller, func() sumeclient.Reply { return s.Sume.PlaceFor(ctx, contentType, size) })
		return reply.Refusal
	})
	switch {
	case err == nil && refusal == nil:
		return reply.Place, nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded), retrypolicy.Decide(refusal).Fleet == retrypolicy.Throttle:
		return reply.Place, Busy("Sume's write budget has had no room for the upload; repeat the call")
	case err != nil:
		return reply.Place, err
	case refusal.Status == http.StatusBadRequest, refusal.Status == http.StatusRequestEntityTooLarge:
		return reply.Place, invalid("file", "Sume refuses it: %v", refusal)
	}
	return reply.Place, fmt.Errorf("%w for an upload: %w", ErrSumeAway, refusal)
}

// write makes a call when the dispatcher allows it, and tells that the answer.
// A command needs no turn while no worker is up.
func (s Session) write(ctx context.Context, caller string, call func() sumeclient.Reply) (sumeclient.Reply, error) {
	if !s.SharesSume {
		if overview, err := s.Fleet.Overview(ctx); err != nil {
			return sumeclient.Reply{}, err
		} else if len(overview.Replicas()) == 0 {
			return call(), nil
		}
	}
	if err := s.Fleet.AwaitTurn(ctx, caller); err != nil {
		return sumeclient.Reply{}, err
	}
	sentAt := s.DB.Now()
	reply := call()
	wait := retrypolicy.Wait(cmp.Or(reply.Refusal, &sumeclient.Refusal{}), 1, rand.Float64(), s.DB.Haste)
	answer := lifecycle.AnswerOf(admission.Upload, reply, sentAt, s.DB.Now().Add(wait))
	report := fleet.Report{Event: admission.Event{Answer: &answer}, Stop: answer.Stop(s.DB.Now())}
	_ = s.Fleet.Report(ctx, report) // the next answer teaches as much
	return reply, nil
}

// UploadOnce uploads a file through a door, unless its owner has done so before, and reports whether it has now.
func UploadOnce(ctx context.Context, door Door, owner Owner, content io.ReaderAt, f media.File) (_ File, sent bool, _ error) {
	file, err := GetFile.Call(ctx, door, FileInput{f.SHA256, owner})
	if !errors.Is(err, request.ErrNotFound) {
		return file, false, err
	}
	body := wire.Stream{Size: f.Size, Open: func() io.Reader { return io.NewSectionReader(content, 0, f.Size) }}
	const tries = 3 // a worker cannot send the bytes again, since it does not keep them
	for try := 1; ; try++ {
		file, err = Upload.Call(ctx, door, UploadInput{owner, f.SHA256, body})
		if !errors.Is(err, ErrSumeAway) || try == tries || !repeat.Sleep(ctx, retrypolicy.Backoff(try-1, rand.Float64())) {
			return file, err == nil, err
		}
	}
}
