package request

// A Batch is the progress of the requests that share a batch name.
type Batch struct {
	Name string `json:"name"`
	// Total and Counts cover the records that are still kept.
	Total  int64           `json:"total"`
	Counts map[State]int64 `json:"counts"`
	// SpendUSDCents is the sum of the final bills, those of expired records included.
	SpendUSDCents int64 `json:"spend_usd_cents"`
	// SpendNotes says in sentences what that sum leaves out or rounds.
	SpendNotes []string `json:"spend_notes"`
	// Cap is nil when the batch has none.
	Cap *Cap `json:"cap"`
	// ETASeconds assumes the batch's pace so far. It is nil until a job has ended.
	ETASeconds *int64 `json:"eta_seconds"`
}

// A Cap is a limit on spending, and how much of it is used.
type Cap struct {
	USDCents int64 `json:"usd_cents"`
	// UsedUSDCents is what has been charged, and what is reserved for jobs in flight.
	UsedUSDCents int64 `json:"used_usd_cents"`
}
