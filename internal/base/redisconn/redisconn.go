// Package redisconn opens REDIS_URL and checks that the server will keep what it accepts.
package redisconn

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// DefaultURL is a Redis on this machine.
const DefaultURL = "redis://127.0.0.1:6379"

// Open returns a client for a redis:// or rediss:// URL. With a master_name in
// its query, the URL names Sentinels. It does not connect yet.
func Open(rawURL string) (*redis.Client, error) {
	// A secret that was made from a file often ends in a newline.
	rdb, err := open(strings.TrimSpace(rawURL))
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

// Away returns why Redis does not answer yet. It is nil for any answer, even a refusal of the password or a
// bad certificate, which no wait would mend.
func Away(ctx context.Context, rdb *redis.Client) error {
	err := rdb.Ping(ctx).Err()
	_, refused := errors.AsType[redis.Error](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	if (refused && !redis.IsLoadingError(err)) || untrusted {
		return nil
	}
	return err
}

// Quiet turns off go-redis's own log, in a program that reports Redis's errors itself.
func Quiet() { logging.Disable() }
