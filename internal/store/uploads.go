package store

import (
	"cmp"
	"context"
	"fmt"

	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// A record takes the addresses of its files from its own caller's table of uploads, and from no other.

// address gives the entries an address for each file that the table has. One that an entry has already gives way.
func (s *Store) address(ctx context.Context, entries ...*Entry) error {
	var wanted []ledger.Upload
	for _, e := range entries {
		for sum := range e.Uploads {
			wanted = append(wanted, ledger.Upload{Caller: e.Caller, SHA256: sum})
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	known, err := s.ledger.Addresses(ctx, wanted...)
	for _, e := range entries {
		addresses := lifecycle.Uploads{}
		for sum, own := range e.Uploads {
			addresses[sum] = cmp.Or(known[ledger.Upload{Caller: e.Caller, SHA256: sum}], own)
		}
		if len(addresses) > 0 {
			e.Uploads = addresses
		}
	}
	return err
}

// checkAddressed refuses an entry that names a file which its caller has not uploaded.
func (e *Entry) checkAddressed(refs []validate.Ref) error {
	missing := e.Uploads.Missing()
	if len(missing) == 0 {
		return nil
	}
	reason := fmt.Sprintf("the caller %q has no upload with the SHA-256 %s; upload the file first", e.Caller, missing[0])
	for _, ref := range refs {
		if ref.SHA256 == missing[0] {
			return ref.Invalid(reason)
		}
	}
	return &request.InvalidError{Field: "input", Reason: reason}
}

// addressing makes a change find the addresses that a request needs to be sent: after a new input, or a new upload.
func (s *Store) addressing(ctx context.Context, change Change) Change {
	return func(e *Entry) error {
		key, ended := e.IdempotencyKey, e.State.Ended()
		err := change(e)
		waitsAnew := e.State == request.Queued && e.Cancel == "" && (ended || e.IdempotencyKey != key)
		if err != nil || !waitsAnew || len(e.Uploads.Missing()) == 0 {
			return err
		}
		if e.IdempotencyKey == key {
			e.ReuploadedAt = e.Now
		}
		return cmp.Or(s.address(ctx, e), e.checkAddressed(nil))
	}
}

// uploads keeps count of the records that name each file. It takes an address that Sume cannot read out of the
// table, so that the file is uploaded again.
func (w *recordWrites) uploads(before, after *Entry) {
	for sum, was := range before.Uploads {
		u := ledger.Upload{Caller: before.Caller, SHA256: sum}
		if is, named := after.Uploads[sum]; !named {
			u.Unuse(&w.Writes, after.Erased(), before.Now)
		} else if is == "" && was != "" {
			u.Forget(&w.Writes, was, before.Now)
		}
	}
	for sum := range after.Uploads {
		if _, named := before.Uploads[sum]; !named {
			ledger.Upload{Caller: after.Caller, SHA256: sum}.Use(&w.Writes)
		}
	}
}
