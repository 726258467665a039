package store

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/sumeq/sumeq/request"
)

// MemoryShare is the part of maxmemory past which new requests are refused. The
// rest is for the results of those that wait.
const MemoryShare = 0.7

// memoryGuard tracks Redis's free memory, and counts our own writes between readings.
type memoryGuard struct {
	sync.Mutex
	used, limit float64
	readAt      time.Time
	// written is our estimate of what we have added since that reading.
	written float64
}

// Memory returns the bytes that Redis uses and its maxmemory, which is 0 when it has none or does not say.
func (s *Store) Memory(ctx context.Context) (used, limit float64, err error) {
	info := s.rdb.InfoMap(ctx, "memory")
	if info.Err() != nil && !isReply(info.Err()) {
		return 0, 0, Unavailable(info.Err())
	}
	used, _ = strconv.ParseFloat(info.Item("Memory", "used_memory"), 64)
	limit, _ = strconv.ParseFloat(info.Item("Memory", "maxmemory"), 64)
	return used, limit, nil
}

// reserve refuses a write of about that many bytes when Redis is nearly full.
func (s *Store) reserve(ctx context.Context, bytes int) error {
	m := &s.memory
	m.Lock()
	stale := time.Since(m.readAt) > 250*time.Millisecond || (m.limit > 0 && m.written > m.limit/50)
	m.Unlock()
	if stale {
		used, limit, err := s.Memory(ctx)
		if err != nil {
			return err
		}
		m.Lock()
		m.used, m.limit, m.readAt, m.written = used, limit, time.Now(), 0
		m.Unlock()
	}
	m.Lock()
	defer m.Unlock()
	if m.limit > 0 && m.used+m.written+float64(bytes) > m.limit*MemoryShare {
		return fmt.Errorf("%w: Redis would pass %.0f%% of its maxmemory; let the backlog drain, raise maxmemory or shorten SUMEQ_RETENTION",
			request.ErrUnavailable, MemoryShare*100)
	}
	m.written += float64(bytes)
	return nil
}
