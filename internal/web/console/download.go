package console

import (
	"io"
	"mime"
	"net/http"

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

// requestsOfBatch selects the requests of the batch in the path, if the visitor may read them.
func (c *console) requestsOfBatch(r *http.Request) (ops.Selection, error) {
	sel := ops.Selection{Filter: request.Filter{Batch: r.PathValue("name")}}
	if err := c.Visitor(r).Check(ops.List.Needs); err != nil {
		return sel, err
	}
	_, err := ops.GetBatch.Call(r.Context(), c.door(r), ops.Part{Name: sel.Batch})
	return sel, err
}

func (c *console) export(r *http.Request) (download, error) {
	sel, err := c.requestsOfBatch(r)
	x := export.Export{Door: c.door(r), Selection: sel}
	return download{sel.Batch + ".csv", csvType, func(to io.Writer) error { return x.CSV(r.Context(), to) }}, err
}
