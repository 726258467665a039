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
	// Dear sets apart the requests that cost more than a whole cap, so that cheaper ones do not wait behind them.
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
	OneKind    Level = "kind"
	OneModel   Level = "model"
	OneBatch   Level = "batch" // one batch's use of one model
	OneKey     Level = "key"
	OneAccount Level = "account"
)

// A Scope is the work that a fault touches. The zero Scope is everything.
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
	case OneKind:
		return Scope{Level: level, Kind: l.Kind}
	case OneModel:
		return Scope{Level: level, Kind: l.Kind, Model: l.Model}
	case OneBatch:
		return Scope{Level: level, Kind: l.Kind, Model: l.Model, Caller: l.Caller, Batch: l.Batch}
	default:
		return Scope{}
	}
}

// Scopes lists the scopes that the line lies in, narrowest first.
func (l Line) Scopes() [4]Scope {
	return [4]Scope{l.Scope(OneBatch), l.Scope(OneModel), l.Scope(OneKind), {}}
}

// Covers reports whether the line lies in the scope.
func (s Scope) Covers(l Line) bool { return s == l.Scope(s.Level) }

// contains reports whether all of other lies in s.
func (s Scope) contains(other Scope) bool {
	if s.Level == OneKey || other.Level == OneKey {
		return s == other
	}
	return s.width() >= other.width() && s.Covers(Line{Kind: other.Kind, Model: other.Model, Caller: other.Caller, Batch: other.Batch})
}

func (s Scope) width() int {
	switch s.Level {
	case OneBatch:
		return 0
	case OneModel:
		return 1
	case OneKind:
		return 2
	default:
		return 3
	}
}

// Path is the scope as the API gives it: empty, "kind/" or "kind/model".
func (s Scope) Path() string {
	if s.Kind == "" {
		return ""
	}
	return s.Kind + "/" + s.Model
}

// String describes the scope to a person.
func (s Scope) String() string {
	switch s.Level {
	case Everything:
		return "all sends"
	case OneKey:
		return "all sends with one API key"
	case OneBatch:
		return fmt.Sprintf("sends of %s in batch %q", s.Path(), s.Batch)
	default:
		return "sends of " + strings.TrimSuffix(s.Path(), "/")
	}
}
