package rig

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
)

// ResidentMB is the memory that the process holds now, in millions of bytes.
func (p *Process) ResidentMB() (float64, error) { return p.memoryMB("VmRSS") }

// PeakMB is the most memory that the process has ever held, in millions of bytes.
func (p *Process) PeakMB() (float64, error) { return p.memoryMB("VmHWM") }

// memoryMB reads one of Linux's memory figures for the process.
func (p *Process) memoryMB(field string) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	match := regexp.MustCompile(field + `:\s*(\d+) kB`).FindSubmatch(status)
	if match == nil {
		return 0, fmt.Errorf("the process has no %s: it has probably ended", field)
	}
	kib, err := strconv.ParseFloat(string(match[1]), 64)
	return kib * 1024 / 1e6, err
}
