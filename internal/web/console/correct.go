package console

import (
	"context"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// This file has the actions on a request's own text: to correct its input, and to erase it.

// A correction is the form with a stopped request's input.
type correction struct {
	ID, Input string
	// Problem is why the last try was refused.
	Problem string
}

var correcting = bulk{
	change: func(t target) ops.Change {
		c := t.change(ops.Correcting)
		c.Input = []byte(t.form.Get("input"))
		return c
	},
	outcome: changed("request", "corrected, to be sent again"),
}

// checkTyped refuses an input that is no JSON, which could not even be put into a change.
func checkTyped(t target) error {
	if err := json.Unmarshal([]byte(t.form.Get("input")), new(jsontext.Value)); err != nil {
		return validate.JSONError("input", err)
	}
	return nil
}

func askCorrect(ctx context.Context, t target) (question, error) {
	if err := checkTyped(t); err != nil {
		return question{}, err
	}
	stakes, err := ops.Preview.Call(ctx, t.door, ops.PreviewInput{Body: ops.Question{Change: correcting.change(t)}})
	if err != nil {
		return question{}, err
	} else if len(stakes.Stakes) == 0 {
		return question{}, fmt.Errorf("%w: %w", request.ErrState, stakes.Reasons.Err())
	}
	return question{Button: "Correct", Facts: []string{
		fmt.Sprintf("It sends the request with the new input, for %s. The old input has cost nothing.", price(stakes.Stakes[0])),
	}}, nil
}

func correct(ctx context.Context, t target) (string, error) {
	if err := checkTyped(t); err != nil {
		return "", err
	}
	return correcting.do(ctx, t)
}

// askCorrection is the question before a correction. After a refusal it is the form again, with what was typed.
func (c *console) askCorrection(r *http.Request) (page, error) {
	r.SetPathValue("verb", "correct")
	p, err := c.ask(r)
	if said, is := p.Data.(message); is && (p.status == http.StatusBadRequest || p.status == http.StatusConflict) {
		p.template, p.Title = "correct", "Correct the input"
		p.Data = correction{ID: r.FormValue("id"), Input: r.FormValue("input"), Problem: said.Text}
	}
	return p, err
}

var erasing = bulk{
	button: "Erase",
	change: func(t target) ops.Change { return target{ids: t.ids}.change(ops.Erasing) },
	fact: func(s ops.Stake) string {
		fact := fmt.Sprintf("It erases the input, labels, links and saved copies of %s, and of any takes that were made from it. "+
			"That cannot be undone. The id and the cost stay, and Sume keeps its own files.", count(s.Count, string(s.State)+" request"))
		switch {
		case s.State == request.Submitted, s.MayHaveJobs && s.State != request.Completed:
			fact += " A job that has started runs on and is charged."
		case s.State == request.Queued:
			fact += " It will not be sent."
		}
		return fact
	},
	outcome: func(done ops.Outcome) string {
		outcome := changed("request", "erased")(done)
		if n := done.StillErasing; n > 0 {
			outcome += fmt.Sprintf(" For %s, a job has yet to end, or the saved copies have yet to be deleted.", number(n))
		}
		return outcome
	},
}
