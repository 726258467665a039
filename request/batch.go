package request

// A Batch is the progress of the requests that share a batch name.
type Batch struct {
	Name  string     `json:"name"`
	State BatchState `json:"state"`
	// Total and Counts cover the records that are still kept.
	Total  int64           `json:"total"`
	Counts map[State]int64 `json:"counts"`
	// Flawed counts the completed requests that ended oddly, or whose artifacts could not be copied.
	Flawed int64 `json:"flawed"`
	// SpendUSDCents is the sum of the final bills, those of expired records included.
	SpendUSDCents int64 `json:"spend_usd_cents"`
	// SpendNotes says in sentences what that sum leaves out or rounds.
	SpendNotes []string `json:"spend_notes"`
	// Cap is the one that has the least money left, or nil when the batch has none.
	Cap *Cap `json:"cap"`
	// Stays is only in the HTTP answer to a new cap or a resume. It names the other caps or pauses, which still bind.
	Stays []string `json:"stays,omitempty"`
	// ETASeconds assumes the batch's pace so far. It is nil until a job has ended, and while the batch is paused or capped.
	ETASeconds *int64 `json:"eta_seconds"`
}

// A Cap is a limit on spending, and how much of it is used.
type Cap struct {
	USDCents int64 `json:"usd_cents"`
	// UsedUSDCents is what has been charged, and what is reserved for jobs in flight.
	UsedUSDCents int64 `json:"used_usd_cents"`
}

// BatchState sums up a batch in a word.
type BatchState string

// The states of a batch. It is in the first that fits.
const (
	BatchPaused      BatchState = "paused"       // nothing is sent until a resume
	BatchCapped      BatchState = "capped"       // requests wait at the batch's own cap
	BatchRunning     BatchState = "running"      // requests wait, or their jobs run
	BatchNeedsPerson BatchState = "needs_person" // Sume refuses all of it; or nothing runs, and NeedPerson is not 0
	BatchDone        BatchState = "done"
)

// BatchStates lists every BatchState.
func BatchStates() []BatchState {
	return []BatchState{BatchPaused, BatchCapped, BatchRunning, BatchNeedsPerson, BatchDone}
}

// Open counts the requests that have not ended.
func (b Batch) Open() int64 { return b.Counts[Queued] + b.Counts[Submitted] }

// NeedPerson counts the requests that are archived, failed or flawed.
func (b Batch) NeedPerson() int64 { return b.Counts[Archived] + b.Counts[Failed] + b.Flawed }

// Done counts the requests that have ended, and need nobody.
func (b Batch) Done() int64 { return b.Total - b.Open() - b.NeedPerson() }
