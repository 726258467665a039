package validate

import (
	"errors"
	"net/url"
	"slices"
	"strings"
)

// Rules are the settings that decide what may be enqueued. Workers publish
// theirs in Redis, so that producers need no copy.
type Rules struct {
	// Kinds are those beyond image and video.
	Kinds           []string `json:"kinds"`
	CallbackOrigins []string `json:"callback_origins"`
	// Callers has the rights of the registered callers. Any other name has all rights.
	Callers map[string]Rights `json:"callers,omitempty"`
	// Team, if it is set, is the caller of every request.
	Team string `json:"team,omitzero"`
}

// Add allows more kinds and origins.
func (rules *Rules) Add(kinds, origins []string) {
	rules.Kinds = slices.Compact(slices.Sorted(slices.Values(slices.Concat(rules.Kinds, kinds))))
	rules.Kinds = slices.DeleteFunc(rules.Kinds, func(kind string) bool { return kind == "image" || kind == "video" })
	rules.CallbackOrigins = slices.Compact(slices.Sorted(slices.Values(slices.Concat(rules.CallbackOrigins, origins))))
}

func (rules Rules) checkKind(kind string) error {
	if kind == "image" || kind == "video" || slices.Contains(rules.Kinds, kind) {
		return nil
	}
	known := strings.Join(append([]string{"image", "video"}, rules.Kinds...), ", ")
	return invalid("kind", "%.40q is not one of %s; SUMEQ_ROUTES on the workers adds kinds", kind, known)
}

func (rules Rules) checkCallback(caller, rawURL string) error {
	if rawURL == "" {
		return nil
	}
	if len(rawURL) > maxURLBytes {
		return invalid("callback_url", "is longer than %d bytes", maxURLBytes)
	}
	origin, err := Origin(rawURL)
	if err != nil {
		return invalid("callback_url", "%v", err)
	}
	if allowed := slices.Contains(rules.CallbackOrigins, origin); !allowed && rules.Team != "" {
		return invalid("callback_url", "its origin %s is not in SUMEQ_CALLBACK_ALLOW, or is kept for another caller", origin)
	} else if !allowed {
		return invalid("callback_url", "its origin %s is not in SUMEQ_CALLBACK_ALLOW", origin)
	}
	if rules.KeptFrom(caller, origin) {
		return invalid("callback_url", "its origin %s is kept for another caller", origin)
	}
	return nil
}

// Origin returns a URL's scheme, host and port, in the form in which origins are compared.
func Origin(rawURL string) (string, error) {
	u, err := url.Parse(rawURL)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" || u.User != nil {
		return "", errors.New("must be an http or https URL with no user name or password")
	}
	usualPort := ":443"
	if u.Scheme == "http" {
		usualPort = ":80"
	}
	return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), usualPort), nil
}

// MediaOrigin is the only host that Sume is known to keep artifacts and uploads on.
const MediaOrigin = "https://media.sume.com"

// IsAtSume reports whether an address is on Sume's media host, or on baseURL's own.
func IsAtSume(address, baseURL string) bool {
	origin, err := Origin(address)
	base, _ := Origin(baseURL)
	return err == nil && (origin == MediaOrigin || origin == base)
}
