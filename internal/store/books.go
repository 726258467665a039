package store

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/lifecycle"
)

// The books are the totals of each UTC day, by line. They are never deleted. A job
// belongs to the day on which it ended. bookDaysKey lists the days that have a book.
const bookDaysKey = "sumeq:book-days"

// bookKey is a hash whose fields are a measure, a tab and a line's name.
func bookKey(day string) string { return "sumeq:book:" + day }

func (w *Writes) book(l admission.Line, at time.Time, change lifecycle.Booking) {
	if change == (lifecycle.Booking{}) {
		return
	}
	day, line := admission.Day(at), lineName(l)
	w.Add("SADD", bookDaysKey, day)
	w.increase(bookKey(day), "jobs\t"+line, change.Jobs)
	w.increase(bookKey(day), "cents\t"+line, change.Cents)
	w.increase(bookKey(day), "pending\t"+line, change.Pending)
	hour := strconv.Itoa(at.UTC().Hour())
	w.increase(hoursKey(day), "jobs\t"+hour, change.Jobs)
	w.increase(hoursKey(day), "cents\t"+hour, change.Cents)
}

// hoursKey has a day's totals for the whole fleet. Its fields are a measure, a tab and the hour.
func hoursKey(day string) string { return "sumeq:book-hours:" + day }

// An Hour is the bills of the jobs that ended in one hour.
type Hour struct {
	Start time.Time
	lifecycle.Booking
}

// LastDay reads the last 24 hours, of which the last is the present one.
func (s *Store) LastDay(ctx context.Context) ([]Hour, error) {
	pipe, present := s.rdb.Pipeline(), s.Now().Truncate(time.Hour)
	hours, reads := make([]Hour, 24), make([]*redis.SliceCmd, 24)
	for i := range hours {
		hours[i].Start = present.Add(time.Duration(i-23) * time.Hour)
		hour := strconv.Itoa(hours[i].Start.Hour())
		reads[i] = pipe.HMGet(ctx, hoursKey(admission.Day(hours[i].Start)), "jobs\t"+hour, "cents\t"+hour)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, Unavailable(err)
	}
	for i, read := range reads {
		totals := texts(read.Val())
		hours[i].Jobs, hours[i].Cents = integer(totals[0]), integer(totals[1])
	}
	return hours, nil
}

// BookDays lists the days that have a book, oldest first.
func (s *Store) BookDays(ctx context.Context) ([]string, error) {
	days, err := s.rdb.SMembers(ctx, bookDaysKey).Result()
	slices.Sort(days)
	return days, Unavailable(err)
}

// Book reads one day's totals.
func (s *Store) Book(ctx context.Context, day string) (map[admission.Line]lifecycle.Booking, error) {
	book := map[admission.Line]lifecycle.Booking{}
	scan := s.rdb.HScan(ctx, bookKey(day), 0, "", pageSize).Iterator()
	for pair := range slices.Chunk(slices.Collect(scan.Vals(ctx)), 2) {
		measure, name, _ := strings.Cut(pair[0], "\t")
		line, n := parseLine(name), integer(pair[1])
		b := book[line]
		switch measure {
		case "jobs":
			b.Jobs = n
		case "cents":
			b.Cents = n
		case "pending":
			b.Pending = n
		}
		book[line] = b
	}
	return book, Unavailable(scan.Err())
}
