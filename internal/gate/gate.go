// Package gate is the fleet's shared permission to call Sume: budgets, slots,
// priorities and holds, kept in Redis on Redis's clock. It learns every limit from
// Sume's answers. A task leaves its queue only when the gate grants its call, so
// the backlog lies still and in order. The package never calls Sume.
package gate

import (
	"context"
	"embed"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/coalesce"
	"github.com/sumeq/sumeq/internal/queue"
	"github.com/sumeq/sumeq/internal/record"
)

//go:embed *.lua
var sources embed.FS

// script joins a script with the functions that it shares with the others.
func script(name string) *redis.Script {
	source := []byte(queue.Lua)
	for _, file := range []string{"limits.lua", "holds.lua", name} {
		text, err := sources.ReadFile(file)
		if err != nil {
			panic(err)
		}
		source = append(source, text...)
	}
	return redis.NewScript(string(source))
}

var admitScript = script("admit.lua")

// Ceilings keep the fleet below Sume's own limits, for those who share a key. Zero is none.
type Ceilings struct {
	WritesPerMinute, Jobs int
}

// A Gate is one replica's handle on the fleet's gate.
type Gate struct {
	rdb       redis.UniversalClient
	ceilings  Ceilings
	reports   coalesce.Group[any, error]
	sampledAt atomic.Int64
}

// New returns a handle on the gate in rdb.
func New(rdb redis.UniversalClient, ceilings Ceilings) *Gate {
	return &Gate{rdb: rdb, ceilings: ceilings}
}

// A Budget is one of Sume's two request budgets.
type Budget string

// The budgets. Submits and cancels are writes.
const (
	Writes Budget = "writes"
	Reads  Budget = "reads"
)

// A Ticket is a granted call, and what the gate knew as it granted it.
type Ticket struct {
	Budget Budget `json:"budget"`
	// At is Redis's time, in milliseconds.
	At   int64 `json:"at"`
	Used int64 `json:"used"`
	Call int64 `json:"call"`
	// Held counts the fleet's slots, this send's included. Limited means that no more were allowed.
	Held    int  `json:"held"`
	Limited bool `json:"limited,omitzero"`
}

// Admit asks for one call beyond a task's first. It may go when the wait is zero.
func (g *Gate) Admit(ctx context.Context, b Budget) (Ticket, time.Duration, error) {
	ceiling := 0
	if b == Writes {
		ceiling = g.ceilings.WritesPerMinute
	}
	v, err := admitScript.Run(ctx, g.rdb, nil, string(b), ceiling).Int64Slice()
	if err != nil {
		return Ticket{}, 0, record.Unavailable(err)
	}
	return Ticket{Budget: b, At: v[1], Used: v[2]}, time.Duration(v[0]) * time.Millisecond, nil
}
