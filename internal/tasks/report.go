package tasks

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/logging"
	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/sumeclient"
)

// readReportGap thins out the reports of reads that went well.
const readReportGap = 500 * time.Millisecond

// answer describes a reply to the dispatcher. e is nil for a call about no one request. A refusal asks for that wait.
func (w *Worker) answer(call admission.Call, e *store.Entry, sentAt time.Time, reply sumeclient.Reply, wait time.Duration) admission.Answer {
	a := lifecycle.AnswerOf(call, reply, sentAt, w.Store.Now().Add(wait))
	if e != nil {
		a.ID, a.Line = e.ID, e.Line()
	}
	return a
}

// reportAnswer tells the dispatcher of an answer, and stops the other replicas at once if it calls for that.
func (w *Worker) reportAnswer(a admission.Answer) {
	if a.Refusal != nil {
		a.Refusal.Replica = fmt.Sprintf("%s (pid %d)", w.Identity.Host, w.Identity.PID)
	}
	report := fleet.Report{Event: admission.Event{Answer: &a}, Stop: a.Stop(w.Store.Now())}
	w.report(a.Refusal != nil, report)
	if report.Stop.Scope.Level == admission.OneKey {
		w.health.suspect.Send()
	}
}

// report stores a report. With insist it is repeated until Redis has it.
func (w *Worker) report(insist bool, r fleet.Report) {
	write := func() error { return w.Fleet.Report(w.life.writes, r) }
	if insist {
		_ = w.persist(w.life.writes, "report to the dispatcher", write) // persist has logged it
	} else if err := write(); err != nil {
		w.Log.Debug().Err(err).Msg("the dispatcher missed a report")
	}
}

// read makes a call within the read budget, and logs, counts and reports its reply.
// e is nil for a call about no one request.
func (w *Worker) read(ctx context.Context, name string, e *store.Entry, call func() sumeclient.Reply) sumeclient.Reply {
	if !w.reads.await(ctx, w.Store.Now) {
		return sumeclient.Reply{Refusal: &sumeclient.Refusal{Code: sumeclient.CodeUnreachable, Message: "interrupted"}}
	}
	sentAt := w.Store.Now()
	reply := call()
	if ctx.Err() != nil {
		return reply
	}
	answer := w.answer(admission.Read, e, sentAt, reply, retrypolicy.Wait(cmp.Or(reply.Refusal, &sumeclient.Refusal{}), 1, rand.Float64(), w.DB.Haste))
	w.observe(name, e, reply.Refusal, retrypolicy.Poll)
	w.reads.learn(answer, w.Store.Now())
	last, now := w.readReportedAt.Load(), time.Now().UnixMilli()
	if r := answer.Refusal; r != nil && (r.Effect == retrypolicy.Trouble || r.Effect == retrypolicy.HoldKey) {
		w.readReportedAt.Store(0) // the next good read is news
		w.reportAnswer(answer)
	} else if r == nil && (now-last >= readReportGap.Milliseconds() || now < last) && w.readReportedAt.CompareAndSwap(last, now) {
		w.reportAnswer(answer)
	}
	return reply
}

// observe counts an answer from Sume and logs it if it is a refusal. e is nil for a call about no one request.
func (w *Worker) observe(call string, e *store.Entry, f *sumeclient.Refusal, action retrypolicy.Action) {
	w.Metrics.Answers.WithLabelValues(call, retrypolicy.Decide(f).Code, string(action)).Inc()
	if f != nil {
		about(w.Log.Warn(), e).Str("call", call).Int("status", f.Status).Str("code", f.Code).
			Str("request_id", f.RequestID).Str("action", string(action)).Str("error", f.Message).Msg("Sume refused")
	}
}

// about names a request, if there is one, and its caller in a log line.
func about(line *zerolog.Event, e *store.Entry) *zerolog.Event {
	if e == nil {
		return line
	}
	return logging.Request(line, e.ID, e.Caller, e.Traceparent)
}

// readBudget paces this replica's reads. Sume's headers show it the other replicas' reads as another application's.
type readBudget struct {
	mu sync.Mutex
	admission.Budget
}

// await waits until one read may go. It reports false when ctx ends first.
func (b *readBudget) await(ctx context.Context, clock func() time.Time) bool {
	for {
		b.mu.Lock()
		now := clock()
		wait := b.NextAt(now, false).Sub(now)
		if wait <= 0 {
			b.Spend(now)
		}
		b.mu.Unlock()
		if wait <= 0 || !repeat.Sleep(ctx, min(wait, time.Second)) {
			return ctx.Err() == nil
		}
	}
}

func (b *readBudget) learn(a admission.Answer, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.Learn(a, now)
}
