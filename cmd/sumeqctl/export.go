package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/redact"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

type exportCmd struct {
	selection `embed:""`
	Format    string `enum:"csv,jsonl" default:"csv" help:"csv, or jsonl for whole records. --json means jsonl."`
}

func (c *exportCmd) Run(ctx context.Context, s *session) error {
	out := bufio.NewWriter(s.Out)
	if s.json || c.Format == "jsonl" {
		err := s.each(ctx, c.selection, func(e *store.Entry) error {
			e.Artifacts = e.MainArtifacts()
			return cli.PrintJSON(out, e.Record)
		})
		return errors.Join(err, out.Flush())
	}
	w := csv.NewWriter(out)
	err := errors.Join(
		w.Write([]string{"id", "state", "kind", "model", "batch", "job_id", "urls", "cost_usd_cents", "error_code", "error_message", "request_id", "labels", "ended_at", "caller"}),
		s.each(ctx, c.selection, func(e *store.Entry) error { return w.Write(exportRow(e)) }),
	)
	w.Flush()
	return errors.Join(err, w.Error())
}

func exportRow(e *store.Entry) []string {
	var urls []string
	for _, a := range e.MainArtifacts() {
		urls = append(urls, printableURL(a.URL))
	}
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
	f := cmp.Or(e.Error, &request.Failure{})
	row := []string{e.ID, string(e.State), e.Kind, e.Model, e.Batch, redact.Text(e.JobID, 200), strings.Join(urls, " "), cents, f.Code, f.Message, f.RequestID, string(labels), ended, e.Caller}
	for i, cell := range row {
		// A spreadsheet would run such a cell as a formula.
		if start := strings.TrimSpace(cell); start != "" && strings.ContainsAny(start[:1], "=+-@") {
			row[i] = "'" + cell
		}
	}
	return row
}

// notInURL matches what would split a list of URLs, or what a terminal would obey.
var notInURL = regexp.MustCompile(`[\p{C}\p{Z}]`)

func printableURL(raw string) string { return notInURL.ReplaceAllStringFunc(raw, url.PathEscape) }
