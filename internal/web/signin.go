package web

import (
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/base64"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/internal/web/console"
	"github.com/sumeq/sumeq/internal/web/dashboard"
	"github.com/sumeq/sumeq/internal/web/link"
)

// A visitor who signs in gets a cookie with the token in it, encrypted. So every worker knows the cookie with nothing
// stored, it ends when the token does, and a copy of it is no token for the API.

const signInLife = 30 * 24 * time.Hour

// newSeal makes the cookies' cipher from the tokens that all workers share. It takes so many rounds that
// to guess at those tokens with a cookie is slower than to try each guess over HTTP.
func (s *Server) newSeal() cipher.AEAD {
	const rounds, keyBytes = 20_000, 32
	// With such sizes, none of these fails.
	key, _ := pbkdf2.Key(sha256.New, s.AdminToken+"\n"+s.APIToken, []byte("the cookies of sumeq"), rounds, keyBytes)
	block, _ := aes.NewCipher(key)
	seal, _ := cipher.NewGCMWithRandomNonce(block)
	return seal
}

// signedInToken returns the token in a page's cookie. It is empty if the cookie cannot be opened.
func (s *Server) signedInToken(r *http.Request) (token string, hasCookie bool) {
	cookie, err := r.Cookie(console.Cookie)
	if err != nil || !isPage(r) {
		return "", false
	}
	sealed, _ := base64.RawURLEncoding.DecodeString(cookie.Value)
	opened, _ := s.seal().Open(nil, nil, sealed, nil)
	return string(opened), true
}

// setCookie removes the cookie if maxAge is negative.
func setCookie(w http.ResponseWriter, r *http.Request, value string, maxAge time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: console.Cookie, Value: value, Path: "/", MaxAge: int(maxAge.Seconds()), HttpOnly: true, SameSite: http.SameSiteStrictMode,
		Secure: strings.HasPrefix(r.Header.Get("Origin"), "https:") || r.Header.Get("X-Forwarded-Proto") == "https",
	})
}

// showSignIn shows the form. A visitor who is on the way to a page, and turns out to be signed in, goes on to it.
func (s *Server) showSignIn(w http.ResponseWriter, r *http.Request) error {
	next := r.URL.Query().Get("next")
	who, err := s.identify(r)
	if next != "" && opensPages(who) {
		link.SeeOther(w, ownPage(next))
	} else if err == nil {
		console.ShowSignIn(w, r, who, console.SignInForm{Next: ownPage(next)}, http.StatusOK)
	}
	return err
}

func (s *Server) signIn(w http.ResponseWriter, r *http.Request) error {
	body, err := openBody(w, r, 2*maxHeaderBytes) // the address to go on to may be as long as any
	if err != nil {
		return err
	}
	r.Body = io.NopCloser(body)
	token, next := strings.TrimSpace(r.PostFormValue("token")), ownPage(r.PostFormValue("next"))
	who, err := s.holderOf(r, token)
	switch {
	case err != nil:
		return err
	case who.Role == "" || who.Name == loopbackName:
		w.Header().Set("WWW-Authenticate", "Bearer")
		form := console.SignInForm{Next: next, Problem: "That token is unknown, or has ended."}
		console.ShowSignIn(w, r, ops.Principal{}, form, http.StatusUnauthorized)
	default:
		setCookie(w, r, base64.RawURLEncoding.EncodeToString(s.seal().Seal(nil, nil, []byte(token), nil)), signInLife)
		link.SeeOther(w, next)
	}
	return nil
}

func signOut(w http.ResponseWriter, r *http.Request) error {
	setCookie(w, r, "", -time.Second)
	link.SeeOther(w, link.SignIn)
	return nil
}

// opensPages is false for a visitor with no valid token, unless the worker asks for none at all.
func opensPages(who ops.Principal) bool {
	return who.Role != "" && (who.Name != loopbackName || who.Role == validate.Operator)
}

// askToSignIn answers in place of a page that the visitor may not see.
func askToSignIn(w http.ResponseWriter, r *http.Request, who ops.Principal) {
	form := console.SignInForm{Next: link.Console}
	if r.Method == http.MethodGet {
		form.Next = ownPage(r.URL.RequestURI())
		form.FromElsewhere = r.Header.Get("Sec-Fetch-Site") == "cross-site"
		form.Typed = cmp.Or(r.Header.Get("Sec-Fetch-Site"), "none") == "none"
	}
	if _, err := r.Cookie(console.Cookie); opensPages(who) {
		form.Problem = "This page needs an operator's token."
	} else if err == nil {
		form.Problem = "The token that you signed in with has ended."
	}
	console.ShowSignIn(w, r, who, form, http.StatusUnauthorized)
}

// ownPage returns an address if it is of the console or the dashboard, and otherwise the console's first page.
func ownPage(address string) string {
	_, err := url.Parse(address)
	own := strings.HasPrefix(address, link.Console) || strings.HasPrefix(address, dashboard.Path)
	if err != nil || !own {
		return link.Console
	}
	return address
}
