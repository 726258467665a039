package dashboard

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/web/link"
)

// These two lead from asynqmon, which knows only tasks, to the console.

// serveBanner gives the text of the banner on every page. It is empty while nothing is held or needs a person.
func (d *dashboard) serveBanner(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	f, err := d.Status(r.Context())
	switch i := slices.IndexFunc(f.Holds, func(h admission.HoldStatus) bool { return !h.Idle }); {
	case err != nil:
		fmt.Fprint(w, "Redis cannot be reached.")
	case i >= 0:
		h := f.Holds[i]
		fmt.Fprintf(w, "sumeq is holding %s (%s): %s. %s", h.Work(), h.Reason, h.Code, strings.ReplaceAll(h.Remedy, "`", ""))
		if len(f.Holds) > 1 {
			fmt.Fprintf(w, " There are %d holds in all.", len(f.Holds))
		}
	case len(f.Needs) > 0:
		fmt.Fprint(w, f.Needs)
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
