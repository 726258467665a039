package db

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// In a planned failover a replica is promoted while the old primary goes on taking
// writes, all of which are then thrown away. The only sign on the old primary is
// that it has one replica fewer.

const (
	// replicaWait is how long a write waits for the replicas. It is below the client's read timeout.
	replicaWait = time.Second
	// failoverTime is how long a primary that has lost a replica is not trusted.
	// Sentinel demotes the old primary within about this time.
	failoverTime = 20 * time.Second
)

// replication is what a server says about its role and its replicas. It is zero if the server does not say.
type replication struct {
	isReplica bool
	// id names the primary's history. A promoted replica starts another, and keeps the old one as formerID.
	id, formerID string
	// justPromoted means that the former primary was in use within failoverTime, so connections to it may be open.
	justPromoted bool
	// online is how many replicas follow the primary now, and recent the most that did within failoverTime.
	online, recent int
	// syncing is how many are still getting their first copy. They cannot be promoted yet, but soon may be.
	syncing int
}

func (r replication) connected() int { return r.online + r.syncing }

func readReplication(info *redis.StringCmd) (r replication, err error) {
	if info.Err() != nil && !IsReply(info.Err()) {
		return r, info.Err()
	}
	for line := range strings.Lines(info.Val()) {
		switch name, value, _ := strings.Cut(strings.TrimSpace(line), ":"); {
		case name == "role":
			r.isReplica = value == "slave" || value == "replica"
		case name == "master_replid":
			r.id = value
		case name == "master_replid2":
			r.formerID = value
		case strings.HasPrefix(name, "slave") && strings.Contains(value, "state=online"):
			r.online++
		case strings.HasPrefix(name, "slave") && strings.Contains(value, "state="):
			r.syncing++
		}
	}
	return r, nil
}

// countKey holds the most replicas that a primary has had within failoverTime.
func countKey(replicationID string) string { return "sumeq:replicas:" + replicationID }

// noteReplicas shares the count of replicas with all other clients, and adds to r what they have noted.
func (d *DB) noteReplicas(ctx context.Context, r replication) (replication, error) {
	if r.id == "" {
		return r, nil
	}
	var noted [2]string
	counts, err := d.Redis.MGet(ctx, countKey(r.id), countKey(r.formerID)).Result()
	for i, count := range counts {
		noted[i], _ = count.(string)
	}
	r.recent, r.justPromoted = max(r.online, int(Integer(noted[0]))), noted[1] != ""
	if err == nil && r.online > 0 && r.online == r.recent {
		var w Writes
		w.Add("SET", countKey(r.id), strconv.Itoa(r.online), "PX", strconv.FormatInt(d.Haste.Of(failoverTime).Milliseconds(), 10))
		err = d.Write(ctx, w)
	}
	return r, err
}

var errReplicaLost = fmt.Errorf(
	"the primary has just lost a replica or been replaced, so a failover may be under way; try again, for up to %s", failoverTime)

// steadyPrimary returns what Redis says of its replicas, or an error if it is unfit or may be failing over.
func (d *DB) steadyPrimary(ctx context.Context) (replication, error) {
	p, err := d.recentProof(ctx)
	if err == nil && p.replication.online < p.replication.recent {
		err = Unavailable(errReplicaLost)
	}
	return p.replication, err
}

// CheckNotReplaced returns an error if the server that gave this INFO may be a primary whose writes will be lost.
func (d *DB) CheckNotReplaced(ctx context.Context, info *redis.StringCmd) error {
	proved, err := d.recentProof(ctx)
	if err != nil {
		return err
	}
	r, err := readReplication(info)
	if err == nil && (r.isReplica || r.id != proved.replication.id || r.online < proved.replication.recent) {
		return errReplicaLost
	}
	return err
}

func (r replication) alone() bool { return r.connected() == 0 && !r.justPromoted }

// A confirmation is the commands that follow writes, to show which server took them and how many replicas have them.
type confirmation struct {
	publish *redis.IntCmd
	wait    *redis.Cmd
	info    *redis.StringCmd
}

func addConfirmation(ctx context.Context, pipe redis.Pipeliner, primary replication) confirmation {
	// Any replica may be the one that is promoted, so all get the time to answer.
	wanted := primary.online
	if wanted == 0 && primary.syncing > 0 {
		wanted = 1
	}
	return confirmation{
		// WAIT covers its connection's last write and all before it. A repeated enqueue writes nothing, so this does.
		publish: pipe.Publish(ctx, EndedChannel, ""),
		wait:    pipe.Do(ctx, "WAIT", wanted, replicaWait.Milliseconds()),
		info:    pipe.Info(ctx, "replication"),
	}
}

// check returns why the writes may not survive a failover. before and after are what the primary said around them.
func (r confirmation) check(before, after replication) error {
	copies, waitErr := r.wait.Int()
	switch {
	case r.publish.Err() != nil:
		return refusal("PUBLISH", r.publish.Err())
	case after.isReplica || after.id != before.id || after.online < before.online || after.connected() < before.connected():
		return errReplicaLost
	case redis.HasErrorPrefix(waitErr, "unknown command"):
		return nil // a server without WAIT cannot say more
	case waitErr != nil:
		return refusal("WAIT", waitErr)
	case copies == 0 && after.online > 0:
		return errors.New("no replica has confirmed the write, so a failover could lose it; try again")
	}
	return nil
}

// Alone reports whether Redis has no replica, so that a write needs no confirmation.
// Its error says that Redis is unfit, or may be failing over, and so must not be written to.
func (d *DB) Alone(ctx context.Context) (bool, error) {
	primary, err := d.steadyPrimary(ctx)
	return primary.alone(), err
}

// ExecConfirmed runs a pipeline of writes, and returns its own error and why they may not survive a failover.
func (d *DB) ExecConfirmed(ctx context.Context, pipe redis.Pipeliner) (pipeErr, unconfirmed error) {
	primary, err := d.steadyPrimary(ctx)
	if err != nil {
		return nil, err
	}
	// During a failover a client has connections to both primaries, so the writes and their
	// confirmation must share one.
	confirmation := addConfirmation(ctx, pipe, primary)
	_, pipeErr = pipe.Exec(ctx)
	after, err := readReplication(confirmation.info)
	if err == nil {
		err = confirmation.check(primary, after)
	}
	if err != nil || after.online != primary.online {
		d.proofs.last.Store(nil) // so that the next write notes the change
	}
	return pipeErr, Unavailable(err)
}

// WriteConfirmed is Write for a change that will be acknowledged. It fails unless the change would survive
// a failover. With no commands it confirms the writes before it.
func (d *DB) WriteConfirmed(ctx context.Context, w Writes) error {
	if alone, err := d.Alone(ctx); err != nil {
		return err
	} else if alone {
		return d.Write(ctx, w)
	}
	pipe := d.Redis.Pipeline()
	write := w.Send(ctx, pipe)
	_, err := d.ExecConfirmed(ctx, pipe)
	return cmp.Or(err, Unavailable(write.Err()))
}

// Primary returns the replication id of the primary. It is not sure while connections to a former one may be open.
func (d *DB) Primary(ctx context.Context) (id string, sure bool) {
	p, err := d.recentProof(ctx)
	return p.replication.id, err == nil && !p.replication.justPromoted
}

// PrimaryOf returns the replication id of the server that gave this INFO.
func PrimaryOf(info *redis.StringCmd) (string, error) {
	r, err := readReplication(info)
	return r.id, err
}
