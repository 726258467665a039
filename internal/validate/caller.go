package validate

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/sumeq/sumeq/request"
)

// A Role is what a token is for. Package ops has the rights of each.
type Role string

// The roles.
const (
	Team     Role = "team"
	Operator Role = "operator"
	Finance  Role = "finance"
	Metrics  Role = "metrics"
	// Reader is that of a caller that is read-only, and Service that of SUMEQ_API_TOKEN.
	Reader  Role = "reader"
	Service Role = "service"
)

// Rights limit what a caller may do. The zero value is a team's that may enqueue anything.
type Rights struct {
	// MaxPriority is the most urgent priority that the caller may use.
	MaxPriority request.Priority `json:"max_priority,omitzero"`
	// Role and ReadOnly are never both set. Read them with Of.
	Role     Role `json:"role,omitzero"`
	ReadOnly bool `json:"read_only,omitzero"`
	// CallbackOrigins are kept for the caller alone.
	CallbackOrigins []string `json:"callback_origins,omitempty"`
}

// EffectiveRole is the role that applies, also where none is stored.
func (r Rights) EffectiveRole() Role {
	if r.ReadOnly {
		return Reader
	}
	return cmp.Or(r.Role, Team)
}

// callerName allows one spelling only, so that "Shop" cannot slip past the cap of "shop".
var callerName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,62}$`)

// CheckCallerName refuses a name that no caller can have.
func CheckCallerName(name string) error {
	if !callerName.MatchString(name) {
		return invalid("caller", "%.70q is not a name such as storefront: use up to 63 lower-case letters, digits, dots, dashes and underscores, and start with a letter or digit", name)
	}
	return nil
}

// KeptFrom reports whether an origin is kept for another caller than this one.
func (rules Rules) KeptFrom(caller, origin string) bool {
	for name, rights := range rules.Callers {
		if slices.Contains(rights.CallbackOrigins, origin) {
			return name != cmp.Or(caller, request.DefaultCaller)
		}
	}
	return false
}

// ForTeam returns the rules as they are for one caller's token, with nothing in them about another.
func (rules Rules) ForTeam(name string) Rules {
	origins := slices.DeleteFunc(slices.Clone(rules.CallbackOrigins), func(origin string) bool { return rules.KeptFrom(name, origin) })
	return Rules{Kinds: rules.Kinds, CallbackOrigins: origins, Callers: map[string]Rights{name: rules.Callers[name]}, Team: name}
}

// usualPriority is that of a caller's request that names none.
func (rules Rules) usualPriority(caller string) request.Priority {
	if rules.Callers[cmp.Or(caller, request.DefaultCaller)].MaxPriority == request.Low {
		return request.Low
	}
	return request.Default
}

func (rules Rules) checkCaller(r request.Request) error {
	name := cmp.Or(r.Caller, request.DefaultCaller)
	rights, urgency := rules.Callers[name], request.Priorities()
	switch {
	case name != cmp.Or(rules.Team, name):
		return invalid("caller", "must be left out, or be the token's own: %q", rules.Team)
	case rights.EffectiveRole() != Team && rights.EffectiveRole() != Operator:
		return invalid("caller", "%q is read-only", name)
	case slices.Index(urgency, r.Priority) < slices.Index(urgency, rights.MaxPriority):
		return invalid("priority", "%s is above %s, the highest that the caller %q may use", r.Priority, rights.MaxPriority, name)
	case r.Caller == "":
		return nil
	}
	return CheckCallerName(name)
}
