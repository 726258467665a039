package ledger

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/request"
)

// The audit log is several sorted sets, so that no team's changes can push out another's, or an operator's. A team has
// two, so that its pauses and cancels cannot push out the changes to its caps either.
// A member is a time in microseconds, and then the AuditEntry.
const (
	// auditLogsKey names the sets.
	auditLogsKey = "sumeq:audit-logs"
	// These are how many of the latest entries are kept: for all operators together, and in each other set.
	operatorEntries, otherEntries = 100_000, 2000
	auditStampLen                 = 16
)

func auditKey(log string) string { return "sumeq:audit:" + log }

func auditStamp(micro int64) string { return fmt.Sprintf("%0*d", auditStampLen, max(0, micro)) }

// An Actor is who makes a change, and through what.
type Actor struct {
	Name, Via string
	Operator  bool
}

// An AuditEntry is one change. It never holds a token, an id, a label's value or an input.
type AuditEntry struct {
	At  time.Time `json:"at"`
	Who string    `json:"who"`
	Via string    `json:"via" doc:"api, console, dashboard, redis, or settings for those of the workers"`
	// What is the change, such as "daily cap", and Target what it was made to.
	What   string `json:"what"`
	Target string `json:"target"`
	Before string `json:"before"`
	After  string `json:"after"`
}

// A Note is an entry that is ready to be written.
type Note struct {
	log, member string
	kept        int
}

// Note gives a change its time and its actor.
func (l *Ledger) Note(by Actor, e AuditEntry) Note {
	n := Note{log: by.Name, kept: otherEntries}
	if by.Operator {
		n = Note{kept: operatorEntries}
	} else if strings.HasSuffix(e.What, "cap") {
		n.log += "\tcaps"
	}
	e.At, e.Who, e.Via = l.db.Now(), by.Name, by.Via
	n.member = auditStamp(db.NextMicro(e.At)) + string(db.JSON(e))
	return n
}

// Writes returns the writes that enter the note. They belong in the same step as the change, and can be repeated.
func (n Note) Writes() (w db.Writes) {
	w.Add("SADD", auditLogsKey, n.log)
	w.Add("ZADD", auditKey(n.log), "0", n.member)
	w.Add("ZREMRANGEBYRANK", auditKey(n.log), "0", strconv.Itoa(-n.kept-1))
	return w
}

// Finish replaces the note of a change that took many steps, by one that says how it ended.
func (l *Ledger) Finish(ctx context.Context, begun, ended Note) error {
	var w db.Writes
	w.Add("ZREM", auditKey(begun.log), begun.member)
	return l.db.Write(ctx, append(w, ended.Writes()...))
}

// note adds an entry to the writes of a change, unless that changes nothing.
func (l *Ledger) note(w *db.Writes, by Actor, e AuditEntry) {
	if e.Before != e.After {
		*w = append(*w, l.Note(by, e).Writes()...)
	}
}

// Audit returns up to limit entries from since up to until, newest first, and the cursor of the next page.
// A zero until, or an empty cursor, is no bound.
func (l *Ledger) Audit(ctx context.Context, since, until time.Time, cursor string, limit int) (entries []AuditEntry, next string, _ error) {
	span := redis.ZRangeBy{Min: "(" + auditStamp(since.UnixMicro()), Max: "+", Count: int64(limit) + 1}
	if last, err := base64.RawURLEncoding.DecodeString(cursor); err != nil {
		return nil, "", &request.InvalidError{Field: "cursor", Reason: "must be the next_cursor of the last page"}
	} else if cursor != "" {
		span.Max = "(" + string(last)
	} else if !until.IsZero() {
		span.Max = "(" + auditStamp(until.UnixMicro())
	}
	logs, err := l.db.Redis.SMembers(ctx, auditLogsKey).Result()
	if err != nil {
		return nil, "", db.Unavailable(err)
	}
	var newest []string
	for _, log := range logs {
		members, err := l.db.Redis.ZRevRangeByLex(ctx, auditKey(log), &span).Result()
		if err != nil {
			return nil, "", db.Unavailable(err)
		}
		newest = append(newest, members...)
		slices.SortFunc(newest, func(a, b string) int { return strings.Compare(b, a) })
		if len(newest) > limit { // the other logs matter only where they are newer
			newest, span.Min = newest[:limit+1], "("+newest[limit]
		}
	}
	if len(newest) > limit {
		newest, next = newest[:limit], base64.RawURLEncoding.EncodeToString([]byte(newest[limit-1]))
	}
	entries = make([]AuditEntry, len(newest))
	for i, member := range newest {
		if err := json.Unmarshal([]byte(member[auditStampLen:]), &entries[i]); err != nil {
			return nil, "", fmt.Errorf("an entry of the audit log cannot be read: %w", err)
		}
	}
	return entries, next, nil
}
