package request

import "time"

// A Filter selects the requests that match all of its fields that are set.
type Filter struct {
	// States selects a request that is in any of them.
	States []State `json:"states,omitempty" query:"state" split:","`
	// Code is the error's.
	Code     string            `json:"code,omitempty" query:"code"`
	Caller   string            `json:"caller,omitempty" query:"caller"`
	Batch    string            `json:"batch,omitempty" query:"batch"`
	Kind     string            `json:"kind,omitempty" query:"kind"`
	Model    string            `json:"model,omitempty" query:"model"`
	Priority Priority          `json:"priority,omitempty" query:"priority"`
	Labels   map[string]string `json:"labels,omitempty" query:"label"`
	// Since and Until bound UpdatedAt.
	Since time.Time `json:"since,omitzero" query:"since"`
	Until time.Time `json:"until,omitzero" query:"until"`
	// NeedsPerson selects those that are archived, failed or flawed, and have not been dismissed.
	NeedsPerson bool `json:"needs_person,omitzero" query:"needs_person"`
	// CallbackFailed selects those whose callback was given up, and has not been dismissed.
	CallbackFailed bool `json:"callback_failed,omitzero" query:"callback_failed"`
}

// A BatchFilter selects the batches that match all of its fields that are set.
type BatchFilter struct {
	// Caller selects the batches that the caller has requests in, and shows only its part of each.
	Caller string     `query:"caller"`
	State  BatchState `query:"state"`
}

// Paging asks for one page of a list.
type Paging struct {
	// Limit is the most items on the page: 100 if it is 0, and at most 1,000.
	Limit int `query:"limit"`
	// Cursor is the last page's NextCursor, or empty for the first page. Keep the filter the same.
	Cursor string `query:"cursor"`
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
