package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

const webhookSecret = "whsec_of_sume"

func withWebhooks(c *config.Worker) {
	c.Listen = rig.FreeAddr()
	c.PublicURL, c.WebhookSecret = "http://"+c.Listen, webhookSecret
}

// deliverWebhook claims that a job has failed.
func deliverWebhook(s *testkit.Stack, secret, jobID string) int {
	s.T.Helper()
	body := fmt.Sprintf(`{"event":"job.failed","job_id":%q,"status":"ERROR"}`, jobID)
	var headers []string
	for name, values := range sumetest.SignWebhook(secret, []byte(body), time.Now()) {
		headers = append(headers, name, values[0])
	}
	return s.HTTP("POST", "/v1/sume/webhook", body, headers...).Status
}

func readsOf(s *testkit.Stack, jobID string) int {
	reads := slices.Concat(s.Sume.Calls(sumetest.Status), s.Sume.Calls(sumetest.GetJob))
	return len(slices.DeleteFunc(reads, func(c sumetest.Call) bool { return c.JobID != jobID }))
}

func TestAWebhookBringsTheResultWithOneReadAndAProducersOwnURLStays(t *testing.T) {
	s := newStack(t, sume{JobTime: 2 * time.Second, PollHint: forever, WebhookSecret: webhookSecret})
	own := newReceiver(t, nil)
	s.Start(withWebhooks, withBothTokens)
	s.Enqueue("a")
	e := s.Await("a", sumeq.Completed)
	require.Equal(t, `{"model":"m","prompt":"a","webhook_url":"`+s.URL+`/v1/sume/webhook"}`, s.Sends()[0].Body)
	require.Equal(t, 1, readsOf(s, e.JobID))

	input := `{"model":"m","prompt":"b","webhook_url":"` + own.URL + `"}`
	s.Enqueue("b", func(r *sumeq.Request) { r.Input = raw(input) })
	own.await(s, 1)
	require.Equal(t, input, s.Sends()[1].Body)
}

func TestNoWebhookChangesAResult(t *testing.T) {
	s := newStack(t, sume{JobTime: forever, PollHint: forever})
	s.Start(withWebhooks)
	s.Enqueue("a")
	job := s.Await("a", sumeq.Submitted).JobID
	require.Equal(t, 401, deliverWebhook(s, "forged", job))
	require.False(t, s.Entry("a").HadWebhook)
	require.Equal(t, 204, deliverWebhook(s, webhookSecret, "job_of_another_application"))

	require.Equal(t, 204, deliverWebhook(s, webhookSecret, job)) // early, and untrue
	polled := s.AwaitThat("a", "polled", func(e *store.Entry) bool { return e.HadWebhook && !e.WebhookNew })
	require.Equal(t, sumeq.Submitted, polled.State)
	require.Equal(t, 204, deliverWebhook(s, webhookSecret, job))
	require.False(t, s.Entry("a").WebhookNew, "a repeat causes no poll")
}

func TestPollsAreRareWhileWebhooksArriveAndFollowTheHintWhenTheyStop(t *testing.T) {
	s := newStack(t, sume{WebhookSecret: webhookSecret, PollHint: 250 * time.Millisecond, Plan: func(_, prompt string) sumetest.Plan {
		times := map[string]time.Duration{"long": forever, "medium": 8 * time.Second, "unreported": time.Millisecond}
		return sumetest.Plan{Cents: 4, Time: times[prompt]}
	}})
	s.Start(withWebhooks)
	s.Enqueue("first")
	s.Until("webhooks are relied on", func() bool { return s.Fleet.WebhooksArrive(t.Context()) })
	s.Enqueue("long")
	s.Enqueue("medium")
	require.LessOrEqual(t, readsOf(s, s.Await("medium", sumeq.Completed).JobID), 6, "the hint alone would take 32")

	// By this job's first poll, its webhook is overdue.
	s.Sume.Update(func(c *sume) { c.WebhookSecret, c.PollHint = "", 4*time.Second })
	s.Enqueue("unreported")
	s.Await("unreported", sumeq.Submitted)
	s.Sume.Update(func(c *sume) { c.PollHint = 250 * time.Millisecond })
	s.Await("unreported", sumeq.Completed)
	s.Until("webhooks are no longer relied on", func() bool { return !s.Status().WebhooksArrive })
	long := s.Entry("long").JobID
	before := readsOf(s, long)
	s.Until("polls follow the hint", func() bool { return readsOf(s, long) > before+10 })
}

func TestAResendHasTheFirstSendsBodyWhateverTheSettingsAreByThen(t *testing.T) {
	s := newStack(t, sume{})
	s.Sume.Inject(sumetest.Submit, refusal(400, "invalid_request"), refusal(400, "invalid_request"))
	stop := s.Start()
	s.Enqueue("without")
	s.Await("without", sumeq.Archived)
	stop()
	stop = s.Start(withWebhooks)
	s.Enqueue("with")
	s.Await("with", sumeq.Archived)
	stop()
	s.Start(withWebhooks) // at another address
	for i, id := range []string{"without", "with"} {
		s.Redrive(id)
		s.Await(id, sumeq.Completed)
		require.Equal(t, s.Sends()[i].Body, s.Sends()[2+i].Body)
	}
	require.Contains(t, s.Sends()[3].Body, "webhook_url")
}

func TestAJobFromBeforeWebhooksIsFoundAgainAfterALossOfRedis(t *testing.T) {
	s := newStack(t, sume{})
	stop := s.Start()
	s.Enqueue("a")
	job := s.Await("a", sumeq.Completed).JobID
	stop()
	require.NoError(t, s.Redis.FlushAll(t.Context()).Err())
	s.Start(withWebhooks)
	s.Enqueue("a")
	require.Equal(t, job, s.Await("a", sumeq.Completed).JobID)
	s.RequireCharges(1)
}

// refusePrivateWebhooks makes the simulator answer each submit that has a webhook_url with this fault.
func refusePrivateWebhooks(s *testkit.Stack, f fault) {
	s.Sume.Script(func(c sumetest.Call) *fault {
		if c.Op == sumetest.Submit && strings.Contains(c.Body, `"webhook_url"`) {
			return &f
		}
		return nil
	})
}

func TestAWebhookAddressThatSumeRefusesIsDroppedWithOneAlert(t *testing.T) {
	s, pager := newStack(t, sume{}), newReceiver(t, nil)
	refusePrivateWebhooks(s, fault{
		Status: 400, Code: "invalid_request",
		Details: raw(`{"errors":[{"path":"webhook_url","message":"Not public."}]}`),
	})
	s.Start(withWebhooks, func(c *config.Worker) { c.AlertURL, c.MaxAttempts = pager.URL, 1 })
	enqueueN(s, "r", 30)
	s.AwaitCount(sumeq.Completed, 30)
	sends := len(s.Sends())
	s.Enqueue("later")
	s.Await("later", sumeq.Completed)
	require.Len(t, s.Sends(), sends+1)
	s.RequireCharges(31)
	for _, send := range s.Sends() {
		require.Equal(t, s.Entry(send.Prompt).NthKey(0), send.IdempotencyKey)
	}
	pager.await(s, 1)
	require.Equal(t, []string{"webhook_refused"}, pager.codes(s))
}

func TestABadInputThatSpeaksOfWebhooksTurnsOffNobodysWebhooks(t *testing.T) {
	s := newStack(t, sume{})
	s.Start(withWebhooks)
	s.Enqueue("bad", func(r *sumeq.Request) { r.Input = raw(`{"model":"m","prompt":"bad","webhook_urls":1}`) })
	require.Equal(t, "invalid_request", s.Await("bad", sumeq.Archived).Error.Code)
	s.Enqueue("good")
	s.Await("good", sumeq.Completed)
	require.Contains(t, s.Sends()[2].Body, s.URL)
}

func TestARedriveSendsNoAddressOnceWebhooksAreOff(t *testing.T) {
	s := newStack(t, sume{})
	refusePrivateWebhooks(s, fault{Status: 400, Code: "invalid_request"}) // it does not say why
	stop := s.Start(withWebhooks)
	s.Enqueue("a")
	s.Await("a", sumeq.Archived)
	stop()
	s.Start()
	s.Redrive("a")
	s.Await("a", sumeq.Completed)
	require.Equal(t, s.Sends()[0].IdempotencyKey, s.Sends()[1].IdempotencyKey)
}

func TestNoWebhookIsAwaitedUnderAnInputsOwnMode(t *testing.T) {
	s := newStack(t, sume{JobTime: forever})
	s.Start(withWebhooks)
	for mode, awaited := range map[string]bool{"async": false, "webhook": true} {
		s.Enqueue(mode, func(r *sumeq.Request) { r.Input = raw(`{"model":"m","prompt":"p","mode":"` + mode + `"}`) })
		e := s.Await(mode, sumeq.Submitted)
		require.Equal(t, awaited, e.AwaitsWebhook(s.URL+"/v1/sume/webhook"), mode)
	}
}
