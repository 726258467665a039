package cli

import (
	"cmp"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/sumeq/sumeq/internal/base/logging"
)

// Progress returns a bar on standard error. It shows only on a terminal, and only for several things.
// A total of -1 is unknown.
func (std IO) Progress(what string, total int) *progressbar.ProgressBar {
	return progressbar.NewOptions(cmp.Or(total, 1),
		progressbar.OptionSetWriter(std.Err), progressbar.OptionSetVisibility(total != 0 && total != 1 && logging.IsTerminal(std.Err)),
		progressbar.OptionSetDescription(what), progressbar.OptionShowCount(), progressbar.OptionClearOnFinish(),
		progressbar.OptionThrottle(50*time.Millisecond))
}
