package ledger

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/request"
)

// TokenPrefix starts every caller's token.
const TokenPrefix = "sumeq_caller_"

// A Token is stored as its SHA-256. It is random, so it needs no salt.
type Token struct {
	Hash string `json:"hash"`
	// EndsAt is zero until a newer token has replaced it.
	EndsAt time.Time `json:"ends_at,omitzero"`
}

// Valid reports whether the token works at that time.
func (t Token) Valid(now time.Time) bool { return t.EndsAt.IsZero() || now.Before(t.EndsAt) }

func hashToken(token string) string { return hex.EncodeToString(db.Digest(token)) }

// NewToken makes a token.
func NewToken() string { return TokenPrefix + rand.Text() }

// AddToken gives the caller a token. Its earlier ones work for overlap more, at most.
func (c *Caller) AddToken(token string, now time.Time, overlap time.Duration) {
	for i, old := range c.Tokens {
		if end := now.Add(overlap); old.Valid(end) {
			c.Tokens[i].EndsAt = end
		}
	}
	c.Tokens = append(slices.DeleteFunc(c.Tokens, func(t Token) bool { return !t.Valid(now) }), Token{Hash: hashToken(token)})
}

// CallerOf returns the caller whose token this is, or request.ErrNotFound. While Redis is away it
// goes by what it last read, so that a read-only token can still scrape the metric that says so.
func (l *Ledger) CallerOf(ctx context.Context, token string) (Caller, error) {
	hash := hashToken(token)
	known, err := l.recentCallers(ctx)
	if _, found := known.byToken[hash]; !found && err == nil { // it may have been made a moment ago
		err = l.refreshCallers(ctx)
		known = *l.callers.last.Load()
	}
	c := known.byToken[hash]
	if slices.ContainsFunc(c.Tokens, func(t Token) bool { return t.Hash == hash && t.Valid(l.db.Now()) }) {
		return c, nil
	}
	return Caller{}, cmp.Or(err, request.ErrNotFound)
}

// describeTokens names each token that works by the first characters of its hash, which tell nothing of the token.
func (c *Caller) describeTokens(now time.Time) string {
	var names []string
	for _, t := range c.Tokens {
		if name := fmt.Sprintf("#%.6s", t.Hash); t.EndsAt.IsZero() {
			names = append(names, name)
		} else if t.Valid(now) {
			names = append(names, name+" until "+t.EndsAt.Format(time.RFC3339))
		}
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}
