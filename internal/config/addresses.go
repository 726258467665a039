package config

import (
	"errors"
	"net/netip"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sumeq/sumeq/internal/base/loopback"
)

// BaseURL returns Sume's address without /v1.
func (w Worker) BaseURL() (string, error) {
	u, ok := parseAddress(w.SumeAPIBaseURL)
	if !ok {
		return "", errors.New("SUME_API_BASE_URL: must be a URL such as https://api.sume.com")
	}
	key, _ := w.Key() // Check reports a bad one
	return strings.TrimSuffix(strings.TrimRight(u.String(), "/"), "/v1"),
		require(!w.sendsKeyInClear() || key == nil || isSimulators(key()), "SUME_API_BASE_URL",
			"must use https, or the key would travel in the clear; http is for loopback, and for the simulator's key")
}

func parseAddress(text string) (*url.URL, bool) {
	u, err := url.Parse(text)
	return u, err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && u.User == nil && !strings.ContainsAny(text, "?#")
}

func (s Sume) sendsKeyInClear() bool {
	u, ok := parseAddress(s.SumeAPIBaseURL)
	return ok && u.Scheme == "http" && !loopback.Is(u.Host)
}

// isSimulators reports whether a key is sumetest.DefaultKey, or a variant of it. Such a key is no secret.
func isSimulators(key string) bool { return strings.HasPrefix(key, "sume_live_simulated") }

// Public returns the workers' public address with no slash at its end, or the empty string.
func (w Worker) Public() (string, error) {
	u, ok := parseAddress(w.PublicURL)
	ok = ok && (u.Scheme == "https" || w.isSimulated()) && len(w.PublicURL) < 2000
	return strings.TrimRight(w.PublicURL, "/"), require(w.PublicURL == "" || ok,
		"SUMEQ_PUBLIC_URL", "must be a URL such as https://sumeq.example.com; plain http is only for a simulated Sume")
}

// PublicPath returns the path in the workers' public address, with no slash at its end.
func (r Replica) PublicPath() string {
	u, ok := parseAddress(r.PublicURL)
	if !ok {
		return ""
	}
	return strings.TrimRight(u.EscapedPath(), "/")
}

func (s Sume) isSimulated() bool {
	u, _ := parseAddress(s.SumeAPIBaseURL)
	return u != nil && (u.Scheme == "http" || loopback.Is(u.Host))
}

// CheckWebhookHost returns an error if webhooks are on, and Sume is sure to refuse their address. It asks no DNS.
func (w Worker) CheckWebhookHost() error {
	u, ok := parseAddress(w.PublicURL)
	return require(!ok || w.WebhookSecret == "" || w.isSimulated() || !isPrivate(u.Hostname()), "SUMEQ_PUBLIC_URL",
		"is private, and Sume sends webhooks only to a public address; change it, or unset SUME_WEBHOOK_SECRET")
}

func isPrivate(host string) bool {
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.IsPrivate() || !ip.IsGlobalUnicast()
	}
	return slices.Contains([]string{"", ".localhost", ".local", ".internal", ".svc"}, path.Ext(strings.ToLower(host)))
}

// SaveFolder returns the folder that SUMEQ_SAVE_URL names. It is empty for a bucket.
func (r Replica) SaveFolder() string {
	if u, err := url.Parse(r.SaveURL); err == nil && u.Scheme == "file" {
		return filepath.FromSlash(u.Path)
	}
	return ""
}
