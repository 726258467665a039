package lifecycle

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// A story is one request, with the sums and the events that its writes have added up to.
type story struct {
	Request
	reserved, unpriced int64
	// charged is by day.
	charged map[string]int64
	bills   []admission.Bill
}

func newStory() *story {
	r := New(request.Record{ID: "a", IdempotencyKey: "first"}, "", "", Moment{Now: time.Unix(1e9, 0)})
	return &story{Request: r, charged: map[string]int64{}}
}

func (s *story) write(change func()) {
	before := s.Request
	change()
	s.Settle()
	t := TallyChange(&before, &s.Request)
	s.reserved, s.unpriced = s.reserved+t.Reserved, s.unpriced+t.Unpriced
	if t.Charged != 0 {
		s.charged[admission.Day(t.BookedAt)] += t.Charged
	}
	for _, e := range Events(&before, &s.Request) {
		if e.Bill != nil {
			s.bills = append(s.bills, *e.Bill)
		}
	}
}

func (s *story) send(price *int64, reply sumeclient.Reply) {
	s.write(func() { s.Grant(admission.Pick{Order: s.Order("price"), PriceCents: price}) })
	s.write(func() { s.Claim("key", true) })
	s.write(func() { s.Answered(reply, 0, 4) })
}

func (s *story) complete(cents float64) {
	usage := &sumeclient.Usage{Final: true, CapturedCents: sumeclient.Number{Value: cents, OK: true}}
	job := sumeclient.Job{Status: sumeclient.Completed, Result: &sumeclient.Result{}, Usage: usage}
	s.write(func() { s.JobEnded(job, sumeclient.Reply{}, true) })
}

func accepted(heldCents float64) sumeclient.Reply {
	usage := &sumeclient.Usage{ReservedCents: sumeclient.Number{Value: heldCents, OK: true}}
	return sumeclient.Reply{Status: 202, Job: sumeclient.Job{ID: "job", Status: sumeclient.Queued, Usage: usage}}
}

func TestAConflictForbidsAReplaceEvenAfterARedriveOrACancel(t *testing.T) {
	s := newStory()
	s.send(nil, refusal(409, retrypolicy.CodeOtherBody, 0))
	for _, then := range []func(){
		func() {},
		func() { require.NoError(t, s.Redrive()) },
		func() { require.NoError(t, s.Park()) },
		s.RequestCancel,
	} {
		s.write(then)
		require.ErrorContains(t, s.Replace(validate.Checked{}), "Sume has said that it has a job", s.State)
	}
}

func TestAReplaceRemembersTheEarlierKeyUntilThereIsAJob(t *testing.T) {
	s := newStory()
	require.NoError(t, s.Replace(validate.Checked{}))
	require.Equal(t, []string{"first"}, s.FormerKeys)
	s.send(nil, accepted(4))
	require.Empty(t, s.FormerKeys)
}

func TestASendInDoubtCountsUntilTheListHasSettledIt(t *testing.T) {
	for _, c := range []struct {
		name     string
		job      sumeclient.Job
		state    request.State
		reserved int64
	}{
		{"no job", sumeclient.Job{}, request.Queued, 0},
		{"a dead job", sumeclient.Job{ID: "job", Status: sumeclient.Failed}, request.Queued, 0},
		{"a live job", sumeclient.Job{ID: "job", Status: sumeclient.Queued}, request.Submitted, 400},
	} {
		s := newStory()
		s.send(new(int64(400)), refusal(503, "overloaded", 0))
		require.False(t, s.LookedUpWhileIdle(Lookup{Began: s.Now}), "the list may lag")
		require.EqualValues(t, 400, s.reserved)
		require.EqualValues(t, 400, s.Order("price").Reserved)
		require.Less(t, s.Place(2), newStory().Place(1), "it goes ahead of those that have reserved nothing")

		s.Now = s.ListTrustedAt()
		s.write(func() { require.True(t, s.LookedUpWhileIdle(Lookup{Began: s.Now, Job: c.job})) })
		require.Equal(t, c.state, s.State, c.name)
		require.Equal(t, c.reserved, s.reserved, c.name)
	}
}

func TestAnUnpricedSendInDoubtCountsWhileItIsArchived(t *testing.T) {
	s := newStory()
	s.send(nil, refusal(500, "internal_error", 0))
	s.write(func() { require.NoError(t, s.Park()) })
	require.EqualValues(t, 1, s.unpriced)
	s.Now = s.ListTrustedAt()
	s.write(func() { s.LookedUpWhileIdle(Lookup{Began: s.Now}) })
	require.Zero(t, s.unpriced)
}

func TestArchivedRecordsWithNoPricingNotesKeepTheirShareOfTheSums(t *testing.T) {
	archived := request.Record{ID: "a", State: request.Archived}
	inDoubt := Request{Record: archived, Doubt: Doubt{DoubtSince: time.Unix(1e9, 0)}}
	require.Zero(t, inDoubt.Tally())
	archived.JobID = "job"
	unfollowed := Request{Record: archived, PriceCents: new(int64(40))}
	require.Equal(t, Tally{Reserved: 40}, unfollowed.Tally())
}

func TestWhatAnEstimateDoesToARequest(t *testing.T) {
	for _, c := range []struct {
		name                      string
		refusal                   *sumeclient.Refusal
		priced, passing, archived bool
	}{
		{name: "a price", priced: true},
		{name: "no such model", refusal: refusal(404, retrypolicy.CodeUnknownModel, 0).Refusal},
		{name: "an outage", refusal: refusal(503, "overloaded", 0).Refusal, passing: true},
		{name: "a throttle", refusal: refusal(429, "rate_limited", 5).Refusal, passing: true},
		{name: "a proxy's page", refusal: refusal(400, sumeclient.CodeUnreadable, 0).Refusal, passing: true},
		{name: "a bad input", refusal: refusal(400, "invalid_request", 0).Refusal, archived: true},
	} {
		s := newStory()
		news, changed := s.Estimated(admission.Question{Key: "price"}, 4, c.refusal)
		require.Equal(t, c.priced, news.Cents != nil, c.name)
		require.Equal(t, c.passing, news.Answer.Refusal != nil, c.name)
		require.Equal(t, []bool{c.archived, c.archived, c.archived}, []bool{news.Void, changed, s.Stopped()}, c.name)
	}
}

func TestTheDispatcherHearsOfABillThatDiffersFromWhatWasReserved(t *testing.T) {
	for cents, bills := range map[float64][]admission.Bill{4: nil, 12: {{PriceKey: "price", Cents: 12, NamedCents: 4}}} {
		s := newStory()
		s.Caller = request.DefaultCaller
		s.send(new(int64(4)), accepted(4))
		s.complete(cents)
		require.Equal(t, bills, s.bills)
		require.Zero(t, s.reserved)
	}
}

func TestWithNoAmountHeldABillIsComparedWithTheEstimate(t *testing.T) {
	s := newStory()
	s.Caller = request.DefaultCaller
	s.send(new(int64(4)), accepted(0))
	s.complete(12)
	require.Equal(t, []admission.Bill{{PriceKey: "price", Cents: 12, NamedCents: 4, News: true}}, s.bills)
}

func TestUnfollowBooksAJobOnce(t *testing.T) {
	s := newStory()
	first := admission.Day(s.Now)
	s.send(new(int64(40)), accepted(40))
	s.write(func() { require.NoError(t, s.Unfollow()) })
	require.Zero(t, s.reserved)
	require.Equal(t, map[string]int64{first: 40}, s.charged)

	s.Now = s.Now.Add(48 * time.Hour)
	s.write(func() { require.NoError(t, s.Redrive()) })
	require.EqualValues(t, 40, s.reserved)
	s.complete(38)
	require.Zero(t, s.reserved)
	require.Equal(t, map[string]int64{first: 0, admission.Day(s.Now): 38}, s.charged)
}

func TestARequestThatCanNeverFitWaitsApartAndSaysItsPrice(t *testing.T) {
	s := newStory()
	s.write(func() { s.StandAside(admission.Pick{PriceCents: new(int64(150))}) })
	require.True(t, s.WaitingLine().Dear)
	require.Equal(t, "cap: it can never fit, and it costs $1.50", s.WhyWaiting("cap: it can never fit"))
	require.NoError(t, s.Replace(validate.Checked{}))
	require.False(t, s.WaitingLine().Dear)
}

func TestDeletingAnUnfollowedRequestRefundsNothing(t *testing.T) {
	s := newStory()
	s.send(new(int64(40)), accepted(40))
	s.write(func() { require.NoError(t, s.Unfollow()) })
	require.Zero(t, TallyChange(&s.Request, &Request{}).Charged)
}

func TestAJobThatALookupFindsIsReservedAtItsListedPrice(t *testing.T) {
	whileIdle := func(r *Request, l Lookup) { r.LookedUpWhileIdle(l) }
	unclear := sumeclient.Reply{Status: 500, Refusal: &sumeclient.Refusal{Status: 500, Code: "internal_error"}}
	for _, apply := range []func(*Request, Lookup){(*Request).LookedUp, whileIdle} {
		s := newStory()
		s.send(new(int64(4)), unclear)
		s.write(func() { apply(&s.Request, Lookup{Began: s.ListTrustedAt(), Job: accepted(20).Job}) })
		require.EqualValues(t, 20, s.reserved)
	}
}
