package ledger

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/request"
)

// MemoryShare is the part of maxmemory past which new requests are refused. The
// rest is for the results of those that wait.
const MemoryShare = 0.7

var errMemoryFull = fmt.Errorf(
	"%w: Redis would pass %.0f%% of its maxmemory; let the backlog drain, raise maxmemory or shorten SUMEQ_RETENTION",
	request.ErrUnavailable, MemoryShare*100)

// memoryUse is what Redis says of its memory, in bytes. What it does not say is 0.
type memoryUse struct{ used, max, machine float64 }

// room is the memory that new requests may fill, or 0 if there is no limit.
// Callers need a room to share, so for them the machine's memory stands in for maxmemory.
func (m memoryUse) room(shared bool) float64 {
	if m.max == 0 && shared {
		return m.machine * MemoryShare
	}
	return m.max * MemoryShare
}

// memoryGuard tracks Redis's free memory, and counts our own writes between readings.
type memoryGuard struct {
	sync.Mutex
	last   memoryUse
	readAt time.Time
	// written is our estimate of what we have added since that reading.
	written float64
}

// Memory returns the bytes that Redis uses and its maxmemory, which is 0 when it has none or does not say.
func (l *Ledger) Memory(ctx context.Context) (used, limit float64, err error) {
	m, err := l.readMemory(ctx)
	return m.used, m.max, err
}

func (l *Ledger) readMemory(ctx context.Context) (memoryUse, error) {
	info := l.db.Redis.InfoMap(ctx, "memory")
	if info.Err() != nil && !db.IsReply(info.Err()) {
		return memoryUse{}, db.Unavailable(info.Err())
	}
	item := func(name string) float64 {
		n, _ := strconv.ParseFloat(info.Item("Memory", name), 64)
		return n
	}
	return memoryUse{item("used_memory"), item("maxmemory"), item("total_system_memory")}, nil
}

// takeMemory counts a write of that many bytes, and returns the room and how much of it was in use before.
func (l *Ledger) takeMemory(ctx context.Context, bytes float64, shared bool) (used, room float64, err error) {
	m := &l.memory
	m.Lock()
	// Other processes write too, so the less is free, the sooner it is read again.
	room = m.last.room(shared)
	trusted := min(room/35, max(0, room-m.last.used)/10)
	stale := time.Since(m.readAt) > 250*time.Millisecond || (room > 0 && m.written > trusted)
	m.Unlock()
	if stale {
		read, err := l.readMemory(ctx)
		if err != nil {
			return 0, 0, err
		}
		m.Lock()
		m.last, m.readAt, m.written = read, time.Now(), 0
		m.Unlock()
	}
	m.Lock()
	defer m.Unlock()
	used = m.last.used + m.written
	m.written += bytes
	return used, m.last.room(shared), nil
}

// Reserve refuses a caller's write of about that size when Redis is nearly full, or the caller has its share of it.
func (l *Ledger) Reserve(ctx context.Context, caller string, size int64) error {
	if size <= 0 {
		return nil
	}
	bytes, shared := float64(size*UnitBytes), l.HasCallers(ctx)
	used, room, err := l.takeMemory(ctx, bytes, shared)
	if err != nil || room == 0 {
		return err
	}
	if err = l.checkMemory(ctx, caller, bytes, used, room, shared); err != nil {
		l.memory.Lock()
		l.memory.written = max(0, l.memory.written-bytes)
		l.memory.Unlock()
	}
	return err
}

func (l *Ledger) checkMemory(ctx context.Context, caller string, bytes, used, room float64, shared bool) error {
	left := room - used - bytes
	switch {
	case left >= 0 && (!shared || mayTake(used+bytes, left)): // even if all were this caller's, so that need not be read
		return nil
	case !shared:
		return errMemoryFull
	}
	has, err := l.BytesOf(ctx, caller)
	switch has = min(has, used); {
	case err != nil:
		return err
	case mayTake(has+bytes, left):
		return nil
	case left < 0 && has < used/2: // it is not this caller that has filled Redis
		return errMemoryFull
	}
	return l.refuse(ctx, caller, memoryRoom)
}

// ReserveCap is Reserve for a cap on a batch that does not exist yet.
func (l *Ledger) ReserveCap(ctx context.Context, a admission.Account) error {
	if !l.HasCallers(ctx) {
		return nil
	}
	return l.Reserve(ctx, ownerOf(a), capSize)
}
