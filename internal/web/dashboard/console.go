package dashboard

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/sumeq/sumeq/internal/web/link"
)

// These two lead from asynqmon, which knows only tasks, to the console.

// serveBanner gives the text of the banner on every page. It is empty while nothing is held.
func (d *dashboard) serveBanner(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	switch fleet, err := d.Fleet.Overview(r.Context()); {
	case err != nil:
		fmt.Fprint(w, "Redis cannot be reached.")
	case len(fleet.State.HoldStatuses()) > 0:
		holds := fleet.State.HoldStatuses()
		fmt.Fprintf(w, "sumeq is holding %s (%s): %s.", holds[0].Work(), holds[0].Reason, holds[0].Code)
		if len(holds) > 1 {
			fmt.Fprintf(w, " There are %d holds in all.", len(holds))
		}
	}
}

// find answers "Search by ID" with the task that has the id, or else with the console's search.
func (d *dashboard) find(w http.ResponseWriter, r *http.Request) {
	name, text := r.FormValue("queue"), strings.TrimSpace(r.FormValue("q"))
	to := link.To("requests", "q", text)
	if _, err := d.Store.Tasks.GetTaskInfo(name, text); err == nil {
		to = Path + "queues/" + url.PathEscape(name) + "/tasks/" + url.PathEscape(text)
	}
	http.Redirect(w, r, to, http.StatusFound)
}
