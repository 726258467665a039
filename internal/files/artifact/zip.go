package artifact

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/sumeq/sumeq/internal/base/redact"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/request"
)

const (
	// MissingList is the file in a zip that names what could not be fetched. No artifact's name has a space.
	MissingList = "missing files.txt"
	// A file of up to heldBytes is fetched whole before it is written, so that a bad one can be left out.
	heldBytes = 8 << 20
	zipTries  = 3
)

// A Zip writes artifacts into an archive as it fetches them, one at a time. They get the names that they would get in a
// folder that ignores case.
type Zip struct {
	archive *zip.Writer
	fetcher *fetcher
	taken   map[string]bool
	held    bytes.Buffer
	missing strings.Builder
}

// NewZip starts an archive. It fetches from Sume's media host, and from baseURL's own.
func NewZip(to io.Writer, baseURL string) *Zip {
	return &Zip{archive: zip.NewWriter(to), fetcher: newFetcher(baseURL), taken: map[string]bool{}}
}

// Add writes a record's main artifacts, and lists those that cannot be had. After an error the archive is broken.
func (z *Zip) Add(ctx context.Context, r request.Record) error {
	if len(r.MainArtifacts()) == 0 {
		z.Missing(fmt.Sprintf("request %q: it is %s, and has no file", r.ID, r.State))
	}
	plain := names(r, false)
	clash := slices.ContainsFunc(plain, func(name string) bool { return z.taken[folded(name)] })
	for i, name := range names(r, clash) {
		if name == "" || strings.Contains(name, extraMark) {
			continue
		}
		z.taken[folded(name)] = true
		header := zip.FileHeader{Name: name, Modified: r.EndedAt} // pictures and videos are compressed already
		unfetched, err := z.addFile(ctx, r.Artifacts[i], header)
		for try := 1; try < zipTries && isPassing(unfetched); try++ {
			unfetched, err = z.addFile(ctx, r.Artifacts[i], header)
		}
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		} else if unfetched != nil {
			z.Missing(name + ": " + redact.Message(unfetched.Error()))
		}
	}
	return z.archive.Flush()
}

func isPassing(err error) bool {
	f, _ := errors.AsType[fault](err)
	return f.kind == lifecycle.MediaAway
}

// addFile returns unfetched if it has failed with nothing written.
func (z *Zip) addFile(ctx context.Context, a request.Artifact, header zip.FileHeader) (unfetched, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stall := time.AfterFunc(maxStall, cancel)
	defer stall.Stop()
	from, unfetched := z.fetcher.open(ctx, a, func() { stall.Reset(maxStall) })
	if unfetched != nil {
		return unfetched, nil
	}
	defer from.body.Close()
	z.held.Reset()
	if _, unfetched := z.held.ReadFrom(io.LimitReader(from, heldBytes)); unfetched != nil {
		return unfetched, nil
	}
	to, err := z.archive.CreateHeader(&header)
	if err == nil {
		_, err = io.Copy(to, io.MultiReader(&z.held, from))
	}
	return nil, err
}

// Missing adds a line to the list of what the archive lacks.
func (z *Zip) Missing(line string) { z.missing.WriteString(line + "\n") }

// Finish ends the archive. One that is not finished cannot be opened.
func (z *Zip) Finish() error {
	if z.missing.Len() > 0 {
		list, err := z.archive.CreateHeader(&zip.FileHeader{Name: MissingList, Method: zip.Deflate, Modified: time.Now()})
		if err == nil {
			_, err = io.WriteString(list, z.missing.String())
		}
		if err != nil {
			return err
		}
	}
	return z.archive.Close()
}

// Close releases the connections.
func (z *Zip) Close() { z.fetcher.http.CloseIdleConnections() }
