package web

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/go-json-experiment/json"

	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/ops/wire"
)

func problemFor(err error) *ops.Problem {
	if e, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return ops.NewProblem(http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is larger than %d MiB; upload media, or pass it by URL", e.Limit>>20))
	}
	return ops.ProblemOf(err)
}

func writeProblem(w http.ResponseWriter, p *ops.Problem) {
	switch p.Status {
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", strconv.Itoa(1+int(p.RetryAfter.Seconds())))
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusRequestTimeout, http.StatusRequestEntityTooLarge:
		hangUp(w) // these leave the body unread
	}
	_ = writeAs(w, "application/problem+json", p.Status, p)
}

func writeAs[T any](w http.ResponseWriter, contentType string, status int, v T) error {
	body, err := json.Marshal(v, wire.Lenient)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	_, _ = w.Write(append(body, '\n')) // the caller has gone
	return nil
}
