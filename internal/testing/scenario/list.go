package scenario

import (
	"fmt"
	"strings"
	"time"

	"github.com/sumeq/sumeq/request"
	"github.com/sumeq/sumeq/sumetest"
)

const (
	imageTime = 5 * time.Second
	length    = 3 * time.Minute
	warmUp    = 30 * time.Second
	backlog   = 5000
)

// The names of the works that figures are about.
const (
	Urgent  = "urgent"
	Backlog = "backlog"
	Second  = "second"
)

var largestPlan = sumetest.Config{Running: 40}

func images(name string, count int) Work {
	return Work{Name: name, Priority: request.Low, Count: count, JobTime: imageTime}
}

func videos(jobTime time.Duration, count int) Work {
	return Work{Name: Backlog, Video: true, Priority: request.Low, Count: count, JobTime: jobTime, Staggered: true}
}

// urgent is a high image in each gap, from one time until shortly before another.
func urgent(jobTime, gap, from, until time.Duration) Work {
	return Work{Name: Urgent, Priority: request.High, At: from, Every: gap, Count: int((until-from-warmUp/2)/gap) + 1, JobTime: jobTime}
}

// underBacklog has a low backlog, and high requests at an odd gap, so that they fall in every
// phase of the polls and windows.
func underBacklog(name string, sume sumetest.Config, jobTime time.Duration) Scenario {
	low := images(Backlog, backlog)
	low.JobTime = jobTime
	return Scenario{Name: name, Sume: sume, Length: length, WarmUp: warmUp, Work: []Work{low, urgent(jobTime, 7300*time.Millisecond, warmUp/2, length)}}
}

// SlotBound lists the scenarios in which Sume's running slots are the limit.
func SlotBound() []Scenario {
	with := func(s Scenario, change func(*Scenario)) Scenario { change(&s); return s }
	return []Scenario{
		underBacklog("Largest plan", largestPlan, imageTime),
		with(underBacklog("All jobs equally long", largestPlan, imageTime), func(s *Scenario) { s.Work[0].Even, s.Work[1].Even = true, true }),
		underBacklog("Smallest plan", sumetest.Config{Running: 2, Writes: 120}, imageTime),
		underBacklog("Submits take 10 s", sumetest.Config{Running: 40, SubmitTime: 10 * time.Second}, imageTime),
		underBacklog("Jobs sit queued 10 s", sumetest.Config{Running: 40, StartDelay: 10 * time.Second}, imageTime),
		underBacklog("Another app has half", sumetest.Config{Running: 40, OtherJobs: 20}, imageTime),
		with(underBacklog("Limits fall to 10", largestPlan, imageTime), func(s *Scenario) { s.LaterRunning = 10 }),
		with(underBacklog("Limits rise to 40", sumetest.Config{Running: 10}, imageTime), func(s *Scenario) { s.LaterRunning = 40 }),
		underBacklog("No limit fields", sumetest.Config{Running: 40, HideLimits: true}, imageTime),
	}
}

// WriteBound lists those in which the write budget is the limit.
func WriteBound() []Scenario {
	const short = imageTime / 10
	return []Scenario{
		underBacklog("Writes, fixed window", largestPlan, short),
		underBacklog("Writes, sliding window", sumetest.Config{Running: 40, SlidingWindow: true}, short),
		underBacklog("Writes, sliding, 120", sumetest.Config{Running: 2, Writes: 120, SlidingWindow: true}, short),
		underBacklog("Writes, sliding, no fields", sumetest.Config{Running: 40, SlidingWindow: true, HideLimits: true}, short),
	}
}

// UrgentBehindImages has the largest plan under a backlog, and a high request so often that its median wait is steady.
func UrgentBehindImages(webhooks bool) Scenario {
	s := OnlyImages(webhooks)
	s.Name = strings.Replace(s.Name, "no high traffic", "a high image every 2.3 s", 1)
	s.Work = append(s.Work, urgent(imageTime, 2300*time.Millisecond, warmUp/2, length))
	return s
}

// OnlyImages has the largest plan under a backlog.
func OnlyImages(webhooks bool) Scenario {
	name := "Polls, no high traffic"
	if webhooks {
		name = "Webhooks, no high traffic"
	}
	work := []Work{images(Backlog, backlog)}
	return Scenario{Name: name, Sume: largestPlan, Webhooks: webhooks, Length: length, WarmUp: warmUp, Work: work}
}

// WebhooksStop is UrgentBehindImages with webhooks that stop at half time.
func WebhooksStop() Scenario {
	s := UrgentBehindImages(true)
	s.Name, s.WebhooksEnd = "Webhooks that stop at half time", length/2
	return s
}

// UrgentBehindVideos has a high image every 6 s while videos fill the plan.
func UrgentBehindVideos(videoTime, length time.Duration) Scenario {
	return Scenario{
		Name: fmt.Sprintf("A high image every 6 s, behind %.0f-minute videos", videoTime.Minutes()), Sume: largestPlan, Length: length, WarmUp: warmUp,
		Work: []Work{videos(videoTime, backlog), urgent(imageTime, 6*time.Second, time.Second, length)},
	}
}

// UrgentAfterQuiet has that many high images, each after a quiet spell, while videos fill the plan.
func UrgentAfterQuiet(videoTime, quiet time.Duration, count int) Scenario {
	length := time.Duration(count)*quiet + videoTime
	return Scenario{
		Name: fmt.Sprintf("The first high image after %.0f quiet minutes, behind %.0f-minute videos", quiet.Minutes(), videoTime.Minutes()),
		Sume: largestPlan, Length: length, WarmUp: warmUp,
		Work: []Work{
			videos(videoTime, 50*int(length/videoTime+1)),
			{Name: Urgent, Priority: request.High, At: quiet, Every: quiet, Count: count, JobTime: imageTime},
		},
	}
}

// behindTrouble has healthy work behind 3,000 requests that are in trouble.
func behindTrouble(name string, change func(*Work)) Scenario {
	trouble := images("trouble", 3000)
	change(&trouble)
	return Scenario{Name: name, Sume: largestPlan, Length: length, WarmUp: warmUp, Work: []Work{trouble, images(Backlog, backlog)}}
}

// ModelDown has healthy work behind a model that answers 503.
func ModelDown() Scenario {
	return behindTrouble("Behind 3,000 for a model that is down", func(w *Work) {
		w.Fault = &sumetest.Fault{Status: 503, Code: "provider_capacity_exceeded"}
	})
}

// ModelRetired has healthy work behind a model that Sume does not know.
func ModelRetired() Scenario {
	return behindTrouble("Behind 3,000 for a retired model", func(w *Work) { w.Fault = &sumetest.Fault{Status: 404, Code: "model_not_found"} })
}

// ModelSits has healthy work behind a model whose jobs Sume accepts and does not start.
func ModelSits() Scenario {
	return behindTrouble("Behind 3,000 whose jobs never start", func(w *Work) { w.Sit = 24 * time.Hour })
}

// SecondBatch has a batch of 100 that is enqueued while one of 5,000 runs.
func SecondBatch() Scenario {
	second := images(Second, 100)
	second.At = warmUp
	return Scenario{Name: "A batch of 100 behind one of 5,000", Sume: largestPlan, Length: length, WarmUp: warmUp, Work: []Work{images(Backlog, backlog), second}}
}

// ImagesBesideVideos has a batch of images that is enqueued while one of one-minute videos runs.
func ImagesBesideVideos() Scenario {
	second := images(Second, backlog)
	second.At = 5 * time.Second
	return Scenario{
		Name: "An image batch beside a video batch", Sume: largestPlan, Length: length, WarmUp: 2 * warmUp,
		Work: []Work{videos(time.Minute, backlog), second},
	}
}
