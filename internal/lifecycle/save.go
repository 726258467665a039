package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/request"
)

const (
	// billReadsBeforeSave is how often a bill that is not final is read before the copy goes first.
	billReadsBeforeSave = 2
	// copyPatience is how long a callback, or a person who waits, waits for the copy.
	copyPatience = 30 * time.Second
	// A file that Sume refuses or garbles is asked for badFileTries times.
	// One that it cannot serve is asked for during mediaPatience.
	badFileTries  = 4
	mediaPatience = 24 * time.Hour
)

// Saving is the notes on copying a completed request's artifacts.
type Saving struct {
	// SaveTries counts the copies that failed, and BadFiles those of them for which Sume's file was at fault.
	SaveTries int `json:"save_tries"`
	BadFiles  int `json:"bad_files"`
	// BillOpen means that the bill must be read again after the copy.
	BillOpen bool `json:"bill_open"`
	// Copies has the keys that the store may have. They are noted before the copy, so that an erasure misses none.
	Copies []string `json:"copies"`
}

// A Copy is what came of copying the artifacts.
type Copy struct {
	// Keys has, for each artifact, its key in the store. That is empty for one that is not copied.
	Keys []string
	// Fault is empty if all are copied, and Error describes it.
	Fault CopyFault
	Error string
}

// A CopyFault is what a copy failed for.
type CopyFault string

// The faults.
const (
	StoreFailed CopyFault = "store"    // tried again for as long as it takes
	MediaAway   CopyFault = "media"    // Sume's media host did not answer properly
	BadFile     CopyFault = "bad_file" // it is missing, not as Sume described it, or on a host that is not Sume's
)

func (r *Request) unsaved() bool { return r.Save != nil && r.Save.State == request.DeliveryPending }

// WantSaved asks for the artifacts of a request that has just completed to be copied, under these keys.
// It does nothing for any other. If the request is erased, the step deletes those keys instead: a copy may have
// been made before a restore.
func (r *Request) WantSaved(keys ...string) {
	if r.State == request.Completed && slices.ContainsFunc(r.Artifacts, func(a request.Artifact) bool { return a.URL != "" }) {
		r.Save = &request.Delivery{State: request.DeliveryPending}
		r.noteCopies(keys...)
		r.nextWhenCompleted(r.Step == ReadBill)
	}
}

func (r *Request) noteCopies(keys ...string) {
	for _, key := range keys {
		if key != "" && !slices.Contains(r.Copies, key) {
			r.Copies = append(slices.Clip(r.Copies), key)
		}
	}
}

// nextWhenCompleted picks between reading the bill, copying, and being done.
func (r *Request) nextWhenCompleted(billOpen bool) {
	r.BillOpen = false
	switch {
	case billOpen && (!r.unsaved() || r.BillReads < billReadsBeforeSave):
		r.Step = ReadBill
	case r.unsaved():
		r.Step, r.BillOpen, r.NotBefore = Save, billOpen, time.Time{}
	default:
		r.Step, r.NotBefore, r.BillReads = None, time.Time{}, 0
	}
}

// Copied applies an attempt to copy the artifacts, and returns what a person should hear of it, or nil.
func (r *Request) Copied(c Copy) *admission.Notice {
	if r.Erased() { // meanwhile, so the step is taken again, and then deletes
		r.noteCopies(c.Keys...)
		return nil
	}
	r.Artifacts = slices.Clone(r.Artifacts)
	for i, key := range c.Keys {
		if key != "" {
			r.Artifacts[i] = r.Artifacts[i].SavedAs(key)
		}
	}
	r.SaveTries++
	if c.Fault == BadFile {
		r.BadFiles++
	}
	billOpen, again := r.BillOpen, c.Fault == StoreFailed || (r.BadFiles < badFileTries && r.Now.Sub(r.EndedAt) < mediaPatience)
	switch {
	case c.Fault == "":
		r.Save, r.Saving = nil, Saving{}
		r.nextWhenCompleted(billOpen)
		return nil
	case again:
		r.Save, r.NotBefore = &request.Delivery{State: request.DeliveryPending, Error: c.Error}, r.Now.Add(r.Backoff(r.SaveTries))
	default:
		r.Save, r.Saving = &request.Delivery{State: request.DeliveryFailed, Error: c.Error}, Saving{}
		r.UndeliveredAt = r.Now
		r.nextWhenCompleted(billOpen)
	}
	return r.copyNotice(c, again)
}

// CopiesDeleted applies an attempt to delete an erased request's copies. It is repeated until it succeeds.
func (r *Request) CopiesDeleted(err error) {
	if r.SaveTries++; err != nil {
		r.Save = &request.Delivery{State: request.DeliveryPending, Error: err.Error()}
		r.NotBefore = r.Now.Add(r.Backoff(r.SaveTries))
		return
	}
	billOpen := r.BillOpen
	r.Save, r.Saving = nil, Saving{}
	r.nextWhenCompleted(billOpen)
}

func (r *Request) copyNotice(c Copy, again bool) *admission.Notice {
	switch {
	case !again:
		return &admission.Notice{
			ID:      r.ID,
			Summary: fmt.Sprintf("an artifact of request %q cannot be copied: %s", r.ID, c.Error),
			Cause:   admission.Cause{Code: "copy_failed", Remedy: "Its record keeps the link. Try `sumeqctl download`, or ask Sume about the job."},
		}
	case c.Fault != BadFile && r.SaveTries > 1:
		return &admission.Notice{
			Summary: "artifacts are not being copied: " + c.Error, Ongoing: true,
			Cause: admission.Cause{Code: "copies_waiting", Remedy: "Check SUMEQ_SAVE_URL and the way to Sume. The copies are tried again by themselves, and generation goes on."},
		}
	}
	return nil
}

// CopyIsDue reports whether the artifacts are not copied yet, and it is still worth waiting for that.
func (r *Request) CopyIsDue() bool {
	return r.unsaved() && r.Now.Sub(r.EndedAt) < r.Haste.Of(copyPatience)
}

// CopyAwaitedUntil is the time up to which the callback waits for the copy. It is zero if none does.
func (r *Request) CopyAwaitedUntil() time.Time {
	if r.CallbackURL == "" || r.Announced == r.Endings || !r.unsaved() {
		return time.Time{}
	}
	return r.EndedAt.Add(r.Haste.Of(copyPatience))
}
