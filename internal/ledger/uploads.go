package ledger

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/sumeq/sumeq/internal/db"
)

// Each caller has a table of its uploads, from a file's SHA-256 to its address at Sume. It is one hash for each
// month, which expires after the next. So an upload is remembered until the end of the month after its last use.

// uploadSize is what an entry counts against its caller's share of Redis.
const uploadSize = 1

// An Upload is one caller's file.
type Upload struct{ Caller, SHA256 string }

// uploadsKeys returns this month's hash and last month's.
func uploadsKeys(caller string, now time.Time) [2]string {
	first := time.Date(now.UTC().Year(), now.UTC().Month(), 1, 0, 0, 0, 0, time.UTC)
	key := func(month time.Time) string { return "sumeq:uploads:" + caller + ":" + month.Format("2006-01") }
	return [2]string{key(first), key(first.AddDate(0, -1, 0))}
}

// keep leaves an address that is there already, so all who upload a file at once end up with the same one.
func (u Upload) keep(w *db.Writes, address string, now time.Time) {
	key := uploadsKeys(u.Caller, now)[0]
	end := time.Date(now.UTC().Year(), now.UTC().Month()+2, 1, 0, 0, 0, 0, time.UTC)
	w.Add("UNLESSFIELD", key, u.SHA256, "HSET", key, u.SHA256, address)
	w.Add("EXPIRE", key, strconv.Itoa(int(end.Sub(now).Seconds())))
}

// Forget adds the writes that take an upload out of the table, unless it has had a new address since that one.
func (u Upload) Forget(w *db.Writes, address string, now time.Time) {
	for _, key := range uploadsKeys(u.Caller, now) {
		w.Add("IFFIELD", key, u.SHA256, address, "HDEL", key, u.SHA256)
	}
}

// usesKey counts, by SHA-256, the caller's records that name each file.
func (u Upload) usesKey() string { return "sumeq:upload-uses:" + u.Caller }

// Use adds the write that counts one more record which names the file.
func (u Upload) Use(w *db.Writes) { w.Increase(u.usesKey(), u.SHA256, 1) }

// Unuse takes that back. If the file's last record is erased, its address goes too.
func (u Upload) Unuse(w *db.Writes, erased bool, now time.Time) {
	w.Increase(u.usesKey(), u.SHA256, -1)
	keys := []string{u.usesKey()}
	if tables := uploadsKeys(u.Caller, now); erased {
		keys = append(tables[:], keys...)
	}
	for _, key := range keys {
		w.Add("IFFIELD", u.usesKey(), u.SHA256, "0", "HDEL", key, u.SHA256)
	}
}

// ReserveUpload is Reserve for one more upload.
func (l *Ledger) ReserveUpload(ctx context.Context, caller string) error {
	return l.Reserve(ctx, caller, uploadSize)
}

// KeepUpload stores the address of a new upload.
func (l *Ledger) KeepUpload(ctx context.Context, u Upload, address string) error {
	var w db.Writes
	u.keep(&w, address, l.db.Now())
	return l.db.Write(ctx, w)
}

// Addresses returns Sume's address for each of these uploads that is known. That counts as a use of it.
func (l *Ledger) Addresses(ctx context.Context, uploads ...Upload) (map[Upload]string, error) {
	now, known := l.db.Now(), map[Upload]string{}
	var renewals db.Writes
	for age := 0; age < 2 && len(uploads) > 0; age++ {
		addresses, err := db.ReadSpread(ctx, l.db, uploads, func(u Upload) (string, string) { return uploadsKeys(u.Caller, now)[age], u.SHA256 })
		if err != nil {
			return nil, err
		}
		for i, address := range addresses {
			if known[uploads[i]] = address; address != "" && age > 0 {
				uploads[i].keep(&renewals, address, now)
			}
		}
		uploads = slices.DeleteFunc(slices.Clone(uploads), func(u Upload) bool { return known[u] != "" })
	}
	return known, l.db.Write(ctx, renewals)
}
