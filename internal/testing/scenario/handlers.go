package scenario

import (
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/lifecycle/sweep"
	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/internal/sumeclient"
)

// This file makes the calls of package tasks, in its order. Only a send takes time.

// planStep has a handler take the record's next step when that is due.
func (f *fleet) planStep(r *record) {
	if r.Step == lifecycle.None || r.Sending() || r.inLine {
		return
	}
	id, task, lag := r.ID, r.task, f.lag()
	if r.Step == lifecycle.Poll {
		lag /= 2
	}
	f.after(max(0, r.DueAt().Sub(f.now()))+lag, func() {
		if r := f.data.records[id]; r != nil && r.task == task && !r.Sending() && !f.down {
			f.step(r)
		}
	})
}

func (f *fleet) step(r *record) {
	switch r.Step {
	case lifecycle.Send:
		if r.Granted() {
			f.send(r.ID)
		} else {
			f.repair(r.ID, sweep.Sighting{Task: queue.Grouped})
		}
	case lifecycle.LookUp, lifecycle.LookBeforeResend:
		read := r.Request
		read.Moment = f.moment()
		f.write(r, read.OutcomeOf(f.lookUp(r)))
	case lifecycle.Poll, lifecycle.ReadResult:
		f.poll(r)
	case lifecycle.Cancel:
		reply := f.sume.cancel(r.JobID)
		f.report(admission.Cancel, r, reply)
		f.followJob(r, reply, func(r *lifecycle.Request) { r.CancelAnswered(reply) })
	case lifecycle.ReadBill:
		reply := f.read(r)
		f.write(r, lifecycle.Outcome{Change: func(r *lifecycle.Request) { r.BillRead(reply) }})
	default:
	}
}

func (f *fleet) write(read *record, o lifecycle.Outcome) {
	f.update(read.ID, func(r *record) bool {
		return r.Apply(o, &read.Request, r.task == read.task) != lifecycle.AppliedNothing
	})
}

func (f *fleet) send(id string) {
	f.update(id, func(r *record) bool {
		if r.Now.Sub(r.GrantedAt) > lifecycle.GrantLife {
			r.ReturnGrant()
		} else {
			r.AskForWebhook(f.webhookURL())
			r.Claim(keyMark, true)
		}
		return true
	})
	r := f.data.records[id]
	if !r.Sending() {
		return
	}
	if f.data.stopped(r.Line(), r.GrantedAt) {
		f.write(r, lifecycle.Outcome{Change: (*lifecycle.Request).ReturnGrant})
		return
	}
	reply, took := f.sume.submit(r.IdempotencyKey, r.input)
	f.log("%s is sent: %d %s %v", id, reply.Status, reply.Job.ID, reply.Refusal)
	sent, life := lifecycle.Sent{At: f.now(), Reply: reply}, f.life
	f.after(took, func() {
		if f.life != life {
			return
		}
		f.sume.heard(reply)
		if sent.LacksMoney() {
			sent.Balance = f.sume.balance()
		}
		answered := r.Request
		answered.Moment = f.moment()
		answer, outcome := answered.Judge(sent, maxTries)
		f.tellAnswer(answer)
		f.write(r, outcome)
	})
}

// followJob stores the end of the job if the reply shows that, and otherwise what goesOn makes of the reply.
func (f *fleet) followJob(r *record, reply sumeclient.Reply, goesOn func(*lifecycle.Request)) {
	if !hasEnded(reply) {
		f.write(r, lifecycle.Outcome{Change: goesOn})
		return
	}
	f.tell(admission.Event{Verdict: r.VerdictOn(reply.Job, reply)})
	f.write(r, lifecycle.Outcome{Change: func(r *lifecycle.Request) { r.JobEnded(reply.Job, reply, true) }})
}

// read reads a record's job. A read that goes well is reported only when that can be news.
func (f *fleet) read(r *record) sumeclient.Reply {
	reply := f.sume.status(r.JobID)
	f.sume.heard(reply)
	if reply.Refusal != nil || f.readFailed {
		f.report(admission.Read, r, reply)
	}
	f.readFailed = reply.Refusal != nil
	return reply
}

func (f *fleet) report(call admission.Call, r *record, reply sumeclient.Reply) {
	var wait time.Duration
	if reply.Refusal != nil {
		wait = retrypolicy.Wait(reply.Refusal, 1, f.random.Float64(), 0)
	}
	answer := lifecycle.AnswerOf(call, reply, f.now(), f.now().Add(wait))
	answer.ID, answer.Line = r.ID, r.Line()
	f.tellAnswer(answer)
}

func (f *fleet) tellAnswer(answer admission.Answer) {
	f.data.stop(answer.Stop(f.now()))
	f.tell(admission.Event{Answer: &answer})
}
