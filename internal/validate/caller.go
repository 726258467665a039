package validate

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/sumeq/sumeq/request"
)

// Rights limit what a caller may enqueue. The zero value allows everything.
type Rights struct {
	// MaxPriority is the most urgent priority that the caller may use.
	MaxPriority request.Priority `json:"max_priority,omitzero"`
	// ReadOnly lets its token read everything, and change nothing.
	ReadOnly bool `json:"read_only,omitzero"`
	// CallbackOrigins are kept for the caller alone.
	CallbackOrigins []string `json:"callback_origins,omitempty"`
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

func (rules Rules) checkCaller(r request.Request) error {
	name := cmp.Or(r.Caller, request.DefaultCaller)
	rights, urgency := rules.Callers[name], request.Priorities()
	switch {
	case rights.ReadOnly:
		return invalid("caller", "%q is read-only", name)
	case slices.Index(urgency, r.Priority) < slices.Index(urgency, rights.MaxPriority):
		return invalid("priority", "%s is above %s, the highest that the caller %q may use", r.Priority, rights.MaxPriority, name)
	case r.Caller == "":
		return nil
	}
	return CheckCallerName(name)
}
