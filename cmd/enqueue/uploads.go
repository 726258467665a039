package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/files/sheet"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

const uploadsAtOnce = 16

// localFile is sheet.Options.LocalFile. It is nil without --files, so that no file is read.
func (c *command) localFile() func(path string) (string, error) {
	if c.folder == nil {
		return nil
	}
	return func(path string) (string, error) {
		sum, err := c.folder.Add(path)
		return validate.RefPrefix + sum, err
	}
}

// An upload is a file below --files, for one caller.
type upload struct{ caller, path string }

// upload sends the files that these rows name, unless their callers have sent them before.
func (c *command) upload(ctx context.Context, file *sheet.File, rows []*sheet.Row) error {
	uploads, err := c.uploadsOf(file, rows)
	if err != nil || len(uploads) == 0 {
		return err
	}
	if c.service != nil { // with no worker to call, this process uploads
		if noKey, err := c.callSumeDirectly(); err != nil || noKey != nil {
			return cli.WithCode(cli.ExitUsage, fmt.Errorf("--files needs SUMEQ_URL and a token, or else Sume's key: %w", cmp.Or(err, noKey)))
		}
		defer c.service.Sume.Close()
	}
	bar := c.std.Progress("uploading", len(uploads))
	var sent atomic.Int64
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(uploadsAtOnce)
	for _, u := range uploads {
		group.Go(func() error {
			defer bar.Add(1) //nolint:errcheck // it only draws
			if running.Err() != nil {
				return ctx.Err()
			}
			return c.uploadOne(ctx, u, &sent) // one that is under way may finish, so that it need not go again
		})
	}
	err = group.Wait()
	_ = bar.Close()
	if err != nil {
		return fmt.Errorf("%w\nnothing was enqueued; run the same command again to go on", err)
	}
	fmt.Fprintf(c.std.Err, "%d file(s) uploaded, %d already there\n", sent.Load(), int64(len(uploads))-sent.Load())
	return nil
}

func (c *command) uploadsOf(file *sheet.File, rows []*sheet.Row) (uploads []upload, _ error) {
	if c.folder == nil {
		return nil, nil
	}
	listed := map[upload]bool{}
	for _, row := range rows {
		r, err := file.Request(row)
		if err != nil {
			return nil, err
		}
		for _, ref := range validate.RefsIn(r.Input) {
			if u := (upload{r.Caller, c.folder.Path(ref.SHA256)}); u.path != "" && !listed[u] {
				listed[u], uploads = true, append(uploads, u)
			}
		}
	}
	return uploads, nil
}

func (c *command) uploadOne(ctx context.Context, u upload, sent *atomic.Int64) error {
	content, examined, err := c.folder.Open(u.path)
	if err != nil {
		return err
	}
	defer content.Close()
	_, isNew, err := ops.UploadOnce(ctx, c.door, ops.Owner{Caller: u.caller}, content, examined)
	if err != nil {
		return fmt.Errorf("%q: %w", u.path, err)
	} else if isNew {
		sent.Add(1)
	}
	return nil
}

// mendGone uploads again the files of those rows whose request, or a take of it, stopped because an upload has gone.
// It then redrives those requests.
func (c *command) mendGone(ctx context.Context, file *sheet.File, rows []*sheet.Row) error {
	if c.folder == nil {
		return nil
	}
	gone := request.Filter{Code: retrypolicy.CodeUploadGone, States: []request.State{request.Archived, request.Failed}}
	stopped := map[string][]string{} // by their row's id
	if err := ops.Each(ctx, c.door, ops.Selection{Filter: gone}, false, func(r request.Record, _ []byte) error {
		if id := validate.FoldID(cmp.Or(r.TakeOf, r.ID)); r.Cancel == "" {
			stopped[id] = append(stopped[id], r.ID)
		}
		return nil
	}); ops.Failed(err) {
		return err
	}
	rows = slices.DeleteFunc(slices.Clone(rows), func(row *sheet.Row) bool { return stopped[validate.FoldID(row.ID)] == nil })
	if err := c.upload(ctx, file, rows); err != nil {
		return err
	}
	var mended int
	for _, row := range rows {
		for _, id := range stopped[validate.FoldID(row.ID)] {
			if _, err := ops.Redrive.Call(ctx, c.door, ops.ByID{ID: id}); errors.Is(err, request.ErrUnavailable) {
				return err
			} else if err != nil {
				fmt.Fprintf(c.std.Err, "row %d: %v\n", row.Number, err)
			} else {
				mended++
			}
		}
		delete(stopped, validate.FoldID(row.ID))
	}
	if mended > 0 {
		fmt.Fprintf(c.std.Err, "%d request(s) had lost an upload, and wait again\n", mended)
	}
	return nil
}
