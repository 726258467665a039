// Bench measures sumeq beside its baselines, on loopback, and prints Markdown tables.
// It needs redis-server on PATH, and Linux for the figures of CPU and memory.
//
//	go run ./bench               # every part
//	go run ./bench idle faults   # some
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/sumeq/sumeq/internal/base/redisconn"
	"github.com/sumeq/sumeq/internal/testing/rig"
)

var (
	only      = flag.String("only", "", "run only the scenarios, ways in and calls whose name matches this regular expression")
	replicas  = flag.String("replicas", "1,3,10", "fleet sizes")
	baselines = flag.String("baselines", "pool,plain", "baselines for the scenarios")
	processes = flag.Int("processes", 70, "the most worker processes that the scenarios may run at once")
	records   = flag.Int("records", 1_000_000, "records for the release and scale parts")
)

var (
	ctx = context.Background()
	// dir holds the programs, the logs and Redis's data.
	dir string
)

type part struct {
	name string
	run  func()
}

func main() {
	flag.Parse()
	redisconn.Quiet()
	if flag.Arg(0) == plainWorkerArg {
		runPlainWorker()
		return
	}
	parts := []part{
		{"backlog", benchBacklog}, {"urgent", benchUrgent}, {"sharing", benchSharing}, {"virtual", benchVirtual}, {"faults", benchFaults},
		{"caps", benchCaps}, {"neighbours", benchNeighbours}, {"results", benchResults}, {"release", benchRelease},
		{"idle", benchIdle}, {"enqueue", benchEnqueue}, {"throughput", benchThroughput}, {"bytes", benchBytes},
		{"token", benchToken}, {"files", benchFiles}, {"uploads", benchUploads}, {"scale", benchScale},
	}
	var names []string
	for _, p := range parts {
		names = append(names, p.name)
	}
	for _, name := range flag.Args() {
		if !slices.Contains(names, name) {
			log.Fatalf("%q is not one of the parts %v", name, names)
		}
	}
	dir = must(os.MkdirTemp("", "sumeq-bench"))
	defer os.RemoveAll(dir)
	check(rig.Build(dir))
	for _, p := range parts {
		if flag.NArg() == 0 || slices.Contains(flag.Args(), p.name) {
			p.run()
		}
	}
}

// A benchmark that cannot run has nothing to report.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func header(title string, columns ...string) {
	fmt.Printf("\n### %s\n\n", title)
	row(columns...)
	fmt.Println("|" + strings.Repeat("---|", len(columns)))
}

func row(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

func ms(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }

func timed(f func()) time.Duration {
	began := time.Now()
	f()
	return time.Since(began)
}
