//go:build linux

package cli

import (
	"context"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/screen"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

var bootReportVerb = verb{
	name:  "boot-report",
	short: "Print doctor's verdict, short enough for a console, until the node works",
	long: `Run doctor repeatedly, until the node works. Print its verdict in at most 4 KiB: at first, and then
whenever the cause changes. Print nothing for a node that works. kubelet-ready-boot-report.timer runs this.

Exit status: 0 the node works.`,
	example: "  sudo systemctl enable kubelet-ready-boot-report.timer",
	run:     (*command).bootReport,
}

// The pause between two looks grows, so that a node which stays broken fills no console and burdens no server.
const firstPause, longestPause = 5 * time.Second, 5 * time.Minute

func (c *command) bootReport(ctx context.Context, stdout io.Writer) int {
	var printed string
	started := time.Now()
	for pause := firstPause; ; pause = min(pause+pause/4, longestPause) {
		r, err := c.diagnose(ctx, c.Options)
		switch signal, stopped := signalled(ctx); {
		case stopped:
			return exitSignal + int(signal)
		case err != nil:
			c.Logger.Error("cannot check", "error", err.Error())
			return exitFailure
		case r.Ready:
			return exitOK
		}
		if cause := causeOf(r); cause != printed {
			if status := c.print(stdout, screen.BootReport(r)); status != exitOK {
				return status
			}
			printed = cause
		}
		// Each look at a dead mount leaves a thread behind, so there is no further look while the last one hangs.
		for waits := true; waits; waits = ctx.Err() == nil && host.Stuck(started, 0) != "" {
			select {
			case <-ctx.Done():
			case <-time.After(pause):
			}
		}
	}
}

// causeOf returns a text that stays the same while the cause does. It leaves out each word with a digit, since those
// are times, counts and process IDs.
func causeOf(r probe.Report) string {
	parts := []string{string(r.Reason), r.Message}
	if r.Bootstrap != nil {
		parts = append(parts, string(r.Bootstrap.State))
	}
	for _, fault := range r.Also {
		parts = append(parts, string(fault.Reason))
	}
	return regexp.MustCompile(`\S*\d\S*`).ReplaceAllString(strings.Join(parts, " "), "")
}
