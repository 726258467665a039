package admission

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/request"
)

// shareWrites plays two minutes in which each of the callers always has that many uploads waiting, and each line a
// request. The plan has room for all of them.
// It counts the second minute's writes by caller, and calls each at every step.
func shareWrites(uploaders map[string]int, senders []string, each func(*script)) map[string]int {
	s, writes, made := newScript(), map[string]int{}, map[string]int{}
	s.Plan, s.Writes.ceiling = Plan{Running: 400, Total: 2400}, 600
	for step := range 2400 {
		s.now = s.now.Add(50 * time.Millisecond)
		for caller, atOnce := range uploaders {
			for n := range atOnce {
				s.Apply(Event{Turn: &Turn{ID: fmt.Sprint(caller, " ", made[caller]+n), Caller: caller}}, s.now)
			}
		}
		for _, caller := range senders {
			s.SetWaiting(lineBy(caller, "image/m"), 1, "r")
		}
		s.Tick(s.now)
		d := s.Decide(Feed{}, s.now)
		for _, id := range d.Uploads {
			caller, _, _ := strings.Cut(id, " ")
			made[caller]++
			writes[caller] += step / 1200
		}
		for _, g := range d.Grants {
			s.countSend(g.Line, s.now)
			writes["sends"] += step / 1200
		}
		each(s)
	}
	return writes
}

func TestUploadsShareTheWritesWithSendsAndEachOther(t *testing.T) {
	nothing := func(*script) {}
	writes := shareWrites(map[string]int{"flood": 10, "shop": 1}, []string{"a", "b", "c", "d"}, nothing)
	require.InDelta(t, 100, writes["flood"], 10)
	require.InDelta(t, 100, writes["shop"], 10)
	require.InDelta(t, 400, writes["sends"], 40)
	require.InDelta(t, 580, shareWrites(map[string]int{"flood": 10}, nil, nothing)["flood"], 20, "alone, it gets all but what is kept for high")
}

func TestAFloodOfUploadsDelaysNoHighSend(t *testing.T) {
	urgent := Line{Priority: request.High, Caller: "shop", Kind: "image", Model: "m"}
	shareWrites(map[string]int{"flood": 10}, nil, func(s *script) {
		if s.now.UnixMilli()%1000 == 0 {
			s.SetWaiting(urgent, 1, "r")
			require.Len(t, s.Decide(Feed{}, s.now).Grants, 1, s.now)
			s.SetWaiting(urgent, 0, "")
		}
	})
}

func TestAnUploadGetsOneTurnAndNoneOnceItsWorkerIsSilent(t *testing.T) {
	s := newScript()
	s.Apply(Event{Turn: &Turn{"gone", "a"}}, s.now)
	s.wait(5 * time.Second)
	for _, want := range [][]string{{"here"}, nil} {
		s.Apply(Event{Turn: &Turn{"here", "a"}}, s.now)
		require.Equal(t, want, s.Decide(Feed{}, s.now).Uploads)
	}
}
