package scenario

import (
	"fmt"
	"testing"
	"time"
)

func TestTune(t *testing.T) {
	for _, s := range append(SlotBound(), WriteBound()...) {
		line := ""
		for seed := range 5 {
			s.Seed = uint64(seed)
			r := new(Virtual).Run(s)
			u := r.Busy()
			if s.Work[0].JobTime < time.Second {
				u = r.WritesUsed()
			}
			line += fmt.Sprintf(" | %.1f %.1f %.1f", 100*u, r.RefusalsPer100(), r.UrgentWait(.5).Seconds())
		}
		fmt.Printf("%-28s%s\n", s.Name, line)
	}
	each := func(s Scenario, f func(Result, *Virtual) string) {
		line := ""
		b := time.Now()
		for seed := range 5 {
			s.Seed = uint64(seed)
			v := new(Virtual)
			r := v.Run(s)
			line += fmt.Sprintf(" | %.1f %s", 100*r.Busy(), f(r, v))
		}
		fmt.Printf("%.60s%s (%v)\n", s.Name, line, time.Since(b)/5)
	}
	w := func(r Result, _ *Virtual) string {
		return fmt.Sprintf("%.1f %.1f", r.UrgentWait(.5).Seconds(), r.UrgentWait(.95).Seconds())
	}
	each(UrgentBehindVideos(time.Minute, 3*time.Minute), w)
	each(UrgentBehindVideos(time.Minute, 30*time.Minute), w)
	each(UrgentBehindVideos(5*time.Minute, 3*time.Minute), w)
	each(UrgentBehindVideos(5*time.Minute, 30*time.Minute), w)
	for _, d := range []time.Duration{time.Minute, 5 * time.Minute} {
		each(UrgentAfterQuiet(d, 10*time.Minute, 21), func(r Result, _ *Virtual) string { return fmt.Sprint(r.UrgentTurnovers()) })
	}
	for _, s := range []Scenario{ModelDown(), ModelRetired(), ModelSits()} {
		each(s, func(r Result, v *Virtual) string {
			return fmt.Sprint(r.RefusalsBefore(time.Minute), " a", len(v.Alerts), " h", v.MostHeld)
		})
	}
	each(SecondBatch(), func(r Result, _ *Virtual) string { return fmt.Sprintf("%.2f", r.Stretch(Second)) })
	each(ImagesBesideVideos(), func(r Result, _ *Virtual) string { return fmt.Sprintf("%.3f", r.Share(Second)) })
}
