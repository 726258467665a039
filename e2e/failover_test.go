package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/internal/validate"
)

func startReplica(s *testkit.Stack) *rig.Redis {
	require.NoError(s.T, s.Redis.ConfigSet(s.T.Context(), "repl-diskless-sync-delay", "0").Err())
	host, port, _ := net.SplitHostPort(s.Server.Addr)
	replica, err := rig.StartRedis(s.T.TempDir(), "--replicaof", host, port)
	require.NoError(s.T, err)
	s.T.Cleanup(replica.Close)
	s.Until("the replica is in step", func() bool {
		return replica.Client.InfoMap(s.T.Context(), "replication").Item("Replication", "master_link_status") == "up"
	})
	return replica
}

// startSentinel watches the stack's Redis, and returns its own address once it knows of that many replicas.
func startSentinel(s *testkit.Stack, replicas int) string {
	host, port, _ := net.SplitHostPort(s.Server.Addr)
	addr, conf := rig.FreeAddr(), filepath.Join(s.T.TempDir(), "sentinel.conf")
	_, sentinelPort, _ := net.SplitHostPort(addr)
	require.NoError(s.T, os.WriteFile(conf, fmt.Appendf(nil,
		"bind 127.0.0.1\nport %s\nsentinel monitor main %s %s 1\nsentinel down-after-milliseconds main 2000\nsentinel failover-timeout main 5000\n", sentinelPort, host, port), 0o600))
	sentinel, err := rig.Start(s.T.TempDir(), nil, "redis-server", conf, "--sentinel")
	require.NoError(s.T, err)
	s.T.Cleanup(sentinel.Kill)
	s.Until("the sentinel knows the replicas", func() bool { return strings.Count(sentinel.Log(), "+slave") == replicas })
	return addr
}

func TestSentinelFailover(t *testing.T) {
	s := newRealStack(t, sume{Running: 10, JobTime: 300 * time.Millisecond})
	replica := startReplica(s)
	addr := startSentinel(s, 1)
	s.EnqueueMany("a", 100, sumeq.Default)
	s.Spawn("REDIS_URL=redis://" + addr + "?master_name=main")
	s.AwaitSends(20)
	s.Server.Kill()
	s.Service = ops.New(replica.Client, validate.Rules{})
	s.AwaitCount(sumeq.Completed, 100)
	s.RequireCharges(100)
	require.Equal(t, 201, s.HTTP("POST", "/v1/requests", body("after")).Status)
}

func TestAPlannedFailoverLosesNoAcknowledgedEnqueueOrCancel(t *testing.T) {
	t.Parallel()
	for _, replicas := range []int{1, 2} {
		t.Run(fmt.Sprint(replicas, " replicas"), func(t *testing.T) {
			s := newRealStack(t, sume{})
			for range replicas {
				startReplica(s)
			}
			addr := startSentinel(s, replicas)
			sentinel := redis.NewSentinelClient(&redis.Options{Addr: addr})
			defer sentinel.Close()
			open := func() *sumeq.Client {
				client, err := sumeq.Open("redis://" + addr + "?master_name=main")
				require.NoError(t, err)
				t.Cleanup(func() { _ = client.Close() })
				return client
			}

			// acknowledged has the state that each request must be in, or later.
			client, acknowledged, n := open(), map[string]sumeq.State{}, 0
			produce := func() {
				n++
				r := testkit.Request(fmt.Sprint("a", n))
				if _, err := client.Enqueue(t.Context(), r); err == nil {
					acknowledged[r.ID] = sumeq.Queued
				}
				earlier := fmt.Sprint("a", n-3)
				if _, err := client.Cancel(t.Context(), earlier); err == nil {
					acknowledged[earlier] = sumeq.Canceled
				}
			}
			s.Until("a failover starts", func() bool { produce(); return n > 10 && sentinel.Failover(t.Context(), "main").Err() == nil })
			s.Until("the old primary is a replica", func() bool {
				produce()
				return s.Redis.InfoMap(t.Context(), "replication").Item("Replication", "role") == "slave"
			})
			s.Until("enqueues work again", func() bool { produce(); return acknowledged[fmt.Sprint("a", n)] != "" })

			reader := open()
			for id, state := range acknowledged {
				rec, err := reader.Get(t.Context(), id)
				require.NoError(t, err)
				require.Contains(t, []sumeq.State{state, sumeq.Canceled}, rec.State, id)
			}
		})
	}
}

func TestAnEnqueueThatNoReplicaHasIsNotAcknowledgedEvenWhenRepeated(t *testing.T) {
	s := newRealStack(t, sume{})
	replica := startReplica(s)
	replica.Signal(syscall.SIGSTOP)
	for range 2 {
		_, err := s.Client.Enqueue(t.Context(), testkit.Request("a"))
		require.ErrorIs(t, err, sumeq.ErrUnavailable)
		require.ErrorContains(t, err, "replica")
	}
	replica.Signal(syscall.SIGCONT)
	s.Until("it is acknowledged", func() bool { _, err := s.Client.Enqueue(t.Context(), testkit.Request("a")); return err == nil })
}

func TestANewClientDistrustsAPrimaryThatHasJustLostItsReplica(t *testing.T) {
	s := newRealStack(t, sume{})
	testkit.Program(t, "enqueue") // build it now, since the distrust does not last
	replica := startReplica(s)
	s.Until("the replica is noted", func() bool {
		return s.DB.Prove(t.Context()) == nil && len(s.Redis.Keys(t.Context(), "sumeq:replicas:*").Val()) == 1
	})
	require.NoError(t, replica.Client.Do(t.Context(), "REPLICAOF", "NO", "ONE").Err())
	s.Until("the primary is alone", func() bool {
		return s.Redis.InfoMap(t.Context(), "replication").Item("Replication", "connected_slaves") == "0"
	})

	args := []string{"--id", "a", "--kind", "image", "--prompt", "p"}
	exit := s.Run("enqueue", args...)
	require.Equal(t, 3, exit.Code)
	require.Contains(t, exit.Err, "lost a replica")
	require.Zero(t, s.Status().States[sumeq.Queued])
	s.RunWith("", []string{"REDIS_URL=" + replica.URL}, "enqueue", args...).OK(t)
	s.Until("no failover came, and it is trusted again", func() bool {
		_, err := s.Client.Enqueue(t.Context(), testkit.Request("b"))
		return err == nil
	})
}

func TestAServerThatDoesNotKnowWaitIsAccepted(t *testing.T) {
	s := newRealStack(t, sume{}, "--rename-command", "WAIT", "")
	startReplica(s)
	s.Enqueue("a")
}

func TestAReplicaThatAwaitsItsFirstCopyStopsNoEnqueue(t *testing.T) {
	s := newRealStack(t, sume{}, "--repl-diskless-sync", "yes", "--repl-diskless-sync-delay", "600")
	host, port, _ := net.SplitHostPort(s.Server.Addr)
	replica, err := rig.StartRedis(t.TempDir(), "--replicaof", host, port)
	require.NoError(t, err)
	defer replica.Close()
	s.Until("it has connected", func() bool {
		return s.Redis.InfoMap(t.Context(), "replication").Item("Replication", "connected_slaves") == "1"
	})
	s.Enqueue("a")
}
