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
	// Dismissed counts the failed and flawed ones that a person has dismissed, and the stopped ones that were erased.
	Dismissed int64 `json:"dismissed"`
	// SpendUSDCents is the sum of the final bills, those of expired records included.
	SpendUSDCents int64 `json:"spend_usd_cents"`
	// SpendNotes says in sentences what that sum leaves out or rounds.
	SpendNotes []string `json:"spend_notes"`
	// Cap is the one that has the least money left, or nil when the batch has none.
	Cap *Cap `json:"cap"`
	// Caps lists every cap that binds its requests, as far as the reader may see them. A list of batches leaves it out.
	Caps []Limit `json:"caps,omitempty"`
	// Paused means that the batch, or a part that is shown, has a pause of its own.
	Paused bool `json:"paused"`
	// Needs says what in it needs a person, whatever its State.
	Needs Needs `json:"needs"`
	// Waiting says what stops some or all of its requests, as a Record's does. It is empty while nothing does.
	Waiting string `json:"waiting,omitzero"`
	// ETASeconds assumes that it keeps the slots that it has now. It is nil until a job has ended, and while
	// none of its jobs runs or something stops its requests.
	ETASeconds *int64 `json:"eta_seconds"`
}

// A Limit is one cap, and what is left of it.
type Limit struct {
	// Caller and Batch say whose work it covers. With neither, it is the fleet's.
	Caller string `json:"caller,omitzero"`
	Batch  string `json:"batch,omitzero"`
	// Period is "day" or "month", in UTC, or "life".
	Period string `json:"period" enum:"day,month,life"`
	// Owner is "operator", or "team" if the caller has set it and so may change it.
	Owner string `json:"owner" enum:"operator,team"`
	Cap
	LeftUSDCents int64 `json:"left_usd_cents"`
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
	BatchPaused      BatchState = "paused"       // it is paused, or some requests wait under a caller's or a queue's pause
	BatchCapped      BatchState = "capped"       // requests wait at a cap: its own, a caller's or the fleet's
	BatchNeedsPerson BatchState = "needs_person" // only a person can lift its hold; or nothing runs, and NeedPerson is not 0
	BatchHeld        BatchState = "held"         // requests wait under another hold; or none moves, for what Waiting says
	BatchRunning     BatchState = "running"      // requests wait their turn, or their jobs run
	BatchDone        BatchState = "done"
)

// BatchStates lists every BatchState.
func BatchStates() []BatchState {
	return []BatchState{BatchPaused, BatchCapped, BatchNeedsPerson, BatchHeld, BatchRunning, BatchDone}
}

// Open counts the requests that have not ended.
func (b Batch) Open() int64 { return b.Counts[Queued] + b.Counts[Submitted] }

// NeedPerson counts the requests that are archived, failed or flawed, and not dismissed.
func (b Batch) NeedPerson() int64 {
	return b.Counts[Archived] + b.Counts[Failed] + b.Flawed - b.Dismissed
}

// Done counts the requests that have ended, and need nobody.
func (b Batch) Done() int64 { return b.Total - b.Open() - b.NeedPerson() }
