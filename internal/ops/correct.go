package ops

import (
	"errors"

	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

// correct gives a stopped request the change's input.
func correct(run *changeRun, e *store.Entry) error {
	err := e.Replace(run.rules, request.Request{ID: e.ID, Input: run.Input}, "")
	if errors.Is(err, store.ErrUnchanged) {
		return errors.New("it has this input already; change something, or redrive it as it is")
	}
	return err
}

// canCorrect tries the correction on a copy, so that a preview checks the new input.
func canCorrect(run *changeRun, e *store.Entry) error { return correct(run, new(*e)) }
