package sweep

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/request"
)

func waiting() *lifecycle.Request {
	return new(lifecycle.New(request.Record{ID: "a"}, "", "", lifecycle.Moment{Now: time.Unix(1e9, 0)}))
}

func granted(ago time.Duration) *lifecycle.Request {
	r := waiting()
	r.Grant(admission.Pick{})
	r.Now = r.Now.Add(ago)
	return r
}

func sending() *lifecycle.Request {
	r := granted(0)
	r.Claim("key", true)
	return r
}

func submitted() *lifecycle.Request {
	r := waiting()
	r.Accept("job")
	return r
}

func TestWhatASightingCallsFor(t *testing.T) {
	late := lifecycle.GrantLife + time.Second
	for name, c := range map[string]struct {
		Sighting
		want Remedy
	}{
		"in its line":               {Sighting{Request: waiting(), Task: queue.Grouped, InLine: true}, LeaveAlone},
		"in its group alone":        {Sighting{Request: waiting(), Task: queue.Grouped}, JoinLine},
		"run by its button":         {Sighting{Request: waiting(), Task: queue.Active, InLine: true}, LeaveLine},
		"its run_at has come":       {Sighting{Request: waiting(), Task: queue.Scheduled}, NewTask},
		"deleted while waiting":     {Sighting{Request: waiting(), Task: queue.Missing}, Cancel},
		"archived while waiting":    {Sighting{Request: waiting(), Task: queue.Archived}, Park},
		"deleted while being sent":  {Sighting{Request: sending(), Task: queue.Missing}, LeaveAlone},
		"deleted with a job":        {Sighting{Request: submitted(), Task: queue.Missing}, NewTask},
		"archived with a job":       {Sighting{Request: submitted(), Task: queue.Archived}, NewTask},
		"its worker is gone":        {Sighting{Request: sending(), Task: queue.Active, WorkerLost: true}, TakeOver},
		"a fresh grant":             {Sighting{Request: granted(0), Task: queue.Grouped}, LeaveAlone},
		"a grant nobody claimed":    {Sighting{Request: granted(late), Task: queue.Grouped}, NewTask},
		"a grant in a paused queue": {Sighting{Request: granted(0), Task: queue.Grouped, QueuePaused: true}, NewTask},
	} {
		require.Equal(t, c.want, c.Remedy(), name)
	}
}

func TestWhatARemedyDoesToItsRequest(t *testing.T) {
	for name, c := range map[string]struct {
		remedy  Remedy
		r       *lifecycle.Request
		state   request.State
		inDoubt bool
	}{
		"a send is taken over":  {TakeOver, sending(), request.Queued, true},
		"a grant is taken over": {TakeOver, granted(0), request.Queued, false},
		"a new task":            {NewTask, granted(0), request.Queued, false},
		"a cancel":              {Cancel, waiting(), request.Canceled, false},
		"parking":               {Park, waiting(), request.Archived, false},
	} {
		require.NoError(t, c.remedy.Apply(c.r, 4), name)
		c.r.Settle()
		require.Equal(t, c.state, c.r.State, name)
		require.Equal(t, c.inDoubt, c.r.InDoubt(), name)
		require.False(t, c.r.Granted(), name)
	}
}
