package admission

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sumeq/sumeq/request"
)

// A Line names the waiting requests that are treated alike. They go in order of arrival.
type Line struct {
	Priority request.Priority `json:"priority"`
	Caller   string           `json:"caller,omitzero"`
	Batch    string           `json:"batch,omitzero"`
	Kind     string           `json:"kind"`
	Model    string           `json:"model"`
	// Dear sets apart the requests that cannot fit unless a cap is raised, so that cheaper ones can pass.
	Dear bool `json:"dear,omitzero"`
}

// modelName tells the same model's name apart in two kinds.
func (l Line) modelName() string { return l.Kind + "/" + l.Model }

// urgency is 0 for the most urgent priority.
func (l Line) urgency() int { return slices.Index(request.Priorities(), l.Priority) }

// Level is how much a Scope covers.
type Level string

// The levels. OneKey stops the replicas that have one API key, and covers no line. OneAccount is only for pauses.
const (
	Everything Level = ""
	OneCaller  Level = "caller"
	OneKind    Level = "kind"
	OneModel   Level = "model"
	OneBatch   Level = "batch" // one batch's use of one model. Requests with no batch count as one
	OneKey     Level = "key"
	OneAccount Level = "account"
)

// levels are those of one caller's work, narrowest first.
var levels = [...]Level{OneBatch, OneModel, OneKind, OneCaller}

func (l Level) width() int {
	if i := slices.Index(levels[:], l); i >= 0 {
		return i
	}
	return len(levels)
}

// A Scope is the work that a fault touches. The zero Scope is everything. With no Caller it is every caller's.
type Scope struct {
	Level   Level  `json:"level,omitzero"`
	Kind    string `json:"kind,omitzero"`
	Model   string `json:"model,omitzero"`
	Caller  string `json:"caller,omitzero"`
	Batch   string `json:"batch,omitzero"`
	KeyMark string `json:"key_mark,omitzero"`
}

// KeyScope is the replicas that have one API key.
func KeyScope(mark string) Scope { return Scope{Level: OneKey, KeyMark: mark} }

// Scope returns the scope of that level which the line lies in.
func (l Line) Scope(level Level) Scope {
	switch level {
	case OneCaller:
		return Scope{Level: level, Caller: l.Caller}
	case OneKind:
		return Scope{Level: level, Caller: l.Caller, Kind: l.Kind}
	case OneModel:
		return Scope{Level: level, Caller: l.Caller, Kind: l.Kind, Model: l.Model}
	case OneBatch:
		return Scope{Level: level, Caller: l.Caller, Kind: l.Kind, Model: l.Model, Batch: l.Batch}
	default:
		return Scope{}
	}
}

func (s Scope) ofAnyCaller() Scope {
	s.Caller = ""
	return s
}

// Covers reports whether the line lies in the scope.
func (s Scope) Covers(l Line) bool {
	return (s.Caller == "" || s.Caller == l.Caller) && s.ofAnyCaller() == l.Scope(s.Level).ofAnyCaller()
}

// contains reports whether all of other lies in s.
func (s Scope) contains(other Scope) bool {
	if s.Level == OneKey || other.Level == OneKey {
		return s == other
	}
	return s.width() >= other.width() && s.Covers(Line{Kind: other.Kind, Model: other.Model, Caller: other.Caller, Batch: other.Batch})
}

// sharesModels reports whether some model lies in both scopes, whoever's work they are.
func (s Scope) sharesModels(other Scope) bool {
	agree := func(x, y string) bool { return x == "" || y == "" || x == y }
	return s.KeyMark == other.KeyMark && agree(s.Kind, other.Kind) && agree(s.Model, other.Model)
}

func (s Scope) width() int { return s.Level.width() }

// Path is the scope as the API gives it: empty, "kind/" or "kind/model".
func (s Scope) Path() string {
	if s.Kind == "" {
		return ""
	}
	return s.Kind + "/" + s.Model
}

// String describes the scope to a person. It names neither the default caller, nor the lack of a batch.
func (s Scope) String() string {
	text := "sends of " + strings.TrimSuffix(s.Path(), "/")
	switch {
	case s.Level == OneKey:
		return "all sends with one API key"
	case s.Kind == "":
		text = "all sends"
	case s.Batch != "":
		text += fmt.Sprintf(" in batch %q", s.Batch)
	}
	if s.Caller != "" && s.Caller != request.DefaultCaller {
		text += " by " + s.Caller
	}
	return text
}
