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

// corrected returns the request as a correction would leave it, so that a preview can check and price the new input.
func (run *changeRun) corrected(e *store.Entry) (*store.Entry, error) {
	trial := *e
	return &trial, correct(run, &trial)
}
