package dashboard

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/request"
)

// Before each click, sumeq.js posts it below askPrefix. That changes nothing, and gives the question to put first, if
// any, with its time in askedAtHeader. The click brings that back, and its answer has the outcome in outcomeHeader.
const (
	askPrefix     = "sumeq/ask/"
	askedAtHeader = "Sumeq-Asked-At"
	outcomeHeader = "Sumeq-Outcome"
)

// A click is one of asynqmon's task buttons. inRow means that it is a row's own.
type click struct {
	ops.Press
	inRow bool
}

var clickPath = regexp.MustCompile(`^api/queues/(` + queue.Prefix + `[^/]+)(?:/groups/([^/]+))?/([a-z]+)_tasks(?:/([^/]+?))?` +
	`(?::(batch_)?(run|archive|delete|cancel)(_all)?)?$`)

func parseClick(method, path string) (click, bool) {
	m := clickPath.FindStringSubmatch(path)
	if m == nil || method == http.MethodGet || method == http.MethodHead {
		return click{}, false
	}
	c := click{ops.Press{Queue: m[1], Group: m[2], Tab: queue.State(m[3]), Verb: m[6], All: m[7] != "" && m[4] == ""}, m[4] != ""}
	if c.inRow {
		c.TaskIDs = []string{m[4]}
	}
	if c.Verb == "" && method == http.MethodDelete {
		c.Verb = "delete"
	}
	return c, c.Verb != ""
}

// readTicked reads the ticked tasks, if the click is on those.
func (c *click) readTicked(r *http.Request) error {
	if c.inRow || c.All {
		return nil
	}
	var body struct {
		IDs []string `json:"task_ids"`
	}
	if err := json.UnmarshalRead(r.Body, &body); err != nil {
		return &request.InvalidError{Field: "task_ids", Reason: err.Error()}
	}
	c.TaskIDs = body.IDs
	return nil
}

func (d *dashboard) serveQuestion(w http.ResponseWriter, r *http.Request, path string) {
	stakes := ops.PressStakes{AskedAt: d.DB.Now()}
	c, isClick := parseClick(r.URL.Query().Get("method"), path)
	if isClick {
		err := c.readTicked(r)
		if err == nil {
			stakes, err = d.door(r).PreviewPress(r.Context(), c.Press)
		}
		if errors.Is(err, request.ErrUnavailable) { // the click itself will meet any other error again, and show it
			refuse(w, err)
			return
		}
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set(askedAtHeader, strconv.FormatInt(stakes.AskedAt.UnixMilli(), 10))
	fmt.Fprint(w, c.question(stakes))
}

// askedAt is the time of a click's question. A click that had none is on all that there is now.
func (d *dashboard) askedAt(r *http.Request) time.Time {
	if ms, err := strconv.ParseInt(r.Header.Get(askedAtHeader), 10, 64); err == nil {
		return time.UnixMilli(ms)
	}
	return d.DB.Now()
}

// clickReply has the fields of all of asynqmon's replies; its page reads the one that it expects.
type clickReply struct {
	Pending   []string `json:"pending_ids"`
	Archived  []string `json:"archived_ids"`
	Deleted   []string `json:"deleted_ids"`
	Canceled  []string `json:"canceled_ids"`
	ErrorIDs  []string `json:"error_ids"`
	FailedIDs []string `json:"failed_ids"`
	NDeleted  int      `json:"deleted"`
	NRun      int      `json:"scheduled"`
	Message   string   `json:"message"`
}

func (d *dashboard) serveClick(w http.ResponseWriter, r *http.Request, c click) {
	var out ops.PressOutcome
	err := c.readTicked(r)
	if err == nil {
		out, err = d.door(r).ApplyPress(r.Context(), c.Press, d.askedAt(r))
	}
	if err != nil {
		refuse(w, err)
		return
	} else if out.Done == 0 && out.Refused > 0 {
		http.Error(w, outcomeText(out), http.StatusConflict)
		return
	}
	w.Header().Set(outcomeHeader, url.PathEscape(outcomeText(out)))
	if c.inRow {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.MarshalWrite(w, clickReply{ // the browser has gone
		Pending: out.DoneIDs, Archived: out.DoneIDs, Deleted: out.DoneIDs, Canceled: out.DoneIDs,
		ErrorIDs: out.RefusedIDs, FailedIDs: out.RefusedIDs, NDeleted: out.Done, NRun: out.Done, Message: outcomeText(out),
	})
}

var pausePath = regexp.MustCompile(`^api/queues/([^/]+):(pause|resume)$`)

func (d *dashboard) servePause(w http.ResponseWriter, r *http.Request, name string, paused bool) {
	door := d.door(r)
	_, err := ops.Once(r.Context(), door, d.askedAt(r), r.URL.Path, func(bool) (ops.Nothing, error) {
		return ops.Nothing{}, door.PauseQueue(r.Context(), name, paused)
	})
	if err != nil {
		refuse(w, err)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

// refuse answers in plain text, which asynqmon and sumeq.js both show.
func refuse(w http.ResponseWriter, err error) {
	p := ops.ProblemOf(err)
	if p.Code == "" { // asynq's own refusal
		p.Status = http.StatusConflict
	}
	http.Error(w, p.Detail, p.Status)
}
