package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"

	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// A Right is what an operation needs.
type Right string

// The rights.
const (
	AnyToken       Right = ""
	ReadRequests   Right = "read_requests"
	ChangeRequests Right = "change_requests"
	ReadMoney      Right = "read_money"
	ReadFleet      Right = "read_fleet"
	ReadAudit      Right = "read_audit"
	Operate        Right = "operate"
)

// rightsOf is who may do what. A team's rights reach only its own caller.
var rightsOf = map[validate.Role][]Right{
	validate.Operator: {ReadRequests, ChangeRequests, ReadMoney, ReadFleet, ReadAudit, Operate},
	validate.Service:  {ReadRequests, ChangeRequests, ReadMoney, ReadFleet},
	validate.Team:     {ReadRequests, ChangeRequests, ReadMoney},
	validate.Reader:   {ReadRequests, ReadMoney, ReadFleet},
	validate.Finance:  {ReadMoney, ReadAudit},
	validate.Metrics:  {ReadFleet},
}

// deeds completes "may not …".
var deeds = map[Right]string{
	ReadRequests:   "read requests or their labels",
	ChangeRequests: "enqueue or change requests",
	ReadMoney:      "read spend, caps or batches",
	ReadFleet:      "read the state of the whole fleet",
	ReadAudit:      "read the audit log",
	Operate:        "manage callers or the fleet",
}

// Roles lists the roles that have a right.
func (r Right) Roles() (roles []string) {
	for role := range rightsOf {
		if (Principal{Role: role}).Check(r) == nil {
			roles = append(roles, string(role))
		}
	}
	slices.Sort(roles)
	return roles
}

// A Principal is who asks. The zero value may do nothing.
type Principal struct {
	// Name is a caller's, or says which other token was used.
	Name string
	Role validate.Role
	// Via is the way in: api, console, dashboard or redis.
	Via string
}

// Direct is whoever has Redis's URL. That is an operator, and is named as this machine knows its user.
func Direct() Principal {
	who, _ := user.Current()
	host, _ := os.Hostname()
	return Principal{Name: cmp.Or(who, &user.User{Username: "unknown"}).Username + "@" + host, Role: validate.Operator, Via: "redis"}
}

// Check returns an error unless the principal has a right.
func (p Principal) Check(need Right) error {
	if rights, known := rightsOf[p.Role]; known && (need == AnyToken || slices.Contains(rights, need)) {
		return nil
	}
	return p.denied(cmp.Or(deeds[need], "do this"))
}

func (p Principal) denied(deed string) error {
	return fmt.Errorf("%w: the token of %q has the role %s, which may not %s", request.ErrDenied, p.Name, p.Role, deed)
}

// team is the caller that the principal is confined to. confined is false for one who may reach all.
func (p Principal) team() (name string, confined bool) {
	if p.Role != validate.Team {
		return "", false
	}
	return p.Name, true
}

// narrow fills in a team's own name for a caller that is left out, and reports whether the
// principal may name the caller.
func (p Principal) narrow(caller *string) (allowed bool) {
	team, confined := p.team()
	if confined && *caller == "" {
		*caller = team
	}
	return !confined || *caller == team
}

// confine is narrow for the operations that refuse another's name, where a list is only empty.
func (p Principal) confine(caller *string) error {
	if !p.narrow(caller) {
		return p.denied("name another caller")
	}
	return nil
}

// mayChange says why the principal may not set or remove a cap or a pause, or returns nil.
func (p Principal) mayChange(r ledger.Row) error {
	switch team, confined := p.team(); {
	case confined && (!r.ByTeam || !r.IsPart() || r.Caller != team):
		return p.denied("change any cap or pause but the team's own, on its own part of a batch")
	case r.ByTeam && !r.IsPart():
		return &request.InvalidError{Field: "caller", Reason: "is required, since a team's own cap is on its part"}
	}
	return nil
}

// isOthers reports whether a record or a receipt belongs to another caller than the principal's team.
func (p Principal) isOthers(r store.Result) bool {
	team, confined := p.team()
	receipt, expired := errors.AsType[store.Receipt](r.Err)
	return confined && ((r.Err == nil && r.Entry.Caller != team) || (expired && !receipt.BelongsTo(team)))
}

// Actor is the principal as the audit log knows it.
func (p Principal) Actor() ledger.Actor {
	return ledger.Actor{Name: p.Name, Via: p.Via, Operator: p.Role == validate.Operator}
}

// load reads records. To a team, another's is like one that never was.
func (s Session) load(ctx context.Context, ids ...string) []store.Result {
	results := s.Store.LoadMany(ctx, ids)
	for i, r := range results {
		if s.Who.isOthers(r) {
			results[i] = store.Result{Err: fmt.Errorf("request %q: %w", ids[i], request.ErrNotFound)}
		}
		s.Store.Explain(ctx, results[i].Entry)
	}
	return results
}

// rules returns what the principal may enqueue. With an error they are the last that were known.
func (s Session) rules(ctx context.Context) (validate.Rules, error) {
	rules, err := s.Fleet.Rules(ctx)
	if team, confined := s.Who.team(); confined {
		rules = rules.ForTeam(team)
	}
	return rules, err
}
