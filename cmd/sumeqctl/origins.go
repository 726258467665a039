package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

type originFlag struct {
	CallbackOrigin []string `placeholder:"ORIGIN" help:"Keep this origin of callbacks for it alone. none gives up all."`
}

func badOrigin(format string, args ...any) error {
	return &request.InvalidError{Field: "--callback-origin", Reason: fmt.Sprintf(format, args...)}
}

// keep applies the flag to the origins that a caller has. It only adds, so that none is opened to others by mistake.
func (f originFlag) keep(kept []string) ([]string, error) {
	for _, text := range f.CallbackOrigin {
		switch origin, err := validate.Origin(text); {
		case text == "none":
			kept = nil
		case err != nil || strings.Count(strings.TrimSuffix(text, "/"), "/") > 2:
			return nil, badOrigin("must be an origin with no path, such as https://shop.example.com, or none")
		case !slices.Contains(kept, origin):
			kept = append(kept, origin)
		}
	}
	return kept, nil
}

// checkAllowed refuses an origin that the workers do not allow, since a slip in it would protect nothing.
func (f originFlag) checkAllowed(ctx context.Context, s *session) error {
	origins, err := f.keep(nil)
	if len(origins) == 0 {
		return err
	}
	rules, err := s.store.Rules(ctx)
	if err != nil {
		return err
	}
	for _, origin := range origins {
		if len(rules.CallbackOrigins) == 0 {
			fmt.Fprintf(s.Err, "No worker allows callbacks yet. Add %s to SUMEQ_CALLBACK_ALLOW.\n", origin)
		} else if !slices.Contains(rules.CallbackOrigins, origin) {
			return badOrigin("%s is not in the workers' SUMEQ_CALLBACK_ALLOW", origin)
		}
	}
	return nil
}

// warnOfOpenOrigins names the origins to which a new token can have its callbacks sent, though they may be another's.
func (s *session) warnOfOpenOrigins(ctx context.Context) {
	rules, rulesErr := s.store.Rules(ctx)
	callers, err := s.store.Callers(ctx) // the rules' own reading may be from before the change
	if rulesErr != nil || err != nil {
		return
	}
	open := slices.Clone(rules.CallbackOrigins)
	for _, c := range callers {
		open = slices.DeleteFunc(open, func(origin string) bool { return slices.Contains(c.CallbackOrigins, origin) })
	}
	if len(open) > 0 {
		fmt.Fprintf(s.Err, "Any caller can have its callbacks sent to %s. To keep an origin for one caller, run: "+
			"sumeqctl caller set NAME --callback-origin ORIGIN\n", strings.Join(open, ", "))
	}
}
