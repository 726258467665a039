package ledger

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/lifecycle"
)

// The books are the totals of each UTC day, by line. They are never deleted. A job
// belongs to the day on which it ended. bookDaysKey lists the days that have a book.
const bookDaysKey = "sumeq:book-days"

// bookKey is a hash whose fields are a measure, a tab and a line's name.
func bookKey(day string) string { return "sumeq:book:" + day }

func book(w *db.Writes, l admission.Line, at time.Time, change lifecycle.Booking) {
	if change == (lifecycle.Booking{}) {
		return
	}
	day, line := admission.Day(at), db.LineName(l)
	w.Add("SADD", bookDaysKey, day)
	w.Increase(bookKey(day), "jobs\t"+line, change.Jobs)
	w.Increase(bookKey(day), "cents\t"+line, change.Cents)
	w.Increase(bookKey(day), "pending\t"+line, change.Pending)
	hour := strconv.Itoa(at.UTC().Hour())
	w.Increase(hoursKey(day), "jobs\t"+hour, change.Jobs)
	w.Increase(hoursKey(day), "cents\t"+hour, change.Cents)
}

// hoursKey has a day's totals for the whole fleet. Its fields are a measure, a tab and the hour.
func hoursKey(day string) string { return "sumeq:book-hours:" + day }

// An Hour is the bills of the jobs that ended in one hour.
type Hour struct {
	Start time.Time
	lifecycle.Booking
}

// LastDay reads the last 24 hours, of which the last is the present one.
func (l *Ledger) LastDay(ctx context.Context) ([]Hour, error) {
	pipe, present := l.db.Redis.Pipeline(), l.db.Now().Truncate(time.Hour)
	hours, reads := make([]Hour, 24), make([]*redis.SliceCmd, 24)
	for i := range hours {
		hours[i].Start = present.Add(time.Duration(i-23) * time.Hour)
		hour := strconv.Itoa(hours[i].Start.Hour())
		reads[i] = pipe.HMGet(ctx, hoursKey(admission.Day(hours[i].Start)), "jobs\t"+hour, "cents\t"+hour)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, db.Unavailable(err)
	}
	for i, read := range reads {
		totals := db.Texts(read.Val())
		hours[i].Jobs, hours[i].Cents = db.Integer(totals[0]), db.Integer(totals[1])
	}
	return hours, nil
}

// BookDays lists the days that have a book, oldest first.
func (l *Ledger) BookDays(ctx context.Context) ([]string, error) {
	days, err := l.db.Redis.SMembers(ctx, bookDaysKey).Result()
	slices.Sort(days)
	return days, db.Unavailable(err)
}

// Book reads one day's totals.
func (l *Ledger) Book(ctx context.Context, day string) (map[admission.Line]lifecycle.Booking, error) {
	book := map[admission.Line]lifecycle.Booking{}
	scan := l.db.Redis.HScan(ctx, bookKey(day), 0, "", db.PageSize).Iterator()
	for pair := range slices.Chunk(slices.Collect(scan.Vals(ctx)), 2) {
		measure, name, _ := strings.Cut(pair[0], "\t")
		line, n := db.ParseLine(name), db.Integer(pair[1])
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
	return book, db.Unavailable(scan.Err())
}
