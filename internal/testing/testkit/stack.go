// Package testkit gives each test its own Redis, simulator and workers.
package testkit

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/base/redisconn"
	"github.com/sumeq/sumeq/internal/base/timing"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/ops/status"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/internal/worker"
	"github.com/sumeq/sumeq/sumetest"
)

// Patience is how long a test waits for something that must happen. It is no measure of speed.
const Patience = 60 * time.Second

// Haste shortens the long waits of the tests' workers, stores and programs. A test that sets one of the simulator's
// times against such a wait passes it through Haste.Of too.
const Haste timing.Haste = 4

// A Stack is one test's world.
type Stack struct {
	T        *testing.T
	Redis    *redis.Client
	RedisURL string
	// Server is nil when Redis is the embedded one.
	Server *rig.Redis
	Sume   *sumetest.Server
	Client *sumeq.Client
	*ops.Service
	// Door is an operator's, straight to Redis.
	Door      ops.Door
	Inspector *asynq.Inspector
	// URL is the address of the worker that was started last.
	URL  string
	logs logBuffer
}

// New starts a Redis and a simulator, and no worker. Jobs are polled every 50 ms unless cfg says otherwise.
// The Redis writes nothing to disk, so a worker's own process would refuse it: see NewReal.
func New(t *testing.T, cfg sumetest.Config) *Stack {
	t.Helper()
	return start(t, cfg, "--appendonly", "no")
}

func start(t *testing.T, cfg sumetest.Config, redisArgs ...string) *Stack {
	t.Helper()
	s := &Stack{T: t}
	if HaveProgram("redis-server") {
		var err error
		s.Server, err = rig.StartRedis(t.TempDir(), redisArgs...)
		require.NoError(t, err)
		t.Cleanup(s.Server.Close)
		s.UseRedis(s.Server.URL)
	} else {
		s.UseRedis("redis://" + miniredis.RunT(t).Addr())
	}
	cfg.PollHint = cmp.Or(cfg.PollHint, 50*time.Millisecond)
	s.Sume = sumetest.Start(cfg)
	t.Cleanup(func() {
		_ = s.Client.Close()
		s.Store.Close()
		s.Sume.Close()
		if logs := s.Logs(); t.Failed() {
			t.Log("the workers' log ends:\n" + logs[max(0, len(logs)-4000):])
		}
	})
	return s
}

// UseRedis points the stack at a Redis.
func (s *Stack) UseRedis(url string) {
	s.RedisURL, s.Redis = url, s.open(url)
	s.Client, s.Service, s.Inspector = sumeq.New(s.Redis), ops.New(s.Redis, validate.Rules{}), asynq.NewInspectorFromRedisClient(s.Redis)
	s.DB.Haste, s.Door = Haste, s.As(ops.Direct())
}

// NewReal is New for a test that needs a real redis-server, with its append-only file.
func NewReal(t *testing.T, cfg sumetest.Config, redisArgs ...string) *Stack {
	t.Helper()
	NeedProgram(t, "redis-server")
	return start(t, cfg, redisArgs...)
}

func (s *Stack) open(url string) *redis.Client {
	rdb, err := redisconn.Open(url)
	require.NoError(s.T, err)
	s.T.Cleanup(func() { _ = rdb.Close() })
	return rdb
}

// Settings are a worker's for this Redis and simulator.
func Settings(redisURL, sumeURL string) config.Worker {
	return config.Worker{Store: config.Store{RedisURL: redisURL}, Replica: config.Replica{
		Sume: config.Sume{SumeAPIBaseURL: sumeURL}, Listen: "127.0.0.1:0", MaxAttempts: 8, Retention: 720 * time.Hour, Drain: time.Second, LogLevel: "debug",
		Secrets: config.Secrets{SumeAPIKey: sumetest.DefaultKey}, Haste: Haste,
	}}
}

// abandoned has the Redis clients of workers whose drain gave up, until all tests have ended.
// Such a worker leaves asynq running for a while, which panics on a closed client.
var abandoned sync.Map

// Start runs a worker in this process until the test ends or stop is called.
func (s *Stack) Start(changes ...func(*config.Worker)) (stop func()) {
	s.T.Helper()
	cfg := Settings(s.RedisURL, s.Sume.URL)
	for _, change := range changes {
		change(&cfg)
	}
	require.NoError(s.T, cfg.Check())
	listener, err := net.Listen("tcp", cfg.Listen)
	require.NoError(s.T, err)
	s.URL = "http://" + listener.Addr().String()
	rdb, err := redisconn.Open(cfg.RedisURL)
	require.NoError(s.T, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- worker.Run(ctx, cfg, rdb, listener, zerolog.New(&s.logs)) }()
	stop = sync.OnceFunc(func() {
		cancel()
		require.NoError(s.T, <-done)
		if strings.Contains(s.Logs(), "Redis does not answer") {
			abandoned.Store(rdb, nil)
		} else {
			_ = rdb.Close()
		}
	})
	s.T.Cleanup(stop)
	s.HTTP("GET", "/healthz", "")
	return stop
}

// Request is an image request whose prompt is its id.
func Request(id string) sumeq.Request {
	prompt, _ := json.Marshal(id)
	return sumeq.Request{ID: id, Kind: "image", Input: json.RawMessage(`{"model":"m","prompt":` + string(prompt) + `}`)}
}

// Enqueue stores Request(id), with changes.
func (s *Stack) Enqueue(id string, changes ...func(*sumeq.Request)) sumeq.Record {
	s.T.Helper()
	r := Request(id)
	for _, change := range changes {
		change(&r)
	}
	rec, err := s.Client.Enqueue(s.T.Context(), r)
	require.NoError(s.T, err)
	return rec
}

// EnqueueMany stores n requests, named prefix0 and so on.
func (s *Stack) EnqueueMany(prefix string, n int, p sumeq.Priority) {
	s.T.Helper()
	requests := make([]sumeq.Request, n)
	for i := range requests {
		requests[i] = Request(fmt.Sprint(prefix, i))
		requests[i].Priority = p
	}
	_, err := s.Client.EnqueueMany(s.T.Context(), requests)
	require.NoError(s.T, err)
}

// Entry reads a request.
func (s *Stack) Entry(id string) *store.Entry {
	s.T.Helper()
	e, err := s.Store.Load(s.T.Context(), id)
	require.NoError(s.T, err)
	return e
}

// Edit changes a record behind the workers' backs, to reach a state that would take hours.
func (s *Stack) Edit(id string, change func(*store.Entry)) {
	s.T.Helper()
	_, err := s.Store.Update(s.T.Context(), id, func(e *store.Entry) error { change(e); return nil })
	require.NoError(s.T, err)
}

// Redrive is sumeqctl redrive for one request.
func (s *Stack) Redrive(id string) {
	s.T.Helper()
	s.Edit(id, func(e *store.Entry) { e.WithdrawCancel(); require.NoError(s.T, e.Redrive()) })
}

// Cancel cancels a request.
func (s *Stack) Cancel(id string) sumeq.Record {
	s.T.Helper()
	rec, err := s.Client.Cancel(s.T.Context(), id)
	require.NoError(s.T, err)
	return rec
}

// Until waits for a condition.
func (s *Stack) Until(what string, done func() bool) {
	s.T.Helper()
	require.True(s.T, rig.Until(Patience, done), "timed out waiting until "+what)
}

// Await waits for a request to be in a state.
func (s *Stack) Await(id string, state sumeq.State) *store.Entry {
	s.T.Helper()
	return s.AwaitThat(id, string(state), func(e *store.Entry) bool { return e.State == state })
}

// AwaitThat waits for a request to meet a condition.
func (s *Stack) AwaitThat(id, what string, done func(*store.Entry) bool) (e *store.Entry) {
	s.T.Helper()
	var err error
	ok := rig.Until(Patience, func() bool { e, err = s.Store.Load(s.T.Context(), id); return err == nil && done(e) })
	require.True(s.T, ok, "%s never became %s: %+v, %v", id, what, e, err)
	return e
}

// AwaitRecord waits for a record, as a producer reads it, to meet a condition.
func (s *Stack) AwaitRecord(id, what string, done func(sumeq.Record) bool) sumeq.Record {
	s.T.Helper()
	return s.AwaitThat(id, what, func(e *store.Entry) bool { return done(e.Record) }).Record
}

// AwaitTask waits for a request's task to be in one of asynq's states, and returns it as asynq reads it.
func (s *Stack) AwaitTask(id, state string) *asynq.TaskInfo {
	s.T.Helper()
	e := s.AwaitThat(id, "a task in state "+state, func(e *store.Entry) bool { return s.TaskState(e) == state })
	info, err := s.Inspector.GetTaskInfo(e.TaskQueue, e.TaskID)
	require.NoError(s.T, err)
	return info
}

// TaskState is asynq's state of a request's task.
func (s *Stack) TaskState(e *store.Entry) string {
	state, _ := s.Store.Tasks.State(e.TaskQueue, e.TaskID) // after an error it is empty
	return string(state)
}

// AwaitCount waits for that many requests to be in a state, for as long as their number comes closer.
func (s *Stack) AwaitCount(state sumeq.State, n int64) {
	s.T.Helper()
	var c store.Counts
	var err error
	reached := func() bool { c, err = s.Store.Counts(s.T.Context()); return err == nil && c.States[state] == n }
	distance := func() int64 { return max(n-c.States[state], c.States[state]-n) }
	ok := reached()
	for before := int64(math.MaxInt64); !ok && distance() < before; {
		before = distance()
		ok = rig.Until(Patience, reached)
	}
	require.True(s.T, ok, "there never were %d %s: %v, %v", n, state, c.States, err)
}

// Status reads the fleet.
func (s *Stack) Status() status.Fleet {
	s.T.Helper()
	f, err := s.Service.Status(s.T.Context())
	require.NoError(s.T, err)
	return f
}

// Sends lists the submits that reached the simulator.
func (s *Stack) Sends() []sumetest.Call { return s.Sume.Calls(sumetest.Submit) }

// AwaitSends waits for that many submits.
func (s *Stack) AwaitSends(n int) {
	s.T.Helper()
	s.Until(fmt.Sprint(n, " sends"), func() bool { return len(s.Sends()) >= n })
}

// RequireCharges checks how many jobs Sume has charged for.
func (s *Stack) RequireCharges(n int) {
	s.T.Helper()
	jobs, _ := s.Sume.Charged()
	require.Equal(s.T, n, jobs, "jobs charged")
}

// A Response is a whole HTTP reply.
type Response struct {
	Status int
	Header http.Header
	Body   string
}

// HTTP calls the worker that was started last. The headers are names and values in turn.
func (s *Stack) HTTP(method, path, body string, headers ...string) Response {
	s.T.Helper()
	req, err := http.NewRequestWithContext(s.T.Context(), method, s.URL+path, strings.NewReader(body))
	require.NoError(s.T, err)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host, req.Close = req.Header.Get("Host"), true
	resp, err := http.DefaultClient.Do(req)
	require.NoError(s.T, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	require.NoError(s.T, err)
	return Response{resp.StatusCode, resp.Header, string(data)}
}

// Link returns a way to this Redis that a test can cut or slow down.
func (s *Stack) Link() *rig.Link {
	link, err := rig.StartLink(strings.TrimPrefix(s.RedisURL, "redis://"))
	require.NoError(s.T, err)
	s.T.Cleanup(link.Close)
	return link
}

// Logs returns what the workers in this process have logged.
func (s *Stack) Logs() string {
	s.logs.Lock()
	defer s.logs.Unlock()
	return s.logs.text.String()
}

type logBuffer struct {
	sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(p)
}

// Decode reads JSON that a test expects to be valid.
func Decode[T any](t *testing.T, text string) (v T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &v), text)
	return v
}

// Do runs an operation as an operator, and requires that it succeeds.
func Do[In, Out any](s *Stack, op ops.Op[In, Out], in In) Out {
	s.T.Helper()
	out, err := op.Call(s.T.Context(), s.Door, in)
	require.NoError(s.T, err)
	return out
}
