// Package spend sums up what Sume has charged. It reads the books where they can answer,
// since they outlive the records, and says what a total leaves out. It writes nothing.
package spend

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

// A Query selects jobs and says how to group them.
type Query struct {
	// By lists the dimensions: day, month, caller, batch, model or label:NAME.
	By []string
	store.Filter
	// IDs narrows it to these requests, if it has any.
	IDs []string
}

// A Report counts only amounts that Sume has called final.
type Report struct {
	Groups        []Group `json:"groups"`
	TotalUSDCents int64   `json:"total_usd_cents"`
	// NotFinal counts the completed jobs whose cost is not known.
	NotFinal int64 `json:"not_final"`
	// Notes says in sentences what the totals leave out or round.
	Notes []string `json:"notes"`
	// Unread names the first few records that could not be opened.
	Unread error `json:"-"`
}

// A Group is the jobs that agree on every dimension.
type Group struct {
	// Names has a value for each dimension, and Name joins them with commas.
	Name     string   `json:"name"`
	Names    []string `json:"names"`
	Jobs     int64    `json:"jobs"`
	USDCents int64    `json:"usd_cents"`
}

// A sum is a report in the making.
type sum struct {
	Query
	dimensions []dimension
	groups     map[string]Group
	total      lifecycle.Booking
	// booked has the days that were summed up from the books. unseen is what the
	// books have for the other days, less what the records have shown of it.
	booked map[string]bool
	unseen map[string]lifecycle.Booking
	notes  []string
	unread []error
}

// Sum answers a query.
func Sum(ctx context.Context, records *store.Store, q Query) (r Report, err error) {
	s := &sum{Query: q, groups: map[string]Group{}, booked: map[string]bool{}, unseen: map[string]lifecycle.Booking{}}
	if s.dimensions, err = parseDimensions(q.By); err != nil {
		return r, err
	}
	// Records of format 1 enter the books as they are converted.
	migrated, err := records.Migrated(ctx)
	if err == nil && migrated && len(q.IDs) == 0 {
		err = s.readBooks(ctx, records)
	}
	if err == nil && (!migrated || len(q.IDs)+len(s.unseen) > 0) {
		err = s.readRecords(ctx, records)
	}
	groups := slices.SortedFunc(maps.Values(s.groups), func(a, b Group) int { return slices.Compare(a.Names, b.Names) })
	return Report{
		Groups: groups, TotalUSDCents: s.total.Cents, NotFinal: s.total.Pending, Unread: errors.Join(s.unread...),
		Notes: slices.Concat(s.notes, s.expiredNote(), s.groupNotes(groups, records.Now()), s.total.Notes()),
	}, err
}

func (s *sum) add(j jobs, b lifecycle.Booking) {
	s.total = s.total.Plus(b)
	if b.Jobs == 0 {
		return
	}
	names := make([]string, len(s.dimensions))
	for i, d := range s.dimensions {
		names[i] = d.of(j)
	}
	key := strings.Join(names, "\x00")
	s.groups[key] = Group{strings.Join(names, ","), names, s.groups[key].Jobs + b.Jobs, s.groups[key].USDCents + b.Cents}
}

// overlap reports whether the query's times cover some of a period, and whether they cover all of it.
func (q Query) overlap(start, end time.Time) (some, all bool) {
	return q.Since.Before(end) && (q.Until.IsZero() || q.Until.After(start)), !q.Since.After(start) && (q.Until.IsZero() || !q.Until.Before(end))
}

func (s *sum) needsRecords() bool {
	return len(s.States)+len(s.Code)+len(s.Labels) > 0 || slices.ContainsFunc(s.dimensions, func(d dimension) bool { return d.label != "" })
}

func (s *sum) readBooks(ctx context.Context, records *store.Store) error {
	counts, err := records.Counts(ctx) // first, so that a bill which comes meanwhile cannot look unbooked
	if err != nil {
		return err
	}
	days, err := records.BookDays(ctx)
	fromTheStart := len(days) == 0 || admission.Day(s.Since) <= days[0]
	unbooked := counts.SpendUSDCents
	for _, day := range days {
		start, _ := time.Parse(time.DateOnly, day) // the store wrote it
		some, all := s.overlap(start, start.AddDate(0, 0, 1))
		if !some && !fromTheStart {
			continue
		}
		book, err := records.Book(ctx, day)
		if err != nil {
			return err
		}
		s.booked[day] = all && !s.needsRecords()
		for line, b := range book {
			unbooked -= b.Cents
			switch {
			case !some || !s.Covers(line):
			case s.booked[day]:
				s.add(jobs{Line: line, day: start}, b)
			default:
				s.unseen[day] = s.unseen[day].Plus(b)
			}
		}
	}
	if fromTheStart && unbooked > 0 {
		s.notes = append(s.notes, fmt.Sprintf("The earliest days are only partly covered: the fleet spent %s on records that expired before it kept books.", usd.Format(unbooked)))
	}
	return err
}

func (s *sum) readRecords(ctx context.Context, records *store.Store) error {
	for e, err := range records.Select(ctx, s.IDs, s.Lines()) {
		if errors.Is(err, request.ErrUnavailable) {
			return err
		} else if err != nil {
			s.unread = append(s.unread[:min(len(s.unread), 9)], err)
			continue
		}
		day := admission.Day(e.EndedAt)
		if s.booked[day] {
			continue
		}
		s.unseen[day] = s.unseen[day].Minus(e.Booking())
		if s.Match(e) {
			s.add(jobs{e.Line(), e.EndedAt, e.Labels}, e.Booking())
		}
	}
	return nil
}

func (s *sum) expiredNote() []string {
	var expired lifecycle.Booking
	for _, b := range s.unseen {
		if b.Jobs > 0 {
			expired = expired.Plus(b)
		}
	}
	if expired.Jobs == 0 {
		return nil
	}
	return []string{fmt.Sprintf("This is only partly covered: %d job(s) for %s on these days have no record any more, and are left out. "+
		"Their books have no labels, states or times of day.", expired.Jobs, usd.Format(expired.Cents))}
}
