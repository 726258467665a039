package dashboard

import (
	"fmt"
	"strings"

	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/request"
)

// question is what to ask before a click. It is empty for one row, unless that buys a new job.
func (c click) question(stakes ops.PressStakes) string {
	var all ops.Stake
	var buysAgain bool
	for _, s := range stakes.Requests {
		all.Count, all.Priced, all.USDCents = all.Count+s.Count, all.Priced+s.Priced, all.USDCents+s.USDCents
		buysAgain = buysAgain || (c.Verb == "run" && s.State == request.Failed)
	}
	price := ""
	if all.Count > 0 && all.Priced == all.Count {
		price = ", for " + usd.Format(all.USDCents)
	}
	switch {
	case stakes.Tasks == 0, c.Tab == queue.Completed, c.inRow && !buysAgain:
		return ""
	case c.inRow:
		return fmt.Sprintf("Run 1 request again? Its job failed, so this buys a new one%s.", price)
	case all.Count == 0:
		return fmt.Sprintf("This will %s %d task(s), and change no request. Go on?", c.Verb, stakes.Tasks)
	case c.Verb == "run":
		return fmt.Sprintf("Run %d task(s) now? Their requests may buy jobs%s.", stakes.Tasks, price)
	case c.Verb == "archive":
		return fmt.Sprintf("Archive %d task(s)? Their requests then wait for a person.", stakes.Tasks)
	}
	where := ""
	if c.All {
		where = ", including any on other pages"
	}
	return fmt.Sprintf("This will %s %d task(s)%s. "+
		"Requests that have no job yet are canceled, and failed ones are dismissed. Go on?", c.Verb, stakes.Tasks, where)
}

func outcomeText(out ops.PressOutcome) string {
	if out.Done == 0 && out.Refused == 1 {
		return out.Reason
	}
	sentences := []string{fmt.Sprintf("%d done, %d refused.", out.Done, out.Refused)}
	for _, part := range []struct {
		count int
		what  string
	}{
		{out.Changed[ops.Canceling], "canceled"},
		{out.Changed[ops.Dismissing], "dismissed"},
		{out.Changed[ops.Archiving], "archived"},
		{out.Changed[ops.Running] - out.NotDue, "will go on in turn"},
		{out.NotDue, "will wait for a later run_at, in the Scheduled tab"},
	} {
		if part.count > 0 {
			sentences = append(sentences, fmt.Sprintf("%d request(s) %s.", part.count, part.what))
		}
	}
	if out.AfterCutOff {
		sentences = append(sentences, "An earlier try was cut off, and what that did is not counted.")
	}
	if out.Refused > 0 {
		sentences = append(sentences, "The last refusal: "+out.Reason)
	}
	return strings.Join(sentences, " ")
}
