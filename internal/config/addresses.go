package config

import (
	"errors"
	"net/url"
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
	sume, _ := parseAddress(w.SumeAPIBaseURL)
	simulated := sume != nil && (sume.Scheme == "http" || loopback.Is(sume.Host))
	return strings.TrimRight(w.PublicURL, "/"), require(w.PublicURL == "" || (ok && (u.Scheme == "https" || simulated) && len(w.PublicURL) < 2000),
		"SUMEQ_PUBLIC_URL", "must be a URL such as https://sumeq.example.com; plain http is only for a simulated Sume")
}
