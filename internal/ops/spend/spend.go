// Package spend sums up what Sume has charged. It reads the books where they can answer,
// since they outlive the records, and says what a total leaves out. It writes nothing.
package spend

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/redact"
	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

// A Query selects jobs, says how to group them, and where to read them.
type Query struct {
	// By lists the dimensions: day, month, caller, batch, model or label:NAME.
	By []string
	store.Filter
	Now time.Time
	// Books is nil if they cannot answer. Records has at least the records that match, and is read only if need be.
	Books   *ledger.Ledger
	Records iter.Seq2[*store.Entry, error]
	// EverSpent is all that the fleet has spent, or 0 for a reader who may not know.
	EverSpent int64
}

// A Report counts only amounts that Sume has called final.
type Report struct {
	// By names the dimensions.
	By            []string `json:"by"`
	Groups        []Group  `json:"groups"`
	TotalUSDCents int64    `json:"total_usd_cents"`
	// NotFinal counts the completed jobs whose cost is not known.
	NotFinal int64 `json:"not_final"`
	// Notes says in sentences what the totals leave out or round.
	Notes []string `json:"notes"`
	// Unread names the first few records that could not be opened.
	Unread []string `json:"unread,omitempty"`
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
	unread []string
}

// Sum answers a query.
func Sum(ctx context.Context, q Query) (r Report, err error) {
	s := &sum{Query: q, groups: map[string]Group{}, booked: map[string]bool{}, unseen: map[string]lifecycle.Booking{}}
	if s.dimensions, err = parseDimensions(q.By); err != nil {
		return r, err
	}
	if q.Books != nil {
		err = s.readBooks(ctx)
	}
	if err == nil && (q.Books == nil || len(s.unseen) > 0) {
		err = s.readRecords()
	}
	groups := slices.SortedFunc(maps.Values(s.groups), func(a, b Group) int { return slices.Compare(a.Names, b.Names) })
	return Report{
		By: q.By, Groups: groups, TotalUSDCents: s.total.Cents, NotFinal: s.total.Pending, Unread: s.unread,
		Notes: slices.Concat(s.notes, s.expiredNote(), s.groupNotes(groups, q.Now), s.total.Notes()),
	}, err
}

// WriteCSV writes a row for each group, and no total, so that a spreadsheet can sum the columns.
func (r Report) WriteCSV(to io.Writer) error {
	w := csv.NewWriter(to)
	rows := [][]string{redact.Cells(slices.Concat(r.By, []string{"jobs", "usd_cents", "usd"}))}
	for _, g := range r.Groups {
		amounts := []string{strconv.FormatInt(g.Jobs, 10), strconv.FormatInt(g.USDCents, 10), fmt.Sprintf("%.2f", float64(g.USDCents)/100)}
		rows = append(rows, append(redact.Cells(slices.Clone(g.Names)), amounts...))
	}
	return w.WriteAll(rows)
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

func (s *sum) readBooks(ctx context.Context) error {
	days, err := s.Books.BookDays(ctx)
	fromTheStart := len(days) == 0 || admission.Day(s.Since) <= days[0]
	unbooked := s.EverSpent
	for _, day := range days {
		start, _ := time.Parse(time.DateOnly, day) // the store wrote it
		some, all := s.overlap(start, start.AddDate(0, 0, 1))
		if !some && !fromTheStart {
			continue
		}
		book, err := s.Books.Book(ctx, day)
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

func (s *sum) readRecords() error {
	for e, err := range s.Records {
		if errors.Is(err, request.ErrUnavailable) {
			return err
		} else if err != nil {
			s.unread = append(s.unread[:min(len(s.unread), 9)], redact.Message(err.Error()))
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
