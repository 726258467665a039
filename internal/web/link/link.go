// Package link builds the addresses of the console's pages, for the console itself, the dashboard and alerts.
package link

import (
	"net/http"
	"net/url"
)

// Console is the overview's path.
const Console = "/console/"

// SignIn is the path of the page that asks for a token.
const SignIn = Console + "sign-in"

// Request is the path of a request's page.
func Request(id string) string { return Console + "requests/" + url.PathEscape(id) }

// Batch is the path of a batch's page.
func Batch(name string) string { return Console + "batches/" + url.PathEscape(name) }

// To is the path of a page below Console, with a query from names and values in turn. It leaves out empty values.
func To(page string, query ...string) string {
	values := url.Values{}
	for i := 0; i < len(query); i += 2 {
		if query[i+1] != "" {
			values.Add(query[i], query[i+1])
		}
	}
	return (&url.URL{Path: Console + page, RawQuery: values.Encode()}).String()
}

// SeeOther is http.Redirect, which would clean an id's dots out of the path.
func SeeOther(w http.ResponseWriter, address string) {
	w.Header().Set("Location", address)
	w.WriteHeader(http.StatusSeeOther)
}
