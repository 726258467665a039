package main

import (
	"bufio"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/xuri/excelize/v2"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/sumetest"
)

func benchFiles() {
	header("Large files", "Case", "Time", "Peak memory")
	report := func(name string, took time.Duration, peakMB float64) {
		row(name, wait(took), fmt.Sprintf("%.0f MB", peakMB))
	}
	copyLargeArtifact(report)
	readLargeSheets(report)
}

func copyLargeArtifact(report func(string, time.Duration, float64)) {
	w := newWorld(sumetest.Config{Plan: func(string, string) sumetest.Plan { return sumetest.Plan{Cents: 4, Bytes: 1e9} }}, 0)
	defer w.close()
	folder := must(os.MkdirTemp(dir, "saved"))
	defer os.RemoveAll(folder)
	backend := s3mem.New()
	check(backend.CreateBucket("media"))
	s3 := httptest.NewServer(gofakes3.New(backend).Server())
	defer s3.Close()

	for i, to := range []struct{ name, url string }{
		{"a folder", "file://" + folder}, {"a bucket", "s3://media?use_path_style=true&region=us-east-1&endpoint=" + s3.URL},
	} {
		w.startSumeq(1, "SUMEQ_SAVE_URL="+to.url, "AWS_ACCESS_KEY_ID=id", "AWS_SECRET_ACCESS_KEY=secret", "AWS_EC2_METADATA_DISABLED=true")
		id := fmt.Sprint("large", i)
		must(w.client.Enqueue(ctx, sample(id, sumeq.Low)))
		must(w.client.Wait(ctx, id))
		took := timed(func() {
			if !rig.Until(5*time.Minute, func() bool { return must(w.client.Get(ctx, id)).Artifacts[0].Saved != "" }) {
				panic("the artifact was not copied: " + w.workers[i].Log())
			}
		})
		report("A worker copies 1 GB to "+to.name, took, must(w.workers[i].PeakMB()))
		w.workers[i].Kill()
	}
	took, peak := w.command("sumeqctl", "download", "large1", "--to", folder)
	report("`sumeqctl download` of 1 GB", took, peak)
}

func readLargeSheets(report func(string, time.Duration, float64)) {
	w := newWorld(sumetest.Config{}, 0)
	defer w.close()
	path := filepath.Join(dir, "rows")
	defer os.Remove(path)
	enqueue := func(name string, args ...string) {
		took, peak := w.command("enqueue", append([]string{"--file", path, "--kind", "image", "--model", "m"}, args...)...)
		report(name, took, peak)
	}
	writeCSV := func(rows int, prompt func(n int) string) {
		file := must(os.Create(path))
		out := bufio.NewWriter(file)
		fmt.Fprintln(out, "prompt")
		for n := range rows {
			fmt.Fprintln(out, prompt(n))
		}
		check(errors.Join(out.Flush(), file.Close()))
	}

	long := strings.Repeat("word ", 20_000)
	writeCSV(10_000, func(n int) string { return fmt.Sprint(long, n) })
	enqueue("A CSV file of 954 MiB, checked whole", "--limit", "1")
	writeCSV(16_000, func(int) string { return samplePrompt })
	enqueue("16,000 identical rows")
	enqueue("The same rows again, with a new label", "--label", "run=2")

	book := excelize.NewFile()
	defer book.Close()
	check(book.SetSheetRow("Sheet1", "A1", &[]string{"SKU", "Name", "Price"}))
	for n := range 100_000 {
		check(book.SetSheetRow("Sheet1", fmt.Sprint("A", n+2), &[]string{fmt.Sprint("sku-", n), fmt.Sprint("linen jacket ", n), "19.50"}))
	}
	check(os.WriteFile(path, must(book.WriteToBuffer()).Bytes(), 0o600))
	templated := func(prompt string, more ...string) []string {
		return append([]string{"--ignore", "*", "--set", "id={SKU}", "--set", "prompt=" + prompt}, more...)
	}
	enqueue("A workbook of 100,000 rows, quoted", templated("{Name}", "--quote")...)
	enqueue("The workbook, enqueued", templated("{Name}")...)
	enqueue("The workbook, with every prompt replaced", templated("A photo of {Name}", "--replace")...)
}
