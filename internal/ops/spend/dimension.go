package spend

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/request"
)

// jobs is what is known of some jobs. From the books they have no labels.
type jobs struct {
	admission.Line
	day    time.Time
	labels map[string]string
}

// A dimension is one thing to group jobs by.
type dimension struct {
	of func(jobs) string
	// label is set for a label, and period for a day or a month.
	label  string
	period period
}

// A period is named by a layout of package time, and lasts that many months and days.
type period struct {
	layout       string
	months, days int
}

func (p period) dimension() dimension {
	return dimension{of: func(j jobs) string { return j.day.UTC().Format(p.layout) }, period: p}
}

func parseDimensions(names []string) (all []dimension, err error) {
	const most = 8
	if len(names) > most {
		return nil, &request.InvalidError{Field: "by", Reason: fmt.Sprintf("takes at most %d dimensions", most)}
	}
	for _, name := range names {
		var d dimension
		switch label, byLabel := strings.CutPrefix(name, "label:"); {
		case name == "day":
			d = period{time.DateOnly, 0, 1}.dimension()
		case name == "month":
			d = period{"2006-01", 1, 0}.dimension()
		case name == "caller":
			d.of = func(j jobs) string { return j.Caller }
		case name == "batch":
			d.of = func(j jobs) string { return j.Batch }
		case name == "model":
			d.of = func(j jobs) string { return j.Model }
		case byLabel && label != "":
			d.of, d.label = func(j jobs) string { return j.labels[label] }, label
		default:
			return nil, &request.InvalidError{Field: "by", Reason: fmt.Sprintf("%q is not day, month, caller, batch, model or label:NAME", name)}
		}
		all = append(all, d)
	}
	return all, nil
}

// groupNotes names the periods that the report covers only a part of, and the labels that some jobs lack.
func (s *sum) groupNotes(groups []Group, now time.Time) (notes []string) {
	for i, d := range s.dimensions {
		var unlabeled int64
		for _, g := range groups {
			if g.Names[i] == "" {
				unlabeled += g.Jobs
			}
			if note := s.periodNote(d.period, g.Names[i], now); note != "" && !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
		}
		if d.label != "" && unlabeled > 0 {
			notes = append(notes, fmt.Sprintf("The label %q only partly covers this: %d job(s) lack it.", d.label, unlabeled))
		}
	}
	return notes
}

func (s *sum) periodNote(p period, name string, now time.Time) string {
	start, _ := time.Parse(p.layout, name) // the same layout wrote it
	end := start.AddDate(0, p.months, p.days)
	switch _, all := s.overlap(start, end); {
	case p.layout == "":
	case !all:
		return name + " is only partly covered, because --since or --until cuts it."
	case now.Before(end):
		return name + " is only partly covered, because it is not over."
	}
	return ""
}
