package web

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"strings"

	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

// A right is what a route needs. A token has a set of them.
type right uint8

const (
	readRequests right = 1 << iota
	changeRequests
	readFleet
	operate

	// public routes need none.
	public         right = 0
	apiTokenRights       = readRequests | changeRequests | readFleet
	allRights            = apiTokenRights | operate
)

// A visitor is who makes a call.
type visitor struct {
	rights right
	// caller confines the visitor to that caller's requests. It is empty for one who may see all.
	caller string
}

type visitorKey struct{}

// callerOf returns the caller that a call is confined to, or the empty string.
func callerOf(r *http.Request) string { return r.Context().Value(visitorKey{}).(visitor).caller }

// guard keeps out those who lack the right, and other sites' pages, which a
// browser would let use a loopback address or its remembered Basic password.
func (s *Server) guard(need right, next http.Handler) http.Handler {
	if need == public {
		return next
	}
	crossOrigin := http.NewCrossOriginProtection()
	return handler(func(w http.ResponseWriter, r *http.Request) error {
		if crossOrigin.Check(r) != nil {
			return newProblem(http.StatusForbidden, "calls from another site are refused")
		}
		v, err := s.authorize(w, r, need)
		if err == nil {
			protectConn(r)
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), visitorKey{}, v)))
		}
		return err
	})
}

// authorize returns the visitor, or the problem to answer with if it lacks the right.
func (s *Server) authorize(w http.ResponseWriter, r *http.Request, need right) (visitor, error) {
	v, err := s.visitorOf(r, need)
	switch {
	case err != nil || v.rights&need != 0:
		return v, err
	case need == operate:
		w.Header().Set("WWW-Authenticate", `Basic realm="sumeq"`)
		return v, newProblem(http.StatusUnauthorized, "give SUMEQ_ADMIN_TOKEN as the password, or as a Bearer token")
	case v.rights == 0:
		w.Header().Set("WWW-Authenticate", "Bearer")
		return v, newProblem(http.StatusUnauthorized, "send SUMEQ_API_TOKEN, or a caller's token that has not ended, as Authorization: Bearer TOKEN")
	case v.caller == "":
		return v, newProblem(http.StatusForbidden, "this token is read-only")
	}
	return v, newProblem(http.StatusForbidden, "a caller's token reads only its own requests and batches; use a read-only token for the whole fleet")
}

func (s *Server) visitorOf(r *http.Request, need right) (visitor, error) {
	// With only the admin token set, the API stays open to loopback as if there were none.
	open := s.APIToken == "" && (need != operate || s.AdminToken == "")
	switch token := tokenOf(r); {
	case open && !config.IsLoopback(r.Host): // a foreign name that resolves to loopback is DNS rebinding
		return visitor{}, newProblem(http.StatusForbidden, "without tokens, the Host must be localhost or a loopback address")
	case same(token, s.AdminToken):
		return visitor{rights: allRights}, nil
	case same(token, s.APIToken):
		return visitor{rights: apiTokenRights}, nil
	case strings.HasPrefix(token, store.TokenPrefix):
		return s.callersVisitor(r.Context(), token)
	case open:
		return visitor{rights: allRights}, nil
	}
	return visitor{}, nil
}

func (s *Server) callersVisitor(ctx context.Context, token string) (visitor, error) {
	switch c, err := s.Fleet.Store.CallerOf(ctx, token); {
	case errors.Is(err, request.ErrNotFound):
		return visitor{}, nil
	case err != nil: // Redis's address is not for strangers
		return visitor{}, newProblem(http.StatusServiceUnavailable, "the token cannot be checked while Redis is away")
	case c.ReadOnly:
		return visitor{rights: readRequests | readFleet}, nil
	default:
		return visitor{rights: readRequests | changeRequests, caller: c.Name}, nil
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
