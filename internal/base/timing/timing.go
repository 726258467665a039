// Package timing lets a test shorten the fleet's long waits, such as the 12 s that a job may be missing
// from Sume's list. Each wait stays a constant beside its rule, and is read through a Haste.
package timing

import (
	"strconv"
	"time"
)

// A Haste is how many times shorter those waits are. The zero Haste is real time, and no setting changes it.
type Haste int

// Of returns the wait as this fleet keeps it.
func (h Haste) Of(wait time.Duration) time.Duration { return wait / time.Duration(max(1, h)) }

// linked is set by the linker, and only in the programs that the tests build.
var linked string

// Linked returns the Haste that this program was built with.
func Linked() Haste {
	n, _ := strconv.Atoi(linked) // an ordinary build has none, which is real time
	return Haste(n)
}
