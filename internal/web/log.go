package web

import (
	"net/http"
	"time"

	"github.com/rs/zerolog"

	"github.com/sumeq/sumeq/internal/base/redact"
)

const (
	// An outage or a flood fails every call alike, so a few lines in each period say it all.
	logBurst  = 5
	logPeriod = 10 * time.Second
	// loggedBytes is enough of a reply for a problem's detail.
	loggedBytes = 500
)

// logFailures logs a sample of the 5xx replies. It names the route, since a path can hold an id.
func logFailures(log zerolog.Logger, next http.Handler) http.Handler {
	log = log.Sample(&zerolog.BurstSampler{Burst: logBurst, Period: logPeriod})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply := &watchedReply{ResponseWriter: w}
		next.ServeHTTP(reply, r)
		// A call whose client has gone fails for that reason alone.
		if reply.failed() && r.Context().Err() == nil {
			log.Warn().Str("route", r.Pattern).Int("status", reply.status).
				Str("reply", redact.Message(string(reply.start))).Msg("an HTTP call failed")
		}
	})
}

// A watchedReply notes its status, and the start of its body if it is a failure.
type watchedReply struct {
	http.ResponseWriter
	status int
	start  []byte
}

func (w *watchedReply) failed() bool { return w.status >= http.StatusInternalServerError }

func (w *watchedReply) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

func (w *watchedReply) Write(p []byte) (int, error) {
	if w.failed() {
		w.start = append(w.start, p[:min(len(p), loggedBytes-len(w.start))]...)
	}
	return w.ResponseWriter.Write(p)
}

// Unwrap lets an http.ResponseController set deadlines.
func (w *watchedReply) Unwrap() http.ResponseWriter { return w.ResponseWriter }
