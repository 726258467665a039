package redisconn

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// Pipelined returns a client whose concurrent script calls share round trips.
// Those calls ignore their context and end by the client's own timeouts. Every
// other command is as before.
func Pipelined(rdb *redis.Client) (redis.UniversalClient, error) {
	shared, err := rdb.AutoPipeline()
	return pipelined{rdb, shared}, err
}

type pipelined struct {
	*redis.Client
	shared *redis.AutoPipeliner
}

func (p pipelined) EvalSha(ctx context.Context, sha string, keys []string, args ...any) *redis.Cmd {
	return p.shared.EvalSha(ctx, sha, keys, args...)
}
