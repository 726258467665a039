package request

import "time"

// A Filter selects the requests that match all of its fields that are set.
type Filter struct {
	// States selects a request that is in any of them.
	States []State
	// Code is the error's.
	Code                       string
	Caller, Batch, Kind, Model string
	Priority                   Priority
	Labels                     map[string]string
	// Since and Until bound UpdatedAt.
	Since, Until time.Time
}

// A BatchFilter selects the batches that match all of its fields that are set.
type BatchFilter struct {
	// Caller selects the batches that the caller has requests in, and shows only its part of each.
	Caller string
	State  BatchState
}

// Paging asks for one page of a list.
type Paging struct {
	// Limit is the most items on the page: 100 if it is 0, and at most 1,000.
	Limit int
	// Cursor is the last page's NextCursor, or empty for the first page. Keep the filter the same.
	Cursor string
}

// A Page is a part of a list of requests.
type Page struct {
	Requests []Record `json:"requests"`
	// NextCursor is empty on the last page. Any other page can be short, or even empty.
	NextCursor string `json:"next_cursor"`
}

// A BatchPage is a part of a list of batches.
type BatchPage struct {
	Batches []Batch `json:"batches"`
	// NextCursor is empty on the last page. Any other page can be short, or even empty.
	NextCursor string `json:"next_cursor"`
}
