package status

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

// This file is the one answer to "does this need a person?", for the fleet, a team and a batch.

const (
	// memoryWarning is the share of Redis's maxmemory from which a person should make room.
	memoryWarning = 0.6
	// High priority may wait for urgentPatience. Any work may stand still for stillPatience, even under a pause.
	urgentPatience, stillPatience = 10 * time.Minute, 15 * time.Minute
)

var english = message.NewPrinter(language.English)

// Facts are what decides whether a person is needed. A team or a batch has only some of them.
type Facts struct {
	NoWorker        bool
	Holds           []admission.HoldStatus
	Troubles        store.Troubles
	FailedCallbacks int64

	stalled, urgentWaits, memoryShort, memoryFull bool
	warnings                                      []admission.Warning
}

func (f Fleet) facts() Facts {
	facts := Facts{
		NoWorker: len(f.Replicas) == 0, Holds: f.Holds, Troubles: f.Troubles, FailedCallbacks: f.Callbacks.Failed,
		stalled: f.Stalled, urgentWaits: f.Backlog[request.High].OldestSeconds > urgentPatience.Seconds(),
		memoryShort: f.RedisMemoryShare > memoryWarning, memoryFull: f.RedisFull, warnings: f.Warnings,
	}
	unexplained := f.Slots.Held == 0 && !slices.ContainsFunc(f.Holds, func(h admission.HoldStatus) bool { return !h.Idle })
	for _, backlog := range f.Backlog {
		facts.stalled = facts.stalled || (unexplained && backlog.OldestSeconds > stillPatience.Seconds())
	}
	return facts
}

// Needs lists what a person is needed for.
func (f Facts) Needs() request.Needs {
	return slices.DeleteFunc(f.Possible(), func(need request.Need) bool { return need.Count == 0 })
}

// Possible lists every need that there can be. One that does not apply has the count 0.
func (f Facts) Possible() (needs request.Needs) {
	add := func(reason request.NeedReason, count int64, text string) {
		needs = append(needs, request.Need{Reason: reason, Count: count, Text: text})
	}
	addIf := func(reason request.NeedReason, applies bool, text string) {
		if add(reason, 0, text); applies {
			needs[len(needs)-1].Count = 1
		}
	}
	addSome := func(reason request.NeedReason, count int64, one, many string) {
		if count != 1 {
			one = many
		}
		add(reason, count, english.Sprintf("%d %s", count, one))
	}

	addIf(request.NeedWorker, f.NoWorker, "no worker is running")
	if f.memoryFull {
		addIf(request.NeedMemory, true, "Redis is too full for new requests")
	} else {
		addIf(request.NeedMemory, f.memoryShort, fmt.Sprintf("Redis is over %.0f%% full", 100*memoryWarning))
	}
	for _, reason := range admission.Reasons() {
		var count int64
		for _, h := range f.Holds {
			if h.Reason == reason && h.NeedsPerson {
				count++
			}
		}
		add(request.NeedReason(reason), count, reason.Trouble())
	}
	addIf(request.NeedStalled, f.stalled, "requests have long waited with nothing moving")
	addIf(request.NeedUrgent, f.urgentWaits, "a request of high priority has waited for over ten minutes")
	var codes []string
	for _, w := range f.warnings {
		codes = append(codes, w.Code)
	}
	add(request.NeedAlert, int64(len(codes)), "an alert still applies ("+strings.Join(codes, ", ")+")")
	addSome(request.NeedArchived, f.Troubles[request.Archived], "request stopped", "requests stopped")
	addSome(request.NeedFailed, f.Troubles[request.Failed], "job failed", "jobs failed")
	addSome(request.NeedFlawed, f.Troubles[request.Completed], "charged job may lack its file", "charged jobs may lack their files")
	addSome(request.NeedCallback, f.FailedCallbacks, "callback failed", "callbacks failed")
	return needs
}
