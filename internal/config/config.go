// Package config declares the settings, as flags and environment variables, and
// checks them. Each error names its setting and never shows a secret.
package config

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/redisconn"
	"github.com/sumeq/sumeq/internal/validate"
)

// Store is the settings of every program.
type Store struct {
	RedisURL      string `env:"REDIS_URL" default:"redis://127.0.0.1:6379" placeholder:"URL" help:"Redis: redis://, rediss://, or Sentinels with ?master_name=. Default redis://127.0.0.1:6379."`
	Routes        string `env:"SUMEQ_ROUTES" placeholder:"KIND=PATH,..." help:"More kinds, as music=/v1/music-router/generate."`
	CallbackAllow string `env:"SUMEQ_CALLBACK_ALLOW" placeholder:"ORIGIN,..." help:"Origins that callbacks may go to, as https://api.example.com."`
}

// Open returns a Redis client and the rules for new requests.
func (s Store) Open() (*redis.Client, validate.Rules, error) {
	rules, err := s.Rules()
	if err != nil {
		return nil, rules, err
	}
	url := s.RedisURL
	if url == "" {
		url = redisconn.DefaultURL
	}
	rdb, err := redisconn.Open(url)
	return rdb, rules, bad("REDIS_URL", err)
}

// Rules returns what may be enqueued.
func (s Store) Rules() (rules validate.Rules, err error) {
	routes, err := s.Paths()
	if err != nil {
		return rules, err
	}
	delete(routes, "image")
	delete(routes, "video")
	rules.Kinds = slices.Sorted(maps.Keys(routes))
	for _, item := range items(s.CallbackAllow) {
		origin, err := validate.Origin(item)
		if err != nil || strings.Count(strings.TrimSuffix(item, "/"), "/") != 2 || strings.ContainsAny(item, "?#*") {
			return rules, errors.New("SUMEQ_CALLBACK_ALLOW: each entry must be a scheme and a host with no path or wildcard, as https://api.example.com")
		}
		rules.CallbackOrigins = append(rules.CallbackOrigins, origin)
	}
	return rules, nil
}

var route = regexp.MustCompile(`^([\w.-]{1,40})\s*=\s*((?:/[\w-][\w.-]*)+)$`)

// Paths maps each kind to Sume's path for it.
func (s Store) Paths() (map[string]string, error) {
	paths := map[string]string{"image": "/v1/image-router/generate", "video": "/v1/video-router/generate"}
	for _, item := range items(s.Routes) {
		m := route.FindStringSubmatch(item)
		if m == nil {
			return nil, fmt.Errorf("SUMEQ_ROUTES: %q is not like music=/v1/music-router/generate", item)
		}
		paths[m[1]] = m[2]
	}
	return paths, nil
}

// Ceilings is the optional limits for a fleet that shares its key.
type Ceilings struct {
	MaxWritesPerMinute int `env:"SUMEQ_MAX_WRITES_PER_MINUTE" placeholder:"N" help:"Use at most this many writes a minute. Default: all that Sume allows."`
	MaxJobs            int `env:"SUMEQ_MAX_JOBS" placeholder:"N" help:"Keep at most this many unfinished jobs. Default: what the plan needs."`
}

// Settings returns the ceilings as admission takes them.
func (c Ceilings) Settings() admission.Settings {
	return admission.Settings{MaxWritesPerMinute: c.MaxWritesPerMinute, MaxJobs: c.MaxJobs}
}

func items(list string) []string {
	var out []string
	for item := range strings.SplitSeq(list, ",") {
		if item = strings.TrimSpace(item); item != "" {
			out = append(out, item)
		}
	}
	return out
}

func secret(name string) string { return strings.TrimSpace(os.Getenv(name)) }

func bad(setting string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", setting, err)
}

func require(ok bool, setting, rule string) error {
	if ok {
		return nil
	}
	return fmt.Errorf("%s: %s", setting, rule)
}
