package web

import (
	"context"
	"errors"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/web/query"
	"github.com/sumeq/sumeq/request"
)

func (s *Server) listBatches(w http.ResponseWriter, r *http.Request) error {
	f, paging, err := query.Batches(r.URL.Query())
	if err != nil {
		return err
	}
	var page request.BatchPage
	if confine(r, &f.Caller) {
		if page, err = s.Fleet.Store.Batches(r.Context(), f, paging); err != nil {
			return err
		}
	}
	return writeJSON(w, http.StatusOK, struct {
		Batches    []request.Batch `json:"batches"`
		NextCursor *string         `json:"next_cursor"`
	}{page.Batches, nullable(page.NextCursor)})
}

// partOf is the batch that the path names, or for a caller's token that caller's part of it.
func partOf(r *http.Request) admission.Account {
	return admission.Account{Caller: callerOf(r), Batch: r.PathValue("name")}
}

func (s *Server) batch(w http.ResponseWriter, r *http.Request) error {
	b, err := s.Fleet.Store.Batch(r.Context(), r.PathValue("name"), callerOf(r))
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, b)
}

func actorOf(r *http.Request) store.Actor { return store.Actor{Team: callerOf(r)} }

// changeBatch applies a change, and answers with the batch. A client that hangs up does not leave it half done.
func (s *Server) changeBatch(w http.ResponseWriter, r *http.Request, apply func(context.Context, admission.Account) error) error {
	if err := apply(context.WithoutCancel(r.Context()), partOf(r)); err != nil {
		return err
	}
	return s.answerChange(w, r, partOf(r), nil)
}

// answerChange answers with a batch or a part of one, and with the caps or pauses that the change has left in force.
func (s *Server) answerChange(w http.ResponseWriter, r *http.Request, part admission.Account, stays []string) error {
	b, err := s.Fleet.Store.Batch(r.Context(), part.Batch, part.Caller)
	if errors.Is(err, request.ErrNotFound) { // a cap or a pause was all that it had
		b = request.Batch{Name: part.Batch, State: request.BatchDone}
	} else if err != nil {
		return err
	}
	b.Stays = stays
	return writeJSON(w, http.StatusOK, b)
}

func (s *Server) pauseBatch(w http.ResponseWriter, r *http.Request) error {
	return s.changeBatch(w, r, func(ctx context.Context, part admission.Account) error {
		return s.Fleet.Store.PauseAs(ctx, actorOf(r), part)
	})
}

func (s *Server) resumeBatch(w http.ResponseWriter, r *http.Request) error {
	ctx, part := context.WithoutCancel(r.Context()), partOf(r)
	if err := s.Fleet.Store.ResumeAs(ctx, actorOf(r), part); err != nil {
		return err
	}
	stays, err := s.Fleet.Store.PausesOver(ctx, part)
	if err != nil {
		return err
	}
	return s.answerChange(w, r, part, stays)
}

func (s *Server) cancelBatch(w http.ResponseWriter, r *http.Request) error {
	return s.changeBatch(w, r, func(ctx context.Context, part admission.Account) error {
		return s.Fleet.Store.CancelBatch(ctx, part.Batch, part.Caller)
	})
}

func (s *Server) redriveBatch(w http.ResponseWriter, r *http.Request) error {
	failedToo, err := query.FailedToo(r.URL.Query())
	if err != nil {
		return err
	}
	return s.changeBatch(w, r, func(ctx context.Context, part admission.Account) error {
		return s.Fleet.Store.RedriveBatch(ctx, part.Batch, part.Caller, failedToo)
	})
}

func (s *Server) capBatch(w http.ResponseWriter, r *http.Request, body []byte) error {
	var fields struct {
		Cents jsontext.Value `json:"usd_cents"`
	}
	var cents *int64
	if json.Unmarshal(body, &fields, json.RejectUnknownMembers(true)) != nil || json.Unmarshal(fields.Cents, &cents) != nil {
		return &request.InvalidError{Field: "usd_cents", Reason: `must be the body's only field, with whole cents as in {"usd_cents": 2500}, or null for no cap`}
	}
	ctx, by := context.WithoutCancel(r.Context()), actorOf(r)
	row, err := query.CapRow(r.URL.Query(), by.Row(partOf(r)))
	if err != nil {
		return err
	}
	if err := s.Fleet.Store.CapAs(ctx, by, row, cents); err != nil {
		return err
	}
	stays, err := s.Fleet.Store.CapsBeside(ctx, by, row)
	if err != nil {
		return err
	}
	return s.answerChange(w, r, row.Account, stays)
}

// changeCaller returns the handler that pauses or resumes the caller that the path names.
func changeCaller(apply func(context.Context, admission.Account) error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		err := apply(r.Context(), admission.Account{Caller: r.PathValue("name")})
		if err == nil {
			w.WriteHeader(http.StatusNoContent)
		}
		return err
	}
}
