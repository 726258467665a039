package scenario

import (
	"time"

	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/sumeclient"
)

// webhookLag is from a job's end until its webhook is stored.
const webhookLag = 10 * time.Millisecond

func (f *fleet) webhookURL() string {
	if !f.story.Webhooks {
		return ""
	}
	return "https://sumeq.example/v1/sume/webhook"
}

// deliverWebhook is Sume's call about a job that has just ended.
func (f *fleet) deliverWebhook(j *job) {
	if !f.story.Webhooks || j.input == nil || (f.story.WebhooksEnd > 0 && f.elapsed >= f.story.WebhooksEnd) {
		return
	}
	f.after(webhookLag, func() {
		if !f.down {
			f.update(j.ID, func(r *record) bool { return r.WebhookCame(j.id) })
			f.webhooks.CameAt = f.now()
		}
	})
}

// poll is the step of that name.
func (f *fleet) poll(r *record) {
	reply, awaited := f.read(r), r.AwaitsWebhook(f.webhookURL())
	rarely := awaited && f.webhooks.Arrive(f.now())
	f.followJob(r, reply, func(r *lifecycle.Request) {
		if r.Polled(reply); rarely {
			r.PollRarely()
		}
	})
	if awaited && hasEnded(reply) && lifecycle.WebhookOverdue(reply.Job, f.now()) {
		if f.webhooks.MissedAt = f.now(); rarely {
			for r := range f.data.all() {
				f.update(r.ID, func(r *record) bool { return r.PollSoon() })
			}
		}
	}
}

func hasEnded(reply sumeclient.Reply) bool { return reply.Refusal == nil && reply.Job.Ended() }
