package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/testing/testkit"
)

// neighbours are two callers with tokens, of which a can send nothing.
type neighbours struct {
	*testkit.Stack
	a, b  string
	pager *receiver
}

func newNeighbours(t *testing.T) neighbours {
	s := newRealStack(t, sume{})
	n := neighbours{s, addCaller(s, "a"), addCaller(s, "b"), newReceiver(t, nil)}
	require.NoError(t, s.Client.PauseCaller(t.Context(), "a"))
	s.Start(withBothTokens, func(c *config.Worker) { c.AlertURL = n.pager.URL })
	s.Enqueue("first", byCaller("b")) // so that the worker's scripts and connections are in Redis's memory
	s.Await("first", sumeq.Completed)
	return n
}

// leaveRoom sets maxmemory so that about this many bytes are free for new requests.
func (n neighbours) leaveRoom(bytes float64) {
	used, _, err := n.Ledger.Memory(n.T.Context())
	require.NoError(n.T, err)
	limit := int((used + bytes) / ledger.MemoryShare)
	require.NoError(n.T, n.Redis.ConfigSet(n.T.Context(), "maxmemory", fmt.Sprint(limit)).Err())
}

// untilRefused repeats a's call until that is refused, which must be for its share alone. It counts those before.
func (n neighbours) untilRefused(code string, call func(i int) testkit.Response) (taken int) {
	t := n.T
	resp := call(0)
	for ; resp.Status < 300 && taken < 5000; resp = call(taken) {
		taken++
	}
	require.Equal(t, 429, resp.Status, resp.Body)
	require.NotEmpty(t, resp.Header.Get("Retry-After"))

	require.Equal(t, 201, as(n.Stack, n.b, "POST", "/v1/requests", requestJSON("next", `,"batch":"own"`)).Status)
	require.Equal(t, 200, as(n.Stack, n.b, "PUT", "/v1/batches/later/cap", `{"usd_cents":1}`).Status)
	n.Await("next", sumeq.Completed)
	require.Equal(t, 200, as(n.Stack, n.b, "POST", "/v1/batches/own/pause", "").Status)
	require.Equal(t, []string{code}, n.pager.codes(n.Stack))
	require.Contains(t, n.pager.deliveries()[0].body, `the caller \"a\"`)
	return taken
}

func largeJSON(id string, bytes int) string {
	return fmt.Sprintf(`{"id":%q,"kind":"image","input":{"model":"m","prompt":%q}}`, id, strings.Repeat("x", bytes))
}

// fill enqueues about that many bytes for a. They go in pieces, since Redis keeps a large one's buffer for a while.
func (n neighbours) fill(bytes int) {
	for i := range bytes / 60_000 {
		require.Equal(n.T, 201, as(n.Stack, n.a, "POST", "/v1/requests", largeJSON(fmt.Sprint("fill", i), 60_000)).Status)
	}
}

func TestACallerThatFillsRedisIsRefusedWhileOthersHaveRoom(t *testing.T) {
	t.Parallel()
	enqueue := func(n neighbours, i, bytes int) testkit.Response {
		return as(n.Stack, n.a, "POST", "/v1/requests", largeJSON(fmt.Sprint("a", i), bytes))
	}
	for name, call := range map[string]func(n neighbours, i int) testkit.Response{
		"inputs": func(n neighbours, i int) testkit.Response { return enqueue(n, i, 60_000) },
		"canceled inputs": func(n neighbours, i int) testkit.Response {
			defer as(n.Stack, n.a, "POST", fmt.Sprint("/v1/requests/a", i, "/cancel"), "")
			return enqueue(n, i, 60_000)
		},
		"replaces": func(n neighbours, i int) testkit.Response {
			if resp := enqueue(n, i, 1); resp.Status != 201 {
				return resp
			}
			return as(n.Stack, n.a, "PUT", fmt.Sprint("/v1/requests/a", i), largeJSON(fmt.Sprint("a", i), 60_000))
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNeighbours(t)
			n.leaveRoom(10e6)
			taken := n.untilRefused("memory_share", func(i int) testkit.Response { return call(n, i) })
			require.Greater(t, taken*60_000, 7_000_000, "a lone caller may use nearly all")

			// Without a token the refusal is the same, and it is only for that caller's requests.
			// They are several, since Redis frees its clients' buffers when it likes, and that can make room for one.
			var lines []string
			requests := []sumeq.Request{testkit.Request("small")}
			for i := range 5 {
				lines = append(lines, largeJSON(fmt.Sprint("large", i), 500_000))
				large := testkit.Decode[sumeq.Request](t, lines[i])
				large.Caller = "a"
				requests = append(requests, large)
			}
			outcomes, _ := n.Client.EnqueueMany(t.Context(), requests)
			require.NoError(t, outcomes[0].Err)
			for _, outcome := range outcomes[1:] {
				require.ErrorIs(t, outcome.Err, sumeq.ErrUnavailable)
			}
			exit := n.RunWith(strings.Join(lines, "\n"), nil, "enqueue", "--caller", "a", "--file", "-")
			require.Equal(t, 3, exit.Code, exit.Err)
		})
	}
}

func TestCapsOnEmptyBatchesCountAgainstACallersShare(t *testing.T) {
	n := newNeighbours(t)
	n.fill(6e6)
	n.leaveRoom(1e6)
	setCap := func(i int, cents string) testkit.Response {
		return as(n.Stack, n.a, "PUT", fmt.Sprintf("/v1/batches/%0100d/cap", i), `{"usd_cents":`+cents+`}`)
	}
	require.Positive(t, n.untilRefused("memory_share", func(i int) testkit.Response { return setCap(i, "100") }))
	require.Equal(t, 200, setCap(0, "1").Status, "a cap that exists can be lowered")
	require.Equal(t, 200, setCap(0, "null").Status)
}

func TestARedriveNeedsRoomInItsCallersShare(t *testing.T) {
	n := newNeighbours(t)
	n.fill(12e6)
	n.Enqueue("ended", byCaller("a"))
	n.Enqueue("parked", byCaller("a"))
	n.Cancel("ended")
	n.Edit("parked", func(e *store.Entry) { require.NoError(t, e.Park()) })
	n.leaveRoom(100_000)
	n.Until("a is refused", func() bool {
		return as(n.Stack, n.a, "POST", "/v1/requests", requestJSON("more", "")).Status == 429
	})
	require.Equal(t, 429, as(n.Stack, n.a, "POST", "/v1/requests/ended/redrive", "").Status)
	require.Equal(t, 200, as(n.Stack, n.a, "POST", "/v1/requests/parked/cancel", "").Status)
}

func TestACallerCannotTakeAllOfThePauses(t *testing.T) {
	n := newNeighbours(t)
	const earlier = 850
	for i := range earlier {
		require.NoError(t, n.Redis.SAdd(t.Context(), "sumeq:paused", fmt.Sprint("a\tearlier", i, "\t\tteam")).Err())
	}
	pause := func(i int) testkit.Response {
		as(n.Stack, n.a, "PUT", fmt.Sprint("/v1/batches/", i, "/cap"), `{"usd_cents":1}`)
		return as(n.Stack, n.a, "POST", fmt.Sprint("/v1/batches/", i, "/pause"), "")
	}
	require.Equal(t, 900, earlier+n.untilRefused("pause_share", pause)) // the operator's pause on a is not its own
	require.Equal(t, 200, pause(0).Status, "a repeat needs no room")
}

func TestChangesToACallerAtOneTimeAreAllKept(t *testing.T) {
	s := newStack(t, sume{})
	first := addCaller(s, "a", "--usd-per-day", "100")
	// during makes a change, and runs a command between its read and its write.
	during := func(change func(*ledger.Caller), command ...string) (out string) {
		require.NoError(t, s.Ledger.UpdateCaller(t.Context(), ledger.Actor{}, "a", func(c *ledger.Caller, _ ledger.CallerState) error {
			if out == "" {
				out = s.Run("sumeqctl", append([]string{"caller"}, command...)...).OK(t)
			}
			change(c)
			return nil
		}))
		return strings.TrimSpace(out)
	}
	requireCap := func(cents int) {
		require.Contains(t, s.Run("sumeqctl", "caller", "list", "--json").OK(t), fmt.Sprintf(`"cap_usd_cents":%d}`, cents))
	}
	rotate := func(c *ledger.Caller) { c.AddToken(ledger.NewToken(), s.Store.Now(), forever) }
	during(rotate, "set", "a", "--usd-per-day", "1")
	requireCap(100)

	last := during(func(c *ledger.Caller) { c.Caps[admission.PerDay] = new(int64(50)) }, "rotate", "a", "--overlap", "0")
	requireCap(50)
	_, err := s.Ledger.CallerOf(t.Context(), first)
	require.ErrorIs(t, err, sumeq.ErrNotFound)
	_, err = s.Ledger.CallerOf(t.Context(), last)
	require.NoError(t, err)
}
