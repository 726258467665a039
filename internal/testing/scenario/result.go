package scenario

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// Never is the time of something that did not happen before the end.
const Never = time.Duration(math.MaxInt64)

// A Job is one line of Sume's ledger. Its times are from the start of the run.
type Job struct {
	// ID is the request's, or empty for another application's job.
	ID                      string
	Created, Started, Ended time.Duration
}

// A Result is what Sume saw of a run.
type Result struct {
	Scenario
	Jobs []Job
	// Refusals are the times of the sends that Sume refused.
	Refusals []time.Duration
	// PastLimit counts those among them that were for the plan or the rate limit. Only a virtual run sets it.
	PastLimit int
	// WindowsFrom is when the first window of Sume's write budget began. It may be before the start.
	WindowsFrom time.Duration
}

func (r Result) jobsOf(work string) []Job {
	return slices.DeleteFunc(slices.Clone(r.Jobs), func(j Job) bool { w, n := r.WorkOf(j.ID); return n < 0 || w.Name != work })
}

func runTime(jobs []Job, from, to time.Duration) (total time.Duration) {
	for _, j := range jobs {
		if j.Started < to && j.Ended > from {
			total += min(j.Ended, to) - max(j.Started, from)
		}
	}
	return total
}

// Busy is the time that jobs ran, over the time that the plan's slots offered.
func (r Result) Busy() float64 {
	var ran, offered time.Duration
	span := func(from, to time.Duration, slots int) {
		capacity := time.Duration(slots) * (to - from)
		ran, offered = ran+min(runTime(r.Jobs, from, to), capacity), offered+capacity // jobs run on for a while after a limit falls
	}
	half := max(r.WarmUp, r.Length/2)
	span(r.WarmUp, half, r.Sume.Running)
	span(half, r.Length, cmp.Or(r.LaterRunning, r.Sume.Running))
	return float64(ran) / float64(offered)
}

// FullAgainAfter is how long after a time the slots were last under 90% busy in some second, within the next minute.
func (r Result) FullAgainAfter(t time.Duration) (took time.Duration) {
	for end := t + time.Second; end <= min(t+time.Minute, r.Length); end += time.Second {
		if runTime(r.Jobs, end-time.Second, end) < time.Duration(r.Sume.Running)*time.Second*9/10 {
			took = end - t
		}
	}
	return took
}

// Share is one work's part of the time that all jobs ran.
func (r Result) Share(work string) float64 {
	return float64(runTime(r.jobsOf(work), r.WarmUp, r.Length)) / float64(runTime(r.Jobs, r.WarmUp, r.Length))
}

// WritesUsed is the jobs bought over the write budget, in all the whole windows from the start.
func (r Result) WritesUsed() float64 {
	windows := (r.Length - r.WindowsFrom) / time.Minute
	jobs := slices.DeleteFunc(slices.Clone(r.Jobs), func(j Job) bool { return j.Created >= r.WindowsFrom+windows*time.Minute })
	return float64(len(jobs)) / float64(int(windows)*cmp.Or(r.Sume.Writes, 1200))
}

// RefusalsBefore counts the refused sends from the start until a time.
func (r Result) RefusalsBefore(t time.Duration) int {
	n, _ := slices.BinarySearch(r.Refusals, t)
	return n
}

// RefusalsPer100 counts the refused sends for each hundred jobs, from the start.
func (r Result) RefusalsPer100() float64 {
	ours := slices.DeleteFunc(slices.Clone(r.Jobs), func(j Job) bool { return j.ID == "" || j.Created >= r.Length })
	return 100 * float64(r.RefusalsBefore(r.Length)) / float64(len(ours))
}

// eachUrgent calls f with the times at which each high request was enqueued and its job started.
func (r Result) eachUrgent(f func(enqueued, started time.Duration)) {
	started := map[string]time.Duration{}
	for _, j := range r.jobsOf(Urgent) {
		started[j.ID] = j.Started
	}
	w, _ := r.WorkOf(Urgent + "-0")
	for n := range w.Count {
		if at := w.EnqueuedAt(n); at >= r.WarmUp {
			f(at, cmp.Or(started[w.ID(n)], Never))
		}
	}
}

// UrgentWait is a quantile of the times from a high request's enqueue to its job's start.
func (r Result) UrgentWait(q float64) time.Duration {
	var waits []time.Duration
	r.eachUrgent(func(enqueued, started time.Duration) {
		if started != Never {
			started -= enqueued
		}
		waits = append(waits, started)
	})
	return Quantile(waits, q)
}

// UrgentTurnovers is the median number of jobs that ended while a high request waited to start.
func (r Result) UrgentTurnovers() int {
	var counts []int
	r.eachUrgent(func(enqueued, started time.Duration) {
		ended := slices.DeleteFunc(slices.Clone(r.Jobs), func(j Job) bool { return j.Ended == Never || j.Ended <= enqueued || j.Ended > started })
		counts = append(counts, len(ended))
	})
	return Quantile(counts, 0.5)
}

// Stretch is how long a work took from its enqueue to its last job's end, over the time that
// its jobs need in order on half of the plan's slots. It is infinite if the work did not finish.
func (r Result) Stretch(work string) float64 {
	w, _ := r.WorkOf(work + "-0")
	jobs := r.jobsOf(work)
	if len(jobs) < w.Count || slices.ContainsFunc(jobs, func(j Job) bool { return j.Ended == Never }) {
		return math.Inf(1)
	}
	freeAt := make([]time.Duration, r.Sume.Running/2)
	for n := range w.Count {
		slices.Sort(freeAt)
		freeAt[0] += r.Plan(w.ID(n)).Time
	}
	last := slices.MaxFunc(jobs, func(a, b Job) int { return cmp.Compare(a.Ended, b.Ended) })
	return float64(last.Ended-w.At) / float64(slices.Max(freeAt))
}

// Quantile returns the value that a share q of the values do not exceed.
func Quantile[T cmp.Ordered](values []T, q float64) T {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1)+0.5)]
}
