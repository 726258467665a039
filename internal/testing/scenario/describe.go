package scenario

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
)

// Describe lists what a story is made of, one thing a line. The trace has its acts.
func (s Story) Describe() string {
	var text strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&text, format+"\n", args...) }
	c := s.Sume
	settings, _ := json.Marshal(s.Settings, json.OmitZeroStructFields(true)) // it has only numbers
	line("seed %d starts at %s, and is calm from %s on; settings %s", s.Seed, s.Start.Format("15:04:05.000"), s.Calm, settings)
	line("Sume runs %d and takes %d writes; a submit takes %s, the list lags %s and a bill %s; it hides the balance: %t; broke: %v",
		c.Running, c.Writes, c.SubmitTime, c.ListLag, c.CostDelay, c.HideBalance, s.Broke)
	for _, name := range slices.Sorted(maps.Keys(s.Models)) {
		line("model %s: %+v", name, s.Models[name])
	}
	for _, w := range s.Work {
		line("work %s: %d from %s, one each %s, like %+v; jobs of %s; dear each %d", w.Name, w.Count, w.At, w.Every, newInput(&w, 0, 0).line(), w.JobTime, w.DearEvery)
	}
	for _, spell := range s.Spells {
		f := spell.Fault
		line("spell from %s to %s: %v of %+v, share %v, get %d %s; dropped: %t, accepted: %t",
			spell.From, spell.Until, spell.Calls, spell.Part, spell.Share, f.Status, f.Code, f.Drop, f.Accept)
	}
	if s.Broken != nil {
		line("broken for good: %+v", *s.Broken)
	}
	return text.String()
}
