package admission

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestWhatAGapDoesToSends(t *testing.T) {
	failure := &Cause{Status: 503, Code: "overloaded"}
	for _, c := range []struct {
		name    string
		silence time.Duration
		search  *GapSearch
		sends   bool
		alert   string
	}{
		{"a short one, with a slow search", 3 * time.Second, nil, true, ""},
		{"a short one, with lost jobs", 3 * time.Second, &GapSearch{Stage: BriefGap, Unsent: 2}, true, "writes_lost"},
		{"a short one, with no list", 3 * time.Second, &GapSearch{Stage: BriefGap, Failure: failure}, true, ""},
		{
			"a short one, with a job that may be a waiting request's", 3 * time.Second,
			&GapSearch{Stage: BriefGap, Unrecorded: 1, MayBeReplaced: true}, false, "old_backup",
		},
		{"a long one, with a slow search", time.Hour, nil, false, ""},
		{"a long one, with nothing lost", time.Hour, &GapSearch{Stage: LongGap}, true, ""},
		{"a long one, with lost jobs", time.Hour, &GapSearch{Stage: LongGap, Unrecorded: 1}, false, "old_backup"},
		{"a long one, with no list", time.Hour, &GapSearch{Stage: LongGap, Failure: failure}, false, "list_unreadable"},
		{"a long one, with a key that may not list", time.Hour, &GapSearch{Stage: LongGap, Failure: failure, Hopeless: true}, true, "list_unreadable"},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := newBank(nil)
			b.SetWaiting(line("image/m"), 100, "")
			b.SavedAt = b.now.Add(-c.silence)
			b.NoteSilence(Silence{AliveAt: b.SavedAt}, b.now)
			require.Empty(t, b.Release(b.now))
			for range 2 {
				b.wait(time.Minute)
				b.Apply(Event{GapSearch: c.search}, b.now)
			}
			b.NoteSilence(Silence{AliveAt: b.now.Add(-time.Second)}, b.now) // a new dispatcher changes nothing
			b.wait(time.Hour)
			require.Equal(t, c.sends, len(b.Release(b.now)) > 0)
			require.Equal(t, c.alert, strings.Join(b.codes(), " "))

			b.Apply(Event{Resume: true}, b.now)
			b.Apply(Event{GapSearch: &GapSearch{Stage: ResumedGap, Unsent: 1}}, b.now)
			b.SetWaiting(line("image/m"), 100, "")
			require.NotEmpty(t, b.Release(b.now))
		})
	}
}

func TestAResumeAdoptsEvenAfterTheListWasOnceUnreadable(t *testing.T) {
	s := newScript()
	s.NoteSilence(Silence{AliveAt: s.now.Add(-time.Hour)}, s.now)
	s.wait(time.Minute)
	for _, e := range []Event{{GapSearch: &GapSearch{Stage: LongGap, Failure: &Cause{}}}, {GapSearch: &GapSearch{Stage: LongGap, Unsent: 1}}, {Resume: true}} {
		s.Apply(e, s.now)
	}
	require.Equal(t, ResumedGap, s.Gap.Stage)
}

// search answers the gap's search as soon as that is due.
func (s *script) search(found GapSearch) {
	for !s.Gap.NeedsSearch(s.now) {
		s.wait(time.Second)
	}
	found.Stage, found.Began = s.Gap.Stage, s.now
	s.Apply(Event{GapSearch: &found}, s.now)
}

func TestOldDataIsHeldEvenIfNoJobIsLost(t *testing.T) {
	for _, c := range []struct {
		name                string
		age                 time.Duration
		restarted, resigned bool
		holds               []string
	}{
		{"a backup of a running fleet", 11 * time.Minute, true, false, []string{"restored"}},
		{"a short restart", 9 * time.Minute, true, false, nil},
		{"the workers were stopped", time.Hour, true, true, nil},
		{"Redis ran all the time", time.Hour, false, false, nil},
	} {
		s := newScript()
		silence := Silence{AliveAt: s.now.Add(-c.age), Resigned: c.resigned}
		if c.restarted {
			silence.RedisSince = s.now
		}
		s.NoteSilence(silence, s.now)
		s.search(GapSearch{})
		s.SetWaiting(line("image/m"), 1, "")
		require.Equal(t, c.holds, s.holds(), c.name)
		require.Equal(t, c.holds == nil, len(s.Release(s.now)) > 0, c.name)
	}
}

func TestAnEmptyRedisSendsNothingUntilTheListCanShowEveryJob(t *testing.T) {
	b := newBank(nil)
	began := b.now
	b.SetWaiting(line("image/m"), 1, "")
	b.NoteSilence(Silence{Unused: true}, b.now)
	b.wait(2 * briefPatience)
	require.Empty(t, b.Release(b.now))
	b.search(GapSearch{Earlier: 3})
	require.Empty(t, b.Release(b.now))
	b.search(GapSearch{Earlier: 3})
	require.Equal(t, ListLag, b.now.Sub(began))
	require.NotEmpty(t, b.Release(b.now))
	require.Equal(t, []string{"redis_empty"}, b.codes())
}

func TestAFirstStartNeedsOneSearchAndNobody(t *testing.T) {
	b := newBank(nil)
	b.SetWaiting(line("image/m"), 1, "")
	b.NoteSilence(Silence{Unused: true}, b.now)
	b.search(GapSearch{})
	require.NotEmpty(t, b.Release(b.now))
	require.Empty(t, b.codes())
}

func TestARestoreSaysByHowMuchACapCanBePassed(t *testing.T) {
	s := newScript()
	s.NoteSilence(Silence{AliveAt: s.now.Add(-time.Hour)}, s.now)
	s.search(GapSearch{Unrecorded: 24, UnrecordedCents: 96})
	require.Contains(t, s.Holds[0].Cause.Remedy, "can be passed by up to $0.96")
}

func TestAnEmptyRedisSaysByHowMuchACapCanBePassed(t *testing.T) {
	for _, wiped := range []bool{false, true} {
		s := newScript()
		s.NoteSilence(Silence{Unused: true, Wiped: wiped}, s.now)
		if !wiped {
			s.search(GapSearch{Earlier: 20, UnrecordedCents: 80}) // the list does not show the latest jobs yet
		}
		s.search(GapSearch{Earlier: 24, UnrecordedCents: 96})
		alerts := s.TakeAlerts()
		require.Len(t, alerts, 1)
		require.Equal(t, "redis_empty", alerts[0].Hold.Cause.Code)
		require.Contains(t, alerts[0].Summary, "can be passed by up to $0.96")
	}
}

func TestAnEmptiedRedisAlertsEvenIfTheListCannotBeRead(t *testing.T) {
	s := newScript()
	s.NoteSilence(Silence{Unused: true, Wiped: true}, s.now)
	s.search(GapSearch{Failure: &Cause{Status: 503}})
	require.Equal(t, []string{"redis_empty"}, s.codes())
}
