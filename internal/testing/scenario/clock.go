package scenario

import (
	"container/heap"
	"time"
)

// A clock is virtual time: it jumps from one planned action to the next.
type clock struct {
	// start is the time at which nothing had elapsed.
	start   time.Time
	elapsed time.Duration
	planned actions
	count   int
}

var epoch = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

func (c *clock) now() time.Time { return c.start.Add(c.elapsed) }

// day counts the UTC days up to a time.
func day(t time.Time) int64 { return t.Unix() / (24 * 60 * 60) }

func (c *clock) after(wait time.Duration, do func()) {
	c.count++
	heap.Push(&c.planned, action{c.elapsed + max(0, wait), c.count, do})
}

func (c *clock) runUntil(end time.Duration) {
	for len(c.planned) > 0 && c.planned[0].at <= end {
		next := heap.Pop(&c.planned).(action)
		c.elapsed = next.at
		next.do()
	}
	c.elapsed = end
}

type action struct {
	at    time.Duration
	order int
	do    func()
}

// actions is a heap, soonest first.
type actions []action

func (a actions) Len() int      { return len(a) }
func (a actions) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *actions) Push(x any)   { *a = append(*a, x.(action)) }

func (a actions) Less(i, j int) bool {
	return a[i].at < a[j].at || (a[i].at == a[j].at && a[i].order < a[j].order)
}

func (a *actions) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}
