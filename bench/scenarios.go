package main

import (
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sumeq/sumeq/internal/testing/scenario"
)

// A line is one row of a table: a scenario, and how to put a run of it in a cell.
type line struct {
	scenario.Scenario
	cell func(scenario.Result) string
}

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }

func wait(d time.Duration) string {
	if d == scenario.Never {
		return "never"
	}
	return fmt.Sprintf("%.2f s", d.Seconds())
}

func backlogLines() (lines []line) {
	cell := func(use func(scenario.Result) float64) func(scenario.Result) string {
		return func(r scenario.Result) string {
			return fmt.Sprintf("%s / %.1f / %s", percent(use(r)), r.RefusalsPer100(), wait(r.UrgentWait(0.5)))
		}
	}
	for _, s := range scenario.SlotBound() {
		lines = append(lines, line{s, cell(scenario.Result.Busy)})
	}
	for _, s := range scenario.WriteBound() {
		lines = append(lines, line{s, cell(scenario.Result.WritesUsed)})
	}
	return lines
}

func urgentCell(r scenario.Result) string {
	return fmt.Sprintf("%s / %s / %s", percent(r.Busy()), wait(r.UrgentWait(0.5)), wait(r.UrgentWait(0.95)))
}

func turnoversCell(r scenario.Result) string {
	return fmt.Sprintf("%s / %d turnovers", percent(r.Busy()), r.UrgentTurnovers())
}

func sharingLines() []line {
	healthy := func(r scenario.Result) string {
		return fmt.Sprintf("%s / %d refused", percent(r.Busy()), r.RefusalsBefore(time.Minute))
	}
	return []line{
		{scenario.UrgentBehindVideos(time.Minute, 3*time.Minute), urgentCell},
		{scenario.UrgentBehindVideos(5*time.Minute, 3*time.Minute), urgentCell},
		{scenario.UrgentAfterQuiet(time.Minute, 2*time.Minute, 1), turnoversCell},
		{scenario.ModelDown(), healthy},
		{scenario.ModelRetired(), healthy},
		{scenario.ModelSits(), healthy},
		{scenario.SecondBatch(), func(r scenario.Result) string {
			if stretch := r.Stretch(scenario.Second); !math.IsInf(stretch, 0) {
				return fmt.Sprintf("%s / %.2f×", percent(r.Busy()), stretch)
			}
			return percent(r.Busy()) + " / never"
		}},
		{scenario.ImagesBesideVideos(), func(r scenario.Result) string {
			return fmt.Sprintf("%s / %s", percent(r.Busy()), percent(r.Share(scenario.Second)))
		}},
	}
}

func benchBacklog() {
	compare("Under a backlog: slots busy (or writes used) / refusals per 100 jobs / median wait of a high request", backlogLines(), contenders())
}

func benchUrgent() {
	busy := func(r scenario.Result) string { return percent(r.Busy()) }
	compare("Urgent starts behind images: slots busy / a high request's median wait / its 95th percentile", []line{
		{scenario.UrgentBehindImages(true), urgentCell}, {scenario.OnlyImages(true), busy},
		{scenario.UrgentBehindImages(false), urgentCell}, {scenario.OnlyImages(false), busy},
		{scenario.WebhooksStop(), func(r scenario.Result) string {
			return fmt.Sprintf("%s / full again after %s", busy(r), wait(r.FullAgainAfter(r.WebhooksEnd)))
		}},
	}, contenders())
}

func benchSharing() {
	compare("Mixed work: slots busy / the row's own figures", sharingLines(), contenders())
}

// compare runs each line with each contender, and on the virtual clock.
func compare(title string, lines []line, contenders []contender) {
	lines = slices.DeleteFunc(lines, func(l line) bool { return !regexp.MustCompile(*only).MatchString(l.Name) })
	var load loadMeter
	watching, stop := context.WithCancel(ctx)
	defer stop()
	go load.watch(watching)
	room := semaphore.NewWeighted(int64(*processes))
	columns, cells := []string{"Scenario"}, make([][]string, len(lines))
	var runs sync.WaitGroup
	for column, c := range contenders {
		columns = append(columns, c.name)
		for i, l := range lines {
			if cells[i] == nil {
				cells[i] = make([]string, len(contenders))
			}
			weight := int64(min(max(1, c.processes), *processes))
			check(room.Acquire(ctx, weight))
			load.awaitRoom()
			runs.Go(func() { defer room.Release(weight); cells[i][column] = l.cell(play(l.Scenario, c)) })
		}
		if c.name == plainFleet.name { // its retries fill the machine
			runs.Wait()
		}
	}
	runs.Wait()
	machine := load.summary()
	header(title, append(columns, "Virtual clock")...)
	for i, l := range lines {
		row(slices.Concat([]string{l.Name}, cells[i], []string{l.cell(new(scenario.Virtual).Run(l.Scenario))})...)
	}
	fmt.Print(machine)
}

func benchVirtual() {
	header("On the virtual clock alone", "Scenario", "Length", "Result")
	for _, videoTime := range []time.Duration{time.Minute, 5 * time.Minute} {
		for _, l := range []line{
			{scenario.UrgentBehindVideos(videoTime, time.Hour), urgentCell},
			{scenario.UrgentAfterQuiet(videoTime, time.Hour, 21), turnoversCell},
		} {
			row(l.Name, fmt.Sprintf("%.0f h", l.Length.Hours()), l.cell(new(scenario.Virtual).Run(l.Scenario)))
		}
	}
}
