package db

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/singleflight"
)

// Redis does not undo a script that fails halfway, so a command that it refuses
// would leave half of an enqueue behind. The probe tries every command first.

const (
	// proofLife is how long enqueues rely on a probe that passed. It spreads the probe's cost over many of them.
	proofLife = time.Second
	// sessionProofLife is longer, because that part of the probe opens a connection.
	sessionProofLife = 30 * time.Second
	// probeTimeout ends a probe that outlives its callers.
	probeTimeout = 10 * time.Second

	// cancelChannel is asynq's own. The probe subscribes to it because the subscribers of ours are counted as workers.
	cancelChannel = "asynq:cancel"
)

//go:embed prove.lua
var proveLua string

var (
	proveScript = redis.NewScript(proveLua)
	scratchKeys = []string{"sumeq:probe", "asynq:sumeq-probe"}
)

// probeCommands has every data command that sumeq and asynq use, in scripts or
// outside. $OURS and $ASYNQS are the scratch keys. Each group ends with a DEL, so
// that the next can store another type.
const probeCommands = `
	DEL $OURS; DEL $ASYNQS; TIME; PUBLISH $WAKE -; PUBLISH $ENDED -;

	SET $OURS 1; SETEX $OURS 60 1; SETNX $OURS 1; INCR $OURS; INCRBY $OURS 1; GET $OURS; MGET $OURS; EXISTS $OURS;
	EXPIRE $OURS 60; PEXPIRE $OURS 60000; EXPIREAT $OURS 1; DEL $OURS;

	HSET $OURS f 1; HSETNX $OURS f 1; HINCRBY $OURS f 1; HGET $OURS f; HMGET $OURS f; HGETALL $OURS; HVALS $OURS;
	HSTRLEN $OURS f; HLEN $OURS; HDEL $OURS f; DEL $OURS;

	SADD $OURS m; SCARD $OURS; SISMEMBER $OURS m; SMEMBERS $OURS; SUNIONSTORE $OURS $OURS; SPOP $OURS; SREM $OURS m; DEL $OURS;

	LPUSH $ASYNQS m; RPUSH $ASYNQS m; LLEN $ASYNQS; LINDEX $ASYNQS 0; LPOS $ASYNQS m; LRANGE $ASYNQS 0 0;
	RPOPLPUSH $ASYNQS $ASYNQS; LTRIM $ASYNQS 0 0; LREM $ASYNQS 0 m; DEL $ASYNQS;

	ZADD $ASYNQS 0 m; ZCARD $ASYNQS; ZCOUNT $ASYNQS 0 0; ZSCORE $ASYNQS m; ZRANGE $ASYNQS 0 0; ZREVRANGE $ASYNQS 0 0;
	ZRANGEBYSCORE $ASYNQS 0 0; ZREM $ASYNQS m; ZREMRANGEBYRANK $ASYNQS 0 0; ZREMRANGEBYSCORE $ASYNQS 0 0; DEL $ASYNQS`

// probeArgs is probeCommands as prove.lua takes them.
var probeArgs = func() (w Writes) {
	names := strings.NewReplacer("$OURS", scratchKeys[0], "$ASYNQS", scratchKeys[1], "$WAKE", WakeChannel, "$ENDED", EndedChannel)
	for command := range strings.SplitSeq(names.Replace(probeCommands), ";") {
		w.Add(strings.Fields(command)...)
	}
	return w
}()

// A proof is what a probe that passed found out.
type proof struct {
	at          time.Time
	replication replication
}

// proofs remembers what has been proved, and lets concurrent callers share one probe.
type proofs struct {
	running singleflight.Group
	// last is nil after a failure.
	last      atomic.Pointer[proof]
	sessionAt atomic.Pointer[time.Time]
}

// Prove returns nil if this Redis lets a worker do all of its work, and otherwise
// an error that names the cause. A Redis that is full passes, since it still drains.
//
// It also notes in Redis how many replicas the primary has. Workers call it every
// second, so that a producer that has only just connected can tell when one is missing.
func (d *DB) Prove(ctx context.Context) error {
	if _, err := d.probe(ctx); err != nil {
		return err
	}
	if at := d.proofs.sessionAt.Load(); at != nil && time.Since(*at) < sessionProofLife {
		return nil
	}
	if err := d.trySession(ctx); err != nil {
		return Unavailable(err)
	}
	d.proofs.sessionAt.Store(new(time.Now()))
	return nil
}

// TryWrite makes a write that needs memory, which a full Redis refuses.
func (d *DB) TryWrite(ctx context.Context) error {
	return Unavailable(d.Redis.Set(ctx, "sumeq:ready", "", time.Minute).Err())
}

// recentProof probes Redis unless that was done a moment ago.
func (d *DB) recentProof(ctx context.Context) (proof, error) {
	if p := d.proofs.last.Load(); p != nil && time.Since(p.at) < proofLife {
		return *p, nil
	}
	return d.probe(ctx)
}

func (d *DB) probe(ctx context.Context) (proof, error) {
	shared := d.proofs.running.DoChan("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeTimeout)
		defer cancel()
		r, err := d.tryCommands(ctx)
		if err != nil {
			d.proofs.last.Store(nil)
			return proof{}, err
		}
		p := proof{time.Now(), r}
		d.proofs.last.Store(&p)
		return p, nil
	})
	select {
	case r := <-shared:
		p, _ := r.Val.(proof)
		return p, Unavailable(r.Err)
	case <-ctx.Done():
		return proof{}, Unavailable(ctx.Err())
	}
}

// tryCommands proves that scripts can run and write, and reads the state of replication.
func (d *DB) tryCommands(ctx context.Context) (replication, error) {
	pipe, before := d.Redis.Pipeline(), time.Now()
	clock := pipe.Time(ctx)
	bySource := proveScript.Eval(ctx, pipe, scratchKeys, probeArgs...)
	byHash := proveScript.EvalSha(ctx, pipe, scratchKeys)
	info := pipe.Info(ctx, "replication")
	_, _ = pipe.Exec(ctx) // each command has its own error
	if clock.Err() == nil {
		d.correctClock(before, clock.Val(), time.Now())
	}
	r, infoErr := readReplication(info)
	switch {
	case r.isReplica:
		return r, errors.New("this is a read-only replica: point REDIS_URL at the primary, or at its Sentinels")
	case bySource.Err() != nil:
		return r, refusal("EVAL", bySource.Err())
	case byHash.Err() != nil:
		return r, refusal("EVALSHA", byHash.Err())
	case infoErr != nil:
		return r, infoErr
	}
	return d.noteReplicas(ctx, r)
}

// trySession proves the commands that a script cannot run.
func (d *DB) trySession(ctx context.Context) error {
	tx := d.Redis.TxPipeline()
	ping := tx.Ping(ctx)
	if _, err := tx.Exec(ctx); err != nil && !redis.IsOOMError(ping.Err()) {
		return refusal("MULTI", err)
	}
	sub := d.Redis.Subscribe(ctx, cancelChannel)
	defer sub.Close()
	_, err := sub.ReceiveTimeout(ctx, probeTimeout)
	return refusal("SUBSCRIBE "+cancelChannel, err)
}

// refusal names the command that failed. If the user lacks a right, it also says where to find the fix.
func refusal(command string, err error) error {
	if !IsReply(err) {
		return err
	}
	// Inside a script, Redis reports a missing right as a plain error about "the user".
	if redis.IsPermissionError(err) || strings.Contains(strings.ToLower(err.Error()), "user ") {
		return fmt.Errorf("%s is refused: %w; give the Redis user the rights in docs/redis.md", command, err)
	}
	return fmt.Errorf("%s is refused: %w", command, err)
}

// Refused describes a failed probe to someone with no token: Redis's own answer, but never its address.
func Refused(err error) string {
	if reply, ok := errors.AsType[redis.Error](err); ok {
		return "Redis refuses work: " + reply.Error()
	}
	return "Redis does not take writes"
}
