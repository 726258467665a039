package web

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/sumeq/sumeq/internal/base/loopback"
	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/internal/web/link"
	"github.com/sumeq/sumeq/request"
)

type visitorKey struct{}

// visitorOf returns who makes a call. It is the zero Principal until the call has passed a guard.
func visitorOf(r *http.Request) ops.Principal {
	who, _ := r.Context().Value(visitorKey{}).(ops.Principal)
	return who
}

// sameOrigin keeps out other sites' pages, which a browser would let use a loopback address or
// its remembered Basic password.
func sameOrigin(next handler) handler {
	crossOrigin := http.NewCrossOriginProtection()
	return func(w http.ResponseWriter, r *http.Request) error {
		if crossOrigin.Check(r) != nil {
			return ops.NewProblem(http.StatusForbidden, "calls from another site are refused")
		}
		return next(w, r)
	}
}

// guard keeps out those who lack the right, before their body is read.
func (s *Server) guard(need ops.Right, next http.Handler) http.Handler {
	return sameOrigin(func(w http.ResponseWriter, r *http.Request) error {
		switch who, err := s.authorize(w, r, need); {
		case err == nil:
			protectConn(r)
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), visitorKey{}, who)))
		case wantsHTML(r) && ops.ProblemOf(err).Status == http.StatusUnauthorized:
			hangUp(w)
			askToSignIn(w, r, who)
		default:
			return err
		}
		return nil
	})
}

// authorize returns who calls, or the problem to answer with if that one lacks the right.
func (s *Server) authorize(w http.ResponseWriter, r *http.Request, need ops.Right) (ops.Principal, error) {
	who, err := s.identify(r)
	if err != nil {
		return who, err
	}
	who.Via = "api"
	switch denied := who.Check(need); {
	case isPage(r) && (denied != nil || !opensPages(who)):
		challenge := `Basic realm="sumeq"`
		if isBrowser := isNavigation(r) || r.Referer() != ""; isBrowser { // for Basic, it would hide the sign-in page behind its own
			challenge = "Bearer"
		}
		w.Header().Set("WWW-Authenticate", challenge)
		return who, unauthorized("sign in at " + link.SignIn + " with an operator's token, or send one as a Bearer token")
	case denied != nil && (who.Role == "" || (who.Name == loopbackName && need == ops.Operate)):
		w.Header().Set("WWW-Authenticate", "Bearer")
		return who, unauthorized("the token is missing, unknown or has ended; send a valid one as Authorization: Bearer TOKEN")
	default:
		return who, denied
	}
}

func unauthorized(detail string) error {
	p := ops.ProblemOf(fmt.Errorf("%w: %s", request.ErrDenied, detail))
	p.Status, p.Title = http.StatusUnauthorized, http.StatusText(http.StatusUnauthorized)
	return p
}

// loopbackName is who calls a worker that asks for no token. No caller can have such a name.
const loopbackName = "(no token)"

// identify goes by the token in the call's header, or else in its cookie.
// It returns the zero Principal for one that is not valid.
func (s *Server) identify(r *http.Request) (ops.Principal, error) {
	token, hasCookie := tokenOf(r), false
	if token == "" {
		token, hasCookie = s.signedInToken(r)
	}
	if hasCookie && token == "" {
		return ops.Principal{}, nil
	}
	return s.holderOf(r, token)
}

func (s *Server) holderOf(r *http.Request, token string) (ops.Principal, error) {
	switch {
	case same(token, s.AdminToken):
		return ops.Principal{Name: "SUMEQ_ADMIN_TOKEN", Role: validate.Operator}, nil
	case same(token, s.APIToken):
		return ops.Principal{Name: "SUMEQ_API_TOKEN", Role: validate.Service}, nil
	case s.APIToken == "" && !loopback.Is(r.Host): // a foreign name that resolves to loopback is DNS rebinding
		return ops.Principal{}, ops.NewProblem(http.StatusForbidden, "without tokens, the Host must be localhost or a loopback address")
	case strings.HasPrefix(token, ledger.TokenPrefix):
		return s.identifyCaller(r.Context(), token)
	case s.APIToken != "":
		return ops.Principal{}, nil
	case s.AdminToken != "": // with only that one set, the API stays open to loopback
		return ops.Principal{Name: loopbackName, Role: validate.Service}, nil
	}
	return ops.Principal{Name: loopbackName, Role: validate.Operator}, nil
}

func (s *Server) identifyCaller(ctx context.Context, token string) (ops.Principal, error) {
	switch c, err := s.Service.Ledger.CallerOf(ctx, token); {
	case errors.Is(err, request.ErrNotFound):
		return ops.Principal{}, nil
	case err != nil: // Redis's address is not for strangers
		return ops.Principal{}, ops.Busy("the token cannot be checked while Redis is away")
	default:
		return ops.Principal{Name: c.Name, Role: c.EffectiveRole()}, nil
	}
}

func tokenOf(r *http.Request) string {
	_, token, basic := r.BasicAuth()
	if scheme, rest, _ := strings.Cut(r.Header.Get("Authorization"), " "); !basic && strings.EqualFold(scheme, "Bearer") {
		return rest
	}
	return token
}

// same compares a token with one that is set, in constant time.
func same(token, set string) bool {
	x, y := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(set))
	return subtle.ConstantTimeCompare(x[:], y[:]) == 1 && set != ""
}
