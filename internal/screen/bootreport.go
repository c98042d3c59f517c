//go:build linux

package screen

import (
	"strings"

	"github.com/kubelet-ready/kubelet-ready/probe"
)

const (
	// bootReportStart is what to search a serial log for.
	bootReportStart = "kubelet-ready boot report: "
	maxBootReport   = 4096
	// consolePrefix is room for the time, the program's name and its process ID, which the journal puts before each line.
	consolePrefix = 48
)

// BootReport returns doctor's screen for a console: without empty lines, and within 4 KiB.
func BootReport(r probe.Report) string {
	const truncated = "truncated; for the rest, run: kubelet-ready doctor\n"
	// The message alone may be too long, once it has been escaped. No other line is shown in part: it may be a command.
	if limit := maxBootReport / 2; len(r.Message) > limit {
		r.Message = strings.ToValidUTF8(r.Message[:limit], "") + "..."
	}
	var text strings.Builder
	room := maxBootReport - consolePrefix - len(truncated)
	for line := range strings.Lines(bootReportStart + Doctor(r, Terminal{})) {
		if line == "\n" {
			continue
		}
		if room -= consolePrefix + len(line); room < 0 {
			return text.String() + truncated
		}
		text.WriteString(line)
	}
	return text.String()
}
