// Package export writes records as CSV or JSON Lines, for a spreadsheet or for enqueue --file.
package export

import (
	"bufio"
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"io"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/base/redact"
	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/request"
)

// maxLabelColumns keeps a file narrow enough to open. The labels column has them all.
const maxLabelColumns = 500

// An Export is some records, to be written.
type Export struct {
	Door ops.Door
	ops.Selection
	// WithInput adds each request's input. It is empty where that is no longer stored.
	WithInput bool
}

func mainURLs(e request.Record) (urls []string) {
	for _, a := range e.MainArtifacts() {
		urls = append(urls, printableURL(a.URL))
	}
	return urls
}

// JSONLines writes whole records, without their by-products.
func (x Export) JSONLines(ctx context.Context, to io.Writer) error {
	out := bufio.NewWriter(to)
	err := ops.Each(ctx, x.Door, x.Selection, x.WithInput, func(e request.Record, input []byte) error {
		e.Artifacts = e.MainArtifacts()
		return cli.PrintJSON(out, struct {
			request.Record
			URL   string         `json:"url"`
			Input jsontext.Value `json:"input,omitzero"`
		}{e, cmp.Or(mainURLs(e)...), input})
	})
	return errors.Join(err, out.Flush())
}

// CSV writes a header, and a row for each record.
func (x Export) CSV(ctx context.Context, to io.Writer) error {
	names, hasTakes := map[string]bool{}, false
	if err := ops.Each(ctx, x.Door, x.Selection, false, func(e request.Record, _ []byte) error {
		hasTakes = hasTakes || e.TakeOf != ""
		for name := range e.Labels {
			if len(names) < maxLabelColumns {
				names[name] = true
			}
		}
		return nil
	}); ops.Failed(err) { // records that cannot be read are reported after the rows
		return err
	}
	labels := slices.Sorted(maps.Keys(names))
	header := strings.Fields("id state kind model batch job_id urls cost_usd_cents error_code error_message request_id labels ended_at caller url")
	if hasTakes {
		header = append(header, "take", "take_of")
	}
	for _, name := range labels {
		header = append(header, "label."+name)
	}
	if x.WithInput {
		header = append(header, "input")
	}
	w := csv.NewWriter(to)
	err := errors.Join(w.Write(header), ops.Each(ctx, x.Door, x.Selection, x.WithInput, func(e request.Record, input []byte) error {
		row := cells(e)
		if hasTakes {
			row = append(row, strconv.Itoa(max(1, e.Take)), cmp.Or(e.TakeOf, e.ID))
		}
		for _, name := range labels {
			row = append(row, e.Labels[name])
		}
		if x.WithInput {
			row = append(row, string(cli.EscapeControls(input)))
		}
		return w.Write(redact.Cells(row))
	}))
	w.Flush()
	return errors.Join(err, w.Error())
}

func cells(e request.Record) []string {
	var cents, ended string
	var labels []byte
	if e.CostUSDCents != nil {
		cents = strconv.FormatInt(*e.CostUSDCents, 10)
	}
	if !e.EndedAt.IsZero() {
		ended = e.EndedAt.Format(time.RFC3339)
	}
	if len(e.Labels) > 0 {
		labels, _ = json.Marshal(e.Labels, json.Deterministic(true)) // labels are checked text
	}
	f, urls := cmp.Or(e.Error, &request.Failure{}), mainURLs(e)
	return []string{
		e.ID, string(e.State), e.Kind, e.Model, e.Batch, redact.Text(e.JobID, 200), strings.Join(urls, " "), cents,
		f.Code, f.Message, f.RequestID, string(labels), ended, e.Caller, cmp.Or(urls...),
	}
}

// notInURL matches what would split a list of URLs, or what a terminal would obey.
var notInURL = regexp.MustCompile(`[\p{C}\p{Z}]`)

func printableURL(raw string) string { return notInURL.ReplaceAllStringFunc(raw, url.PathEscape) }
