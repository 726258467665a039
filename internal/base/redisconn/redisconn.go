// Package redisconn opens REDIS_URL and checks that the server will keep what it accepts.
package redisconn

import (
	"cmp"
	"errors"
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
	// asynq needs a round trip for each task, so a distant Redis is only fast over many connections.
	const dialTimeout, poolSize = 2 * time.Second, 64
	if u.Query().Has("master_name") {
		opts, err := redis.ParseFailoverURL(rawURL)
		if err != nil {
			return nil, err
		}
		opts.ContextTimeoutEnabled, opts.PoolSize = true, cmp.Or(opts.PoolSize, poolSize)
		return redis.NewFailoverClient(opts), nil
	}
	opts, err := redis.ParseURL(rawURL)
	if err != nil {
		return nil, err
	}
	opts.ContextTimeoutEnabled, opts.DialerRetries, opts.PoolSize = true, 1, cmp.Or(opts.PoolSize, poolSize)
	if opts.DialTimeout == 0 {
		opts.DialTimeout = dialTimeout
	}
	opts.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return redis.NewClient(opts), nil
}
