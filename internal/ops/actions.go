package ops

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// An Action is what a Change does to each request.
type Action string

// The actions.
const (
	Canceling   Action = "cancel"
	Redriving   Action = "redrive"
	Unfollowing Action = "unfollow"
	Resending   Action = "resend"  // failed callbacks
	Dismissing  Action = "dismiss" // failed and flawed requests
	Moving      Action = "replace" // to another model
	Correcting  Action = "correct" // one stopped request's input
	Erasing     Action = "erase"
	// DismissingCallbacks gives failed callbacks up.
	DismissingCallbacks Action = "dismiss_callback"
	Rerolling           Action = "reroll" // it adds takes, and leaves the requests as they are
	// Running and Archiving are the dashboard's buttons.
	Running   Action = "run"
	Archiving Action = "archive"
)

// An action is all that differs between them.
type action struct {
	// usual are the states that it takes unless others are named, and further those that it takes only then.
	usual, further []request.State
	// needs is a right beyond ChangeRequests.
	needs Right
	// takes, if it is set, says why a request is not for this action.
	takes func(run *changeRun, e *store.Entry) error
	// do changes one request, if it is set. then follows, once all those with these ids have been changed.
	do   func(run *changeRun, e *store.Entry) error
	then func(run *changeRun, ids []string, out *Outcome) error
	// pricesResult means that a preview prices each request as do would leave it.
	pricesResult bool
	// ofFailures means that a callback or a copy which has failed since the question leaves its request out.
	ofFailures bool
	// passesUnknown means that an id with no record, unless it is all there is to do, does not stop the rest.
	passesUnknown bool
}

var (
	ended             = slices.DeleteFunc(request.States(), func(state request.State) bool { return !state.Ended() })
	unpaid            = []request.State{request.Failed, request.Canceled}
	hasFailedCallback = func(_ *changeRun, e *store.Entry) error { return e.CheckCallbackFailed() }
	isNotErased       = func(_ *changeRun, e *store.Entry) error { return e.CheckNotErased() }
)

var actions = map[Action]action{
	Canceling: {
		usual: []request.State{request.Queued, request.Submitted, request.Archived},
		do:    func(_ *changeRun, e *store.Entry) error { e.RequestCancel(); return nil },
	},
	Erasing: {
		usual: request.States(), passesUnknown: true,
		do: func(_ *changeRun, e *store.Entry) error { return e.Erase() }, then: (*changeRun).finishErasing,
	},
	Correcting: {
		usual: []request.State{request.Archived, request.Failed}, takes: canCorrect, do: correct, pricesResult: true,
	},
	Redriving: {usual: []request.State{request.Archived}, further: unpaid, takes: isNotErased, do: redrive},
	Unfollowing: { // a team could free its slots and its reserved money with it, while its jobs run on
		usual: []request.State{request.Submitted}, needs: Operate,
		do: func(_ *changeRun, e *store.Entry) error { return e.Unfollow() },
	},
	Resending: {
		usual: ended, takes: hasFailedCallback, ofFailures: true,
		do: func(_ *changeRun, e *store.Entry) error { return e.RetryCallback() },
	},
	Dismissing: {
		usual: []request.State{request.Failed, request.Completed}, takes: needsPerson, ofFailures: true,
		do: func(_ *changeRun, e *store.Entry) error { e.Dismissed = true; return nil },
	},
	DismissingCallbacks: {
		usual: ended, takes: hasFailedCallback, ofFailures: true,
		do: func(_ *changeRun, e *store.Entry) error { e.CallbackDismissed = true; return nil },
	},
	Moving: {usual: []request.State{request.Queued, request.Archived}, further: unpaid, takes: canMove, do: move},
	Rerolling: {
		usual:   []request.State{request.Queued, request.Submitted, request.Completed, request.Failed},
		further: []request.State{request.Archived, request.Canceled, request.Expired},
		takes:   (*changeRun).planTake, then: (*changeRun).makeTakes,
	},
	Running:   {usual: []request.State{request.Queued, request.Archived}, further: unpaid[:1], needs: Operate, takes: canRun, do: runNow},
	Archiving: {usual: []request.State{request.Queued}, needs: Operate, do: archive},
}

// Actions lists the actions.
func Actions() []Action { return slices.Sorted(maps.Keys(actions)) }

// Verb is the action in a word.
func (a Action) Verb() string {
	verb, _, _ := strings.Cut(string(a), "_")
	return verb
}

// Allowed lists the states that the action can take.
func (a Action) Allowed() []request.State { return slices.Concat(actions[a].usual, actions[a].further) }

func needsPerson(_ *changeRun, e *store.Entry) error {
	if !e.NeedsPerson() {
		return errors.New("it needs nobody")
	}
	return nil
}

// redrive takes back the cancel only of a request that is named by its id, or as canceled.
func redrive(run *changeRun, e *store.Entry) error {
	if len(run.IDs) > 0 || e.State == request.Canceled {
		e.WithdrawCancel()
	}
	return e.Redrive()
}

func canMove(run *changeRun, e *store.Entry) error {
	switch {
	case e.Erased():
		return e.CheckNotErased()
	case e.Model == run.ToModel:
		return errors.New("it has that model already")
	case e.Cancel != "" && e.State != request.Canceled:
		return errors.New("it was asked to stop")
	case e.PastExpiry():
		return errors.New("its expires_at has passed")
	case e.InputFreed():
		return errors.New("its input is no longer stored")
	}
	return nil
}

// move gives a request the likeness of its new input, so that a file which now names the new model finds its record.
func move(run *changeRun, e *store.Entry) error {
	stored, err := run.Store.Input(run.ctx, e)
	if err != nil {
		return err
	}
	var input map[string]jsontext.Value
	if err := json.Unmarshal(stored, &input); err != nil {
		return err
	}
	input["model"] = db.JSON(run.ToModel)
	moved := request.Request{ID: e.ID, Input: db.JSON(input)}
	_, likeness := validate.ContentNames(e.Kind, input)
	if e.TakeOf != "" { // it is no row's own request
		likeness = ""
	}
	return e.Replace(run.rules, moved, likeness)
}

func canRun(_ *changeRun, e *store.Entry) error {
	if !e.Stopped() && !e.RunAt.After(e.Now) {
		return errors.New("it is waiting for its turn, for as long as Sume asked, or for a hold to lift, and runs by itself after that")
	}
	return e.CheckNotErased()
}

func runNow(_ *changeRun, e *store.Entry) error {
	if e.Stopped() {
		return e.Redrive()
	}
	e.RunAt = time.Time{}
	return nil
}

func archive(run *changeRun, e *store.Entry) error {
	if err := e.ParkWithTask(); err != nil || !e.TaskArchived {
		return err
	}
	// The task goes first: once the record is parked, any run of the task is a redrive.
	if state, _ := run.Store.Tasks.State(e.TaskQueue, e.TaskID); state == queue.Archived {
		return nil
	}
	return run.Store.Tasks.ArchiveTask(e.TaskQueue, e.TaskID)
}
