// Package redisconn opens REDIS_URL and checks that the server will keep what it accepts.
package redisconn

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// DefaultURL is a Redis on this machine.
const DefaultURL = "redis://127.0.0.1:6379"

// Open returns a client for a redis:// or rediss:// URL. With a master_name in
// its query, the URL names Sentinels. It does not connect yet.
func Open(rawURL string) (*redis.Client, error) {
	rdb, err := open(rawURL)
	if err != nil && (strings.Contains(rawURL, "@") || strings.Contains(rawURL, "password")) { // its text may show the password
		return nil, errors.New("is not a URL such as redis://USER:PASSWORD@HOST:6379/0; percent-encode any special characters in the password")
	}
	return rdb, err
}

func open(rawURL string) (*redis.Client, error) {
	u, err := url.Parse(rawURL)
	if err != nil {
		return nil, err
	}
	const dialTimeout = 2 * time.Second
	if u.Query().Has("master_name") {
		opts, err := redis.ParseFailoverURL(rawURL)
		if err != nil {
			return nil, err
		}
		opts.ContextTimeoutEnabled = true
		return redis.NewFailoverClient(opts), nil
	}
	opts, err := redis.ParseURL(rawURL)
	if err != nil {
		return nil, err
	}
	opts.ContextTimeoutEnabled, opts.DialerRetries = true, 1
	if opts.DialTimeout == 0 {
		opts.DialTimeout = dialTimeout
	}
	opts.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return redis.NewClient(opts), nil
}

// CheckDurable returns each way in which the server could lose accepted work, with its fix.
func CheckDurable(ctx context.Context, rdb *redis.Client, durableWithoutAOF bool) error {
	info := rdb.InfoMap(ctx) // managed services forbid CONFIG, but not INFO
	if err := info.Err(); err != nil {
		return fmt.Errorf("cannot use Redis: %w; start it, or set REDIS_URL", err)
	}
	var problems []error
	var major, minor int
	version := info.Item("Server", "redis_version")
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil || major*100+minor < 602 {
		problems = append(problems, fmt.Errorf("the Redis version is %q: upgrade to 6.2 or later", version))
	}
	if info.Item("Cluster", "cluster_enabled") == "1" {
		problems = append(problems, errors.New("this is a Redis Cluster: use one primary, with Sentinel for failover"))
	}
	if policy := info.Item("Memory", "maxmemory_policy"); policy != "noeviction" {
		problems = append(problems, fmt.Errorf(
			"with maxmemory-policy %q Redis may delete requests: run `redis-cli CONFIG SET maxmemory-policy noeviction` and put that in redis.conf", policy))
	}
	if info.Item("Persistence", "aof_enabled") != "1" && !durableWithoutAOF {
		problems = append(problems, errors.New(
			"with no append-only file a Redis restart loses requests: run `redis-cli CONFIG SET appendonly yes` and put that in redis.conf, "+
				"or set SUMEQ_REDIS_DURABLE_WITHOUT_AOF=true if it is durable by other means"))
	}
	return errors.Join(problems...)
}
