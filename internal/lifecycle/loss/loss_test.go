package loss

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

var (
	enqueued                    = time.Unix(1e9, 0)
	ownKey, formerKey, otherKey = validate.NthKey("own", 1), validate.NthKey("former", 1), validate.NthKey("other", 1)
)

func waiting() *lifecycle.Request {
	return new(lifecycle.New(request.Record{ID: "a", IdempotencyKey: ownKey}, "", "", lifecycle.Moment{Now: enqueued}))
}

// job returns one that costs 4 cents, and was made that long after the request was enqueued.
func job(key, status string, after time.Duration) *Job {
	return &Job{
		ID: status, Key: key, Status: status, Created: enqueued.Add(after), Price: new(int64(4)),
		Dead: sumeclient.Job{Status: status}.Dead(),
	}
}

func TestWhatAListedJobMeansBesideOneRecord(t *testing.T) {
	type search = admission.GapSearch
	submitted, sending := waiting(), waiting()
	submitted.Accept("queued")
	sending.Grant(admission.Pick{})
	sending.Claim("key", true)
	inDoubt := *sending
	inDoubt.WorkerLost(4)
	conflicting := waiting()
	conflicting.Error = &request.Failure{Status: 409}
	for name, c := range map[string]struct {
		r    *lifecycle.Request
		job  *Job
		want search
	}{
		"the record names it":   {submitted, job(ownKey, "queued", 1), search{}},
		"it is being sent":      {sending, job(ownKey, "queued", 1), search{}},
		"it is in doubt":        {&inDoubt, job(ownKey, "queued", 1), search{}},
		"Sume has spoken of it": {conflicting, job(ownKey, "queued", 1), search{}},
		"its send was lost":     {waiting(), job(ownKey, "queued", 1), search{Unsent: 1}},
		"its cancel was lost":   {waiting(), job(ownKey, "canceled", 1), search{Unsent: 1}},
		"it has failed":         {waiting(), job(ownKey, "failed", 1), search{}},
		"another application's": {waiting(), job("theirs", "queued", 1), search{}},
		"from before the gap":   {waiting(), job(otherKey, "queued", -2*time.Hour), search{}},
		"older than what waits": {waiting(), job(otherKey, "queued", -1), search{Unrecorded: 1, UnrecordedCents: 4}},
		"none waits":            {submitted, job(otherKey, "completed", 1), search{Unrecorded: 1, UnrecordedCents: 4}},
		"perhaps of a replaced input": {
			waiting(), job(otherKey, "queued", 1), search{Unrecorded: 1, UnrecordedCents: 4, MayBeReplaced: true},
		},
	} {
		m := NewMatcher([]*Job{c.job})
		m.Match(c.r)
		require.Equal(t, c.want, m.Losses(enqueued.Add(-time.Hour)).Search(admission.Gap{}, time.Time{}), name)
	}
}

func TestWhichOrphanARequestClaims(t *testing.T) {
	laterKey := validate.NthKey(ownKey, 2)
	live, dead := Orphan{JobID: "live"}, Orphan{JobID: "dead", Dead: true}
	for name, c := range map[string]struct {
		orphans    Orphans
		taken, job string
		state      request.State
	}{
		"another request's":         {Orphans{otherKey: live}, "", "", request.Queued},
		"its own":                   {Orphans{ownKey: live}, ownKey, "live", request.Submitted},
		"a canceled one":            {Orphans{ownKey: dead}, ownKey, "dead", request.Submitted},
		"a live one after that":     {Orphans{ownKey: dead, laterKey: live}, laterKey, "live", request.Submitted},
		"an earlier input's":        {Orphans{formerKey: live}, "", "", request.Archived},
		"an earlier input's, ended": {Orphans{formerKey: dead}, "", "", request.Queued},
	} {
		r := waiting()
		r.FormerKeys = []string{formerKey}
		taken, found := c.orphans.Claim(r, "price")
		require.Equal(t, []string{c.taken, c.job}, []string{taken, r.JobID}, name)
		require.Equal(t, c.state, r.State, name)
		require.Equal(t, c.state != request.Queued, found, name)
	}
}

func TestOfTwoJobsUnderOneKeyTheLiveOneIsKept(t *testing.T) {
	l := Losses{Unrecorded: []*Job{job(ownKey, "canceled", 1), job(ownKey, "queued", 2), job("theirs", "queued", 3)}}
	require.Equal(t, Orphans{ownKey: {JobID: "queued", BookedAt: enqueued, Cents: new(int64(4)), Unfinished: true}}, l.Orphans(enqueued))
}

func TestAnOrphanThatMayRunOverMidnightCountsOnBothDays(t *testing.T) {
	noon := time.Date(2027, 3, 31, 12, 0, 0, 0, time.UTC)
	late := noon.Add(11*time.Hour + 50*time.Minute)
	days := func(o Orphan) (days []string) {
		for _, at := range o.ChargedAt() {
			days = append(days, admission.Day(at))
		}
		return days
	}
	require.Equal(t, []string{"2027-03-31"}, days(Orphan{BookedAt: noon, Unfinished: true}))
	require.Equal(t, []string{"2027-03-31"}, days(Orphan{BookedAt: late}))
	require.Equal(t, []string{"2027-03-31", "2027-04-01"}, days(Orphan{BookedAt: late, Unfinished: true}))
}

func TestAJobIsBoundOnlyToARequestThatHasNotMovedOn(t *testing.T) {
	u, r, replaced := Unbound{Job: job(ownKey, "queued", 1)}, waiting(), waiting()
	replaced.IdempotencyKey = otherKey
	require.Equal(t, []bool{true, false, false}, []bool{u.Bind(r, "price"), u.Bind(r, "price"), u.Bind(replaced, "price")})
	require.EqualValues(t, 4, r.Tally().Reserved)
}
