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
			b.NoteSilence(b.SavedAt, b.now)
			require.Empty(t, b.Release(b.now))
			for range 2 {
				b.wait(time.Minute)
				b.Apply(Event{GapSearch: c.search}, b.now)
			}
			b.NoteSilence(b.now.Add(-time.Second), b.now) // a new dispatcher changes nothing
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
	s.NoteSilence(s.now.Add(-time.Hour), s.now)
	s.wait(time.Minute)
	for _, e := range []Event{{GapSearch: &GapSearch{Stage: LongGap, Failure: &Cause{}}}, {GapSearch: &GapSearch{Stage: LongGap, Unsent: 1}}, {Resume: true}} {
		s.Apply(e, s.now)
	}
	require.Equal(t, ResumedGap, s.Gap.Stage)
}
