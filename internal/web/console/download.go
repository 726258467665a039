package console

import (
	"fmt"
	"io"
	"mime"
	"net/http"
	"slices"

	"github.com/sumeq/sumeq/internal/files/artifact"
	"github.com/sumeq/sumeq/internal/files/export"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/request"
)

// A download is a file that is written as it is sent.
type download struct {
	name, contentType string
	write             func(io.Writer) error
}

const csvType = "text/csv; charset=utf-8"

// downloading serves a file. prepare must find what can be refused, since after it no page can be shown any more.
func (c *console) downloading(prepare func(*http.Request) (download, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		d, err := prepare(r)
		if err != nil {
			ShowError(w, r, c.Visitor(r), err)
			return
		}
		w.Header().Set("Content-Type", d.contentType)
		w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": d.name}))
		w.Header().Set("Cache-Control", "no-store")
		if err := d.write(w); err != nil {
			c.Log.Warn().Err(err).Str("file", d.name).Msg("a download was cut short")
			panic(http.ErrAbortHandler) // so that the browser does not take a part for the whole
		}
	}
}

// readableBatch reads the batch in the path, if the visitor may read its requests too.
func (c *console) readableBatch(r *http.Request) (request.Batch, error) {
	if err := c.Visitor(r).Check(ops.List.Needs); err != nil {
		return request.Batch{}, err
	}
	return ops.GetBatch.Call(r.Context(), c.door(r), ops.Part{Name: r.PathValue("name")})
}

func (c *console) export(r *http.Request) (download, error) {
	b, err := c.readableBatch(r)
	x := export.Export{Door: c.door(r), Selection: ops.Selection{Filter: request.Filter{Batch: b.Name}}}
	return download{b.Name + ".csv", csvType, func(to io.Writer) error { return x.CSV(r.Context(), to) }}, err
}

// maxZipped bounds the requests in a zip, whose table of contents stays in memory until its end.
const maxZipped = 50_000

// zipBatch has the files of all the batch's completed requests.
func (c *console) zipBatch(r *http.Request) (download, error) {
	b, err := c.readableBatch(r)
	if err == nil && b.Counts[request.Completed] > maxZipped {
		err = fmt.Errorf("%w: a zip holds at most %s; use sumeqctl download", request.ErrState, count(maxZipped, "request"))
	}
	completed := request.Filter{Batch: b.Name, States: []request.State{request.Completed}}
	return c.zip(r, b.Name+".zip", ops.Selection{Filter: completed}), err
}

var errNoTicks = fmt.Errorf("%w: tick at least one picture first", request.ErrState)

func (c *console) zipTicked(r *http.Request) (download, error) {
	b, err := c.readableBatch(r)
	if err == nil && (r.ParseForm() != nil || len(r.PostForm["id"]) == 0) {
		err = errNoTicks
	}
	ids := slices.Compact(slices.Sorted(slices.Values(r.PostForm["id"])))
	return c.zip(r, b.Name+"-ticked.zip", ops.Selection{IDs: ids, Filter: request.Filter{Batch: b.Name}}), err
}

func (c *console) zip(r *http.Request, name string, sel ops.Selection) download {
	return download{name, "application/zip", func(to io.Writer) error {
		ctx, archive := r.Context(), artifact.NewZip(to, c.SumeURL)
		defer archive.Close()
		err := ops.Each(ctx, c.door(r), sel, false, func(record request.Record, _ []byte) error { return archive.Add(ctx, record) })
		if ops.Failed(err) {
			return err
		} else if err != nil {
			archive.Missing(err.Error())
		}
		return archive.Finish()
	}}
}
