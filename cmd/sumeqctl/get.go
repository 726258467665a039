package main

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/sumeq/sumeq/internal/base/redact"
	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/ops"
)

type getCmd struct {
	IDs []string `arg:"" name:"id" sep:"none" help:"Request ids."`
}

func (c *getCmd) Run(ctx context.Context, s *session) error {
	var unread []error
	for ids := range slices.Chunk(c.IDs, ops.MaxIDs) {
		page, err := ops.LookUp.Call(ctx, s.door, ops.LookUpInput{Body: ops.Selection{IDs: ids}})
		if err != nil {
			return err
		}
		for _, f := range page.Found {
			if f.Error != nil {
				unread = append(unread, f.Error.Err())
			} else if err := c.print(s, f); err != nil {
				return err
			}
		}
	}
	return errors.Join(unread[:min(len(unread), shownProblems)]...)
}

func (c *getCmd) print(s *session, f ops.Found) error {
	e := f.Record
	if s.json {
		return cli.PrintJSON(s.Out, e)
	}
	t := newTable(s.Out)
	show := func(name, value string) {
		if value != "" {
			t.row(name, value)
		}
	}
	showTime := func(name string, at time.Time) {
		if !at.IsZero() {
			t.row(name, at.Format(time.RFC3339))
		}
	}
	show("id", e.ID)
	show("state", string(e.State))
	show("waiting", e.Waiting)
	show("error", f.Trouble)
	if f.Unanswered {
		show("outcome", "unknown: a send went unanswered, so a job may exist")
	}
	show("cancel", string(e.Cancel))
	show("erasure", string(e.Erasure))
	show("kind", e.Kind)
	show("model", e.Model)
	show("prompt", f.Prompt)
	show("priority", string(e.Priority))
	show("caller", e.Caller)
	show("batch", e.Batch)
	for _, name := range slices.Sorted(maps.Keys(e.Labels)) {
		show("label."+name, e.Labels[name])
	}
	show("key", e.IdempotencyKey)
	show("attempts", strconv.Itoa(e.Attempts))
	show("job", redact.Text(e.JobID, 200))
	show("cost", cost(e.CostUSDCents))
	for _, a := range e.Artifacts {
		show(cmp.Or(redact.Text(a.Stage, 20), "artifact"), strconv.Quote(a.URL))
	}
	if e.Callback != nil {
		show("callback", e.Callback.State+" "+e.Callback.Error)
	}
	if e.Save != nil {
		show("copy", e.Save.State+" "+e.Save.Error)
	}
	showTime("created", e.CreatedAt)
	showTime("run at", e.RunAt)
	showTime("expires", e.ExpiresAt)
	showTime("submitted", e.SubmittedAt)
	showTime("ended", e.EndedAt)
	if len(c.IDs) > 1 {
		t.row()
	}
	return t.Flush()
}
