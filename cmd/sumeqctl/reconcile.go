package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/redact"
	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/lifecycle/loss"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/internal/worker/binding"
	"github.com/sumeq/sumeq/internal/worker/reconcile"
)

type reconcileCmd struct {
	Adopt          bool   `help:"Bind each job that Redis has lost to its request, so that none is bought again."`
	Since          moment `placeholder:"TIME" help:"Only jobs made since then, as 2h or 2027-03-01. Default: as far back as records are kept."`
	IgnoreOthers   bool   `help:"Leave out the jobs of other applications in the workspace."`
	config.Replica `embed:""`
}

func (reconcileCmd) Help() string {
	return "Run it with a worker's environment. It only reads from Sume, and exits 1 while a difference remains."
}

// reconcileReport is the --json output.
type reconcileReport struct {
	Jobs        int          `json:"jobs"`
	Records     int          `json:"records"`
	Differences []difference `json:"differences"`
	// UnrecordedUSDCents is by how much a caller's or a batch's cap can be passed, until the
	// jobs with no record have one.
	UnrecordedUSDCents int64 `json:"unrecorded_usd_cents"`
}

type difference struct {
	// Kind is one of the keys of differenceTexts.
	Kind  string `json:"kind"`
	ID    string `json:"id,omitzero"`
	JobID string `json:"job_id"`
	// The costs are null where there is none.
	RecordUSDCents *int64 `json:"record_usd_cents"`
	SumeUSDCents   *int64 `json:"sume_usd_cents"`
	Adopted        bool   `json:"adopted"`
}

var differenceTexts = map[string]string{
	"unbound":   "job that its record does not name",
	"no_record": "job with no record",
	"other":     "job with no record, of another application",
	"no_job":    "record with no job",
	"cost":      "cost that differs",
}

func (c *reconcileCmd) Run(ctx context.Context, s *session) error {
	base, key, err := s.sume(c.Replica)
	if err != nil {
		return err
	}
	// Another workspace's list would make every record look wrong, and its jobs must never be adopted.
	if err := binding.New(s.service.DB, s.service.Store, base).Check(ctx, key()); err != nil {
		return err
	}
	sume := sumeclient.New(base, key)
	defer sume.Close()
	found, jobs, err := c.compare(ctx, s, sume)
	if err == nil && c.Adopt {
		err = s.adopt(ctx, found.Losses)
	}
	if err != nil {
		return err
	}
	return c.print(s, reconcileReport{Jobs: jobs, Records: found.Records, Differences: c.differences(found), UnrecordedUSDCents: found.UnrecordedCents()})
}

func (c *reconcileCmd) compare(ctx context.Context, s *session, sume *sumeclient.Client) (_ reconcile.Report, jobs int, _ error) {
	forgotten, err := s.service.Store.ForgottenUntil(ctx)
	if err != nil {
		return reconcile.Report{}, 0, err
	}
	since := cmp.Or(c.Since.at, forgotten)
	bar := s.Progress("reading Sume's jobs", -1)
	list, failed := reconcile.List(ctx, sume, since, func(n int) { _ = bar.Set(n) })
	_ = bar.Finish()
	if failed.Refusal != nil {
		return reconcile.Report{}, 0, cmp.Or(ctx.Err(), fmt.Errorf("read Sume's job list: %w", failed.Refusal))
	}
	bar = s.Progress("comparing the records", -1)
	defer bar.Finish() //nolint:errcheck // it only draws
	report, err := reconcile.All(ctx, s.data(), sume, list, since, func() { _ = bar.Add(1) })
	return report, len(list), err
}

func (s *session) data() reconcile.Data {
	return reconcile.Data{Store: s.service.Store, Ledger: s.service.Ledger}
}

// adopt first tells the dispatcher what was found. One that has yet to search the
// list would otherwise find nothing wrong, and send before a person has resumed.
func (s *session) adopt(ctx context.Context, losses loss.Losses) error {
	now := s.service.DB.Now()
	if search := losses.Search(admission.Gap{Stage: admission.LongGap}, now); search.Unsent+search.Unrecorded > 0 {
		if err := s.service.Fleet.Report(ctx, fleet.Report{Event: admission.Event{GapSearch: &search}}); err != nil {
			return err
		}
	}
	lost := len(losses.Unbound) + len(losses.Orphans(now))
	if lost == 0 {
		return nil
	}
	entry := ledger.AuditEntry{What: "adopt jobs", Target: "the fleet", Before: fmt.Sprintf("%d lost", lost), After: "adopted"}
	return s.service.As(ops.Direct()).Noted(ctx, entry, func() error { return reconcile.Adopt(ctx, s.data(), losses) })
}

func (c *reconcileCmd) differences(found reconcile.Report) (all []difference) {
	for _, job := range found.Unbound {
		all = append(all, difference{Kind: "unbound", ID: job.RequestID, JobID: job.ID, SumeUSDCents: job.Cost, Adopted: c.Adopt})
	}
	for _, job := range found.Unrecorded {
		if job.Ours() {
			all = append(all, difference{Kind: "no_record", JobID: job.ID, SumeUSDCents: job.Cost, Adopted: c.Adopt})
		} else if !c.IgnoreOthers {
			all = append(all, difference{Kind: "other", JobID: job.ID, SumeUSDCents: job.Cost})
		}
	}
	for _, m := range found.Jobless {
		all = append(all, difference{Kind: "no_job", ID: m.RequestID, JobID: m.JobID, RecordUSDCents: m.RecordCents})
	}
	for _, m := range found.Miscosted {
		all = append(all, difference{Kind: "cost", ID: m.RequestID, JobID: m.JobID, RecordUSDCents: m.RecordCents, SumeUSDCents: m.SumeCents})
	}
	return all
}

func (c *reconcileCmd) print(s *session, report reconcileReport) error {
	left := slices.DeleteFunc(slices.Clone(report.Differences), func(d difference) bool { return d.Adopted })
	var problem error
	switch {
	case slices.ContainsFunc(left, func(d difference) bool { return d.Kind == "unbound" || d.Kind == "no_record" }):
		problem = errors.New("the records and Sume differ; --adopt binds the jobs that Redis has lost")
	case len(left) > 0:
		problem = errors.New("the records and Sume differ")
	}
	if s.json {
		return errors.Join(cli.PrintJSON(s.Out, report), problem)
	}
	t := newTable(s.Out)
	if len(report.Differences) > 0 {
		t.row("DIFFERENCE", "ID", "JOB", "RECORD", "SUME")
	}
	for _, d := range report.Differences {
		t.row(differenceTexts[d.Kind], cmp.Or(d.ID, "-"), redact.Text(d.JobID, 200), cost(d.RecordUSDCents), cost(d.SumeUSDCents))
	}
	t.row(fmt.Sprintf("%d job(s) and %d record(s) compared: %d difference(s), %d adopted",
		report.Jobs, report.Records, len(report.Differences), len(report.Differences)-len(left)))
	if cents := report.UnrecordedUSDCents; cents > 0 {
		t.row("Nobody can tell whose the jobs with no record are. " + admission.CapRisk(cents) + ".")
	}
	return errors.Join(t.Flush(), problem)
}
