package console

import (
	"context"
	"fmt"
	"net/http"

	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/request"
)

// This file has the pictures of a batch, and their re-roll.

// reviewedRequests fills the rows of a page, whether a request takes one column or two.
const reviewedRequests = 48

type reviewData struct {
	Subjects []ops.Subject
	Pager    pager
	// Address is the page's own, to come back to.
	Address string
}

// review reads a page of the batch in the path. It also returns the addresses of the pictures that are shown.
func (c *console) review(r *http.Request) (_ reviewData, media []string, _ error) {
	paging := request.Paging{Limit: reviewedRequests, Cursor: r.FormValue("cursor")}
	found, err := c.door(r).Review(r.Context(), r.PathValue("name"), paging)
	for _, subject := range found.Subjects {
		media = append(media, mediaOf(subject.Sources, subject.Takes...)...)
	}
	return reviewData{found.Subjects, pagerOf(r, found.Next), r.URL.RequestURI()}, media, err
}

// tiles is how many of the review's four columns a request takes.
func tiles(s ops.Subject) int {
	n := len(s.Sources)
	for _, take := range s.Takes {
		n += max(1, len(take.MainArtifacts()))
	}
	return min(n, 4)
}

var rerolling = bulk{
	button: "Re-roll",
	object: func(t target) string { return count(int64(len(t.ids)), "ticked picture") },
	change: func(t target) ops.Change { return target{ids: t.ids}.change(ops.Rerolling, request.Completed) },
	fact: func(s ops.Stake) string {
		return fmt.Sprintf("It buys %s, one for each request, for %s. The earlier takes stay.", count(s.Count, "new take"), price(s))
	},
	outcome: changed("new take", "enqueued"),
}

func askReroll(ctx context.Context, t target) (question, error) {
	if len(t.ids) == 0 {
		return question{}, errNoTicks
	}
	return rerolling.ask(ctx, t)
}
