package dashboard

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/request"
)

// Before each click, sumeq.js posts it below askPrefix. That changes nothing, and gives the question to put first, if any.
const askPrefix = "sumeq/ask/"

func (d *dashboard) serveQuestion(w http.ResponseWriter, r *http.Request, path string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	c, isClick := parseClick(r.URL.Query().Get("method"), path)
	if !isClick {
		return
	}
	ids, err := d.targets(r, c) // the click itself will meet any error but Redis's again, and show it
	buysAgain := false
	if c.verb == "run" && c.taskID != "" {
		buysAgain, err = d.hasFailedJob(r.Context(), c)
	}
	switch {
	case errors.Is(err, request.ErrUnavailable):
		http.Error(w, "Redis cannot be reached", http.StatusServiceUnavailable)
	case len(ids) == 0 || c.tab == queue.Completed:
	case buysAgain:
		fmt.Fprint(w, "Run 1 request again? Its job failed, so this buys a new one.")
	case c.taskID != "":
	case c.verb == "run":
		fmt.Fprintf(w, "Run %d task(s) now? Each request may buy a job.", len(ids))
	case c.verb == "archive":
		fmt.Fprintf(w, "Archive %d task(s)? Their requests then wait for a person.", len(ids))
	default:
		fmt.Fprintf(w, "This will %s %d task(s), including any on other pages. Requests that have no job yet are canceled. Go on?", c.verb, len(ids))
	}
}

// hasFailedJob reports whether a clicked task's request has failed.
func (d *dashboard) hasFailedJob(ctx context.Context, c click) (bool, error) {
	task, requestID, err := d.clicked(c, c.taskID)
	if err != nil || task.Type == queue.TypeCallback {
		return false, err
	}
	e, err := d.Store.Load(ctx, requestID)
	return err == nil && e.State == request.Failed, err
}
