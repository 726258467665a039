package ops

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/ops/status"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// ByName names one caller.
type ByName struct {
	Name string `path:"name"`
}

// CallerSettings changes only what it sets.
type CallerSettings struct {
	PerDay      *Amount          `json:"per_day,omitzero"`
	PerMonth    *Amount          `json:"per_month,omitzero"`
	MaxPriority request.Priority `json:"max_priority,omitzero"`
	Role        validate.Role    `json:"role,omitzero" enum:"team,operator,finance,metrics"`
	ReadOnly    *bool            `json:"read_only,omitzero" doc:"In place of a role: the token reads every request, and changes nothing"`
	// CallbackOrigins only adds, so that none is opened to others by mistake.
	CallbackOrigins []string `json:"callback_origins,omitempty" doc:"Keep these for the caller alone too. The word none gives up all"`
}

// CallerInput is the input of AddCaller and SetCaller.
type CallerInput struct {
	ByName
	Body CallerSettings
}

// A ChangedCaller is what a person should know after a change to a caller.
type ChangedCaller struct {
	Name  string   `json:"name"`
	Token string   `json:"token,omitzero" doc:"It is shown only now. Only its hash is stored"`
	Notes []string `json:"notes,omitempty"`
}

func (set CallerSettings) caps() map[admission.Period]*Amount {
	return map[admission.Period]*Amount{admission.PerDay: set.PerDay, admission.PerMonth: set.PerMonth}
}

func (set CallerSettings) apply(c *ledger.Caller) (err error) {
	switch roles := []validate.Role{validate.Team, validate.Operator, validate.Finance, validate.Metrics}; {
	case set.Role != "" && !slices.Contains(roles, set.Role):
		return invalid("role", "%.40q is not one of %v", set.Role, roles)
	case set.Role != "" && set.ReadOnly != nil:
		return invalid("role", "cannot be given together with read-only")
	case c.Name == request.DefaultCaller && (set.Role != "" || set.ReadOnly != nil):
		return errDefaultCaller
	case set.Role != "":
		c.Role, c.ReadOnly = set.Role, false
	case set.ReadOnly != nil && *set.ReadOnly:
		c.Role, c.ReadOnly = "", true
	case set.ReadOnly != nil:
		c.ReadOnly = false
	}
	for period, amount := range set.caps() {
		if amount != nil {
			err, c.Caps[period] = cmp.Or(err, amount.check()), amount.USDCents
		}
	}
	c.MaxPriority = cmp.Or(set.MaxPriority, c.MaxPriority)
	origins, originsErr := set.keepOrigins(c.CallbackOrigins)
	c.CallbackOrigins = origins
	return cmp.Or(err, originsErr, validate.CheckPriority("max_priority", cmp.Or(c.MaxPriority, request.High)))
}

// keepOrigins applies the settings to the origins that a caller has.
func (set CallerSettings) keepOrigins(kept []string) ([]string, error) {
	for _, text := range set.CallbackOrigins {
		switch origin, err := validate.Origin(text); {
		case text == "none":
			kept = nil
		case err != nil || strings.Count(strings.TrimSuffix(text, "/"), "/") > 2:
			return nil, invalid("callback-origin", "must be an origin with no path, such as https://shop.example.com, or none")
		case !slices.Contains(kept, origin):
			kept = append(kept, origin)
		}
	}
	return kept, nil
}

// checkOrigins refuses an origin that the workers do not allow, since a slip in it would protect nothing.
func (s Session) checkOrigins(ctx context.Context, set CallerSettings) (notes []string, _ error) {
	origins, err := set.keepOrigins(nil)
	if len(origins) == 0 {
		return nil, err
	}
	rules, err := s.rules(ctx)
	for _, origin := range origins {
		if len(rules.CallbackOrigins) == 0 {
			notes = append(notes, fmt.Sprintf("No worker allows callbacks yet. Add %s to SUMEQ_CALLBACK_ALLOW.", origin))
		} else if !slices.Contains(rules.CallbackOrigins, origin) {
			err = cmp.Or(err, invalid("callback-origin", "%s is not in the workers' SUMEQ_CALLBACK_ALLOW", origin))
		}
	}
	return notes, err
}

// openOriginsNote names the origins to which a new token can have its callbacks sent, though they may be another's.
func (s Session) openOriginsNote(ctx context.Context) []string {
	rules, rulesErr := s.rules(ctx)
	callers, err := s.Ledger.Callers(ctx) // the rules' own reading may be from before the change
	open := slices.Clone(rules.CallbackOrigins)
	for _, c := range callers {
		open = slices.DeleteFunc(open, func(origin string) bool { return slices.Contains(c.CallbackOrigins, origin) })
	}
	if len(open) == 0 || rulesErr != nil || err != nil {
		return nil
	}
	return []string{fmt.Sprintf("Any caller can have its callbacks sent to %s. To keep an origin for one caller, run: "+
		"sumeqctl caller set NAME --callback-origin ORIGIN", strings.Join(open, ", "))}
}

var errDefaultCaller = invalid("caller",
	`"default" stands for requests that name no caller, so it takes only caps and a highest priority, with: sumeqctl caller set default`)

func noSuchCaller(name string) error {
	return fmt.Errorf("caller %q: %w; sumeqctl caller list shows them", name, request.ErrNotFound)
}

// issueToken gives a caller a new token, unless change refuses.
func (s Session) issueToken(ctx context.Context, name string, overlap time.Duration, change func(*ledger.Caller, ledger.CallerState) error) (string, error) {
	if name == request.DefaultCaller {
		return "", errDefaultCaller
	}
	token, now := ledger.NewToken(), s.DB.Now()
	err := s.Ledger.UpdateCaller(ctx, s.Who.Actor(), name, func(c *ledger.Caller, state ledger.CallerState) error {
		defer c.AddToken(token, now, overlap)
		return change(c, state)
	})
	return token, err
}

func (s Session) addCaller(ctx context.Context, in CallerInput) (ChangedCaller, error) {
	notes, err := s.checkOrigins(ctx, in.Body)
	if err != nil {
		return ChangedCaller{}, err
	}
	var kept []string
	token, err := s.issueToken(ctx, in.Name, 0, func(c *ledger.Caller, _ ledger.CallerState) error {
		if len(c.Tokens) > 0 {
			return invalid("caller", "%q exists already; change it with caller set, or get a new token with caller rotate", in.Name)
		}
		kept = nil
		for _, period := range slices.Sorted(maps.Keys(c.Caps)) {
			if in.Body.caps()[period] == nil {
				kept = append(kept, fmt.Sprintf("%s keeps its earlier cap of %s a %s.", in.Name, usd.Format(*c.Caps[period]), period))
			}
		}
		return in.Body.apply(c)
	})
	if err != nil {
		return ChangedCaller{}, err
	}
	return ChangedCaller{in.Name, token, slices.Concat(notes, kept, s.openOriginsNote(ctx))}, nil
}

func (s Session) setCaller(ctx context.Context, in CallerInput) (ChangedCaller, error) {
	notes, err := s.checkOrigins(ctx, in.Body)
	if err != nil {
		return ChangedCaller{}, err
	}
	return ChangedCaller{Name: in.Name, Notes: notes}, s.Ledger.UpdateCaller(ctx, s.Who.Actor(), in.Name, func(c *ledger.Caller, state ledger.CallerState) error {
		if state == ledger.UnknownCaller {
			return noSuchCaller(in.Name)
		}
		return in.Body.apply(c)
	})
}

// RotateInput is the input of RotateToken.
type RotateInput struct {
	ByName
	Overlap time.Duration `query:"overlap" doc:"How long its earlier tokens go on working, as 12h. Without it they end at once"`
}

func (s Session) rotateToken(ctx context.Context, in RotateInput) (ChangedCaller, error) {
	if in.Overlap < 0 {
		return ChangedCaller{}, invalid("overlap", "must not be negative")
	}
	token, err := s.issueToken(ctx, in.Name, in.Overlap, func(_ *ledger.Caller, state ledger.CallerState) error {
		if state != ledger.RegisteredCaller {
			return noSuchCaller(in.Name)
		}
		return nil
	})
	if err != nil {
		return ChangedCaller{}, err
	}
	return ChangedCaller{Name: in.Name, Token: token}, nil
}

func (s Session) removeCaller(ctx context.Context, in ByName) (Nothing, error) {
	return Nothing{}, s.Ledger.UpdateCaller(ctx, s.Who.Actor(), in.Name, func(_ *ledger.Caller, state ledger.CallerState) error {
		if state != ledger.RegisteredCaller {
			return noSuchCaller(in.Name)
		}
		return ledger.ErrRemove
	})
}

// Callers is the callers with their money, and for those who may see it the fleet's.
type Callers struct {
	Callers []status.Caller `json:"callers"`
	Today   *status.Day     `json:"today,omitzero"`
	Month   *status.Month   `json:"month,omitzero"`
}

func (s Session) listCallers(ctx context.Context, _ Nothing) (Callers, error) {
	overview, err := s.Fleet.Overview(ctx)
	if err != nil {
		return Callers{}, err
	}
	spending, err := status.ReadSpending(ctx, s.Ledger, overview.FleetLimits(s.Settings), s.DB.Now())
	if team, confined := s.Who.team(); confined {
		return Callers{Callers: slices.DeleteFunc(spending.Callers, func(c status.Caller) bool { return c.Name != team })}, err
	}
	return Callers{spending.Callers, &spending.Today, &spending.Month}, err
}
