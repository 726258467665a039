package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/procfs"

	"github.com/sumeq/sumeq/internal/base/repeat"
)

// Scenarios mostly wait, so many run at once. But on a machine that is full they would measure
// each other. So the next one starts only while less than roomyLoad of the CPU is in use.
const roomyLoad = 0.55

// A loadMeter notes each second's share of the machine's CPU that was in use.
type loadMeter struct {
	mu      sync.Mutex
	seconds []float64
}

// watch measures until ctx ends.
func (m *loadMeter) watch(ctx context.Context) {
	proc := must(procfs.NewDefaultFS())
	idle := func() (seconds float64, cores int) {
		stat := must(proc.Stat())
		return stat.CPUTotal.Idle + stat.CPUTotal.Iowait, len(stat.CPU)
	}
	for {
		began := time.Now()
		before, cores := idle()
		if !repeat.Sleep(ctx, time.Second) {
			return
		}
		after, _ := idle()
		m.mu.Lock()
		m.seconds = append(m.seconds, 1-(after-before)/float64(cores)/time.Since(began).Seconds())
		m.mu.Unlock()
	}
}

// awaitRoom waits until the last three seconds have been roomy on average.
func (m *loadMeter) awaitRoom() {
	for {
		time.Sleep(2 * time.Second) // so that the last start has shown its load
		if seconds := m.measured(); mean(seconds[max(0, len(seconds)-3):]) < roomyLoad {
			return
		}
	}
}

// busiest is the load of the busiest ten seconds.
func (m *loadMeter) busiest() (load float64) {
	for seconds := range slices.Chunk(m.measured(), 10) {
		load = max(load, mean(seconds))
	}
	return load
}

// summary is the paragraph that goes under a table.
func (m *loadMeter) summary() string {
	return fmt.Sprintf("\nThe machine's CPU was %.0f%% busy on average, and %.0f%% in its busiest ten seconds.\n",
		100*mean(m.measured()), 100*m.busiest())
}

func (m *loadMeter) measured() []float64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.seconds)
}

func mean(values []float64) (sum float64) {
	for _, v := range values {
		sum += v / float64(len(values))
	}
	return sum
}
