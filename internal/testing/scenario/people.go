package scenario

import (
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/lifecycle/sweep"
	"github.com/sumeq/sumeq/internal/store/queue"
)

// personsTime is how long people need to make good a loss of Redis's data.
const personsTime = 40 * time.Second

// A wish is what a producer knows of one of its requests.
type wish struct {
	// input is the last that sumeq has acknowledged.
	input *input
	// canceledAt is when it was canceled, or Never.
	canceledAt time.Duration
	// lost means that Redis has lost the latest news of it, and that this has not been made good yet.
	lost bool
	// cancelExcused means that its cancel was lost in a way that no fleet could notice.
	cancelExcused bool
}

func (p *play) planActs() {
	for _, act := range p.story.Acts {
		if act.What == Restore {
			p.after(act.BackupAt, func() { p.save(); p.backup = p.data.clone() })
		}
		p.after(act.At, func() {
			p.log("%s: %+v", act.What, act)
			p.do(act)
		})
	}
	for i := range p.story.Work {
		w := &p.story.Work[i]
		for n := range w.Count {
			p.after(w.EnqueuedAt(n), func() {
				in := newInput(w, n, 0)
				p.wishes[in.ID] = &wish{input: in, canceledAt: Never}
				p.ids = append(p.ids, in.ID)
				p.enqueue(in)
			})
		}
	}
}

func (p *play) do(act Act) {
	switch act.What {
	case SetCap:
		p.data.setLimit(act.Limit, p.now())
	case Pause:
		p.data.paused[act.Limit.Account] = true
		p.data.stop(admission.Stop{Scope: act.Limit.Account.Scope(), Until: p.now().Add(admission.DispatcherLag)})
		p.after(act.For, func() { p.unpause(act.Limit.Account) })
	case KillLeader:
		p.killLeader()
	case KillWorkers:
		p.killWorkers(act.For, func() {})
	case Restore:
		p.killWorkers(act.For, func() {
			p.redisSince = p.now()
			p.lose(p.backup, p.elapsed-act.BackupAt <= 10*time.Minute)
		})
	case Wipe:
		if act.For == 0 {
			p.lose(newData(), true)
		} else {
			p.killWorkers(act.For, func() { p.lose(newData(), true) })
		}
	default:
		w := p.story.Work[act.Work]
		for n := range w.Count {
			if wish := p.wishes[w.ID(n)]; wish != nil && !wish.lost && p.random.Float64() < act.Share {
				p.doTo(wish, act.What)
			}
		}
	}
}

func (p *play) unpause(a admission.Account) {
	delete(p.data.paused, a)
	p.tell(admission.Event{Unpaused: &a})
}

func (p *play) doTo(w *wish, deed Deed) {
	switch id := w.input.ID; deed {
	case Repeat:
		if p.data.records[id] == nil && w.canceledAt == Never {
			p.enqueue(w.input)
		}
	case Cancel:
		if p.update(id, func(r *record) bool { r.RequestCancel(); return true }) {
			w.canceledAt = min(w.canceledAt, p.elapsed)
		}
	case Replace:
		if in := newInput(w.input.work, w.input.n, w.input.changes+1); p.replace(in) {
			*w = wish{input: in, canceledAt: Never}
		}
	case Redrive:
		if p.update(id, func(r *record) bool { r.WithdrawCancel(); return r.Redrive() == nil }) {
			w.canceledAt = Never
		}
	case Unfollow:
		p.update(id, func(r *record) bool { return r.Unfollow() == nil })
	case ArchiveTask:
		if r := p.data.records[id]; r != nil && r.Waits() {
			p.repair(id, sweep.Sighting{Task: queue.Archived})
		}
	default:
	}
}

func (p *play) replace(in *input) bool {
	return p.update(in.ID, func(r *record) bool {
		r.input = in
		if r.SameWork(in.Checked) || r.Replace(in.Checked) != nil {
			return false
		}
		p.log("%s is replaced", in.ID)
		return true
	})
}

// lose puts older data in Redis's place. A fleet can notice lost cancels only if that data is old.
func (p *play) lose(older *data, cancelsExcused bool) {
	p.log("Redis has %d of its %d records", len(older.records), len(p.data.records))
	for id, w := range p.wishes {
		r := older.records[id]
		cancelLost := w.canceledAt != Never && (r == nil || r.Cancel == "")
		w.lost, w.cancelExcused = r == nil || r.input != w.input || cancelLost, cancelLost && cancelsExcused
	}
	p.useData(older)
	p.ledger.forget()
	p.after(personsTime, p.makeGood)
}

// makeGood is what the restore guide asks for: the producers repeat what was lost, in any
// order, and then work is resumed.
func (p *play) makeGood() {
	p.log("people make good the loss")
	ids := slices.Clone(p.ids)
	p.random.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	for _, id := range ids {
		w := p.wishes[id]
		if w.lost {
			p.doTo(w, Repeat)
			p.replace(w.input)
		}
		if w.lost && w.canceledAt != Never {
			p.doTo(w, Cancel)
		}
		w.lost = false
	}
	for _, act := range p.story.Acts {
		if act.What == Pause && act.At+act.For < p.elapsed {
			p.unpause(act.Limit.Account)
		}
	}
	p.resume()
}

// resume is `sumeqctl resume`, once the workers say that they wait for it.
func (p *play) resume() {
	switch stage := p.admission.Gap.Stage; {
	case p.leads && stage == admission.HeldGap:
		p.tell(admission.Event{Resume: true})
	case !p.leads || stage != "":
		p.after(5*time.Second, p.resume)
	}
}
