package redisconn

import (
	"context"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"
)

// Assurances are what an operator knows about a Redis that it does not report.
type Assurances struct {
	// DurableWithoutAOF accepts a server that has no append-only file.
	DurableWithoutAOF bool
	// NoEviction accepts a server that reports no eviction policy. It never overrides one that is reported.
	NoEviction bool
}

// CheckDurable returns each way in which the server could lose accepted work, with its fix.
func CheckDurable(ctx context.Context, rdb *redis.Client, assured Assurances) error {
	info := rdb.InfoMap(ctx) // managed services forbid CONFIG, but not INFO
	if err := info.Err(); redis.IsPermissionError(err) {
		return fmt.Errorf("cannot run INFO: %w; give the Redis user the rights in docs/redis.md", err)
	} else if err != nil {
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
	switch policy := info.Item("Memory", "maxmemory_policy"); {
	case policy == "" && !assured.NoEviction:
		problems = append(problems, errors.New("this Redis does not report its maxmemory-policy, so it may delete requests: "+
			"turn eviction off in the provider's settings, and then set SUMEQ_REDIS_NOEVICTION=true"))
	case policy != "" && policy != "noeviction":
		problems = append(problems, fmt.Errorf("with maxmemory-policy %q Redis may delete requests: %s", policy, noEviction.remedy(ctx, rdb)))
	}
	if info.Item("Persistence", "aof_enabled") != "1" && !assured.DurableWithoutAOF {
		problems = append(problems, fmt.Errorf("with no append-only file a Redis restart loses requests: %s, "+
			"or set SUMEQ_REDIS_DURABLE_WITHOUT_AOF=true if it is durable by other means", appendOnly.remedy(ctx, rdb)))
	}
	return errors.Join(problems...)
}

// A setting is a line of redis.conf that sumeq needs.
type setting struct {
	name, value string
	// managed says where managed services keep it.
	managed string
}

var (
	noEviction = setting{"maxmemory-policy", "noeviction", "ElastiCache: a custom parameter group; " +
		"Memorystore: `gcloud redis instances update NAME --update-redis-config maxmemory-policy=noeviction`"}
	appendOnly = setting{"appendonly", "yes", "AOF persistence, which not all offer; see docs/redis.md"}
)

// remedy says how to make the setting on this server.
func (s setting) remedy(ctx context.Context, rdb *redis.Client) string {
	if rdb.ConfigGet(ctx, s.name).Err() == nil {
		return fmt.Sprintf("run `redis-cli CONFIG SET %s %s` and put that in redis.conf", s.name, s.value)
	}
	return fmt.Sprintf("set `%s %s` in redis.conf or in the provider's settings (%s)", s.name, s.value, s.managed)
}
