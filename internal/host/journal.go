package host

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/redact"
	"github.com/kubelet-ready/kubelet-ready/internal/subprocess"
)

// Journal returns the newest lines of this boot that match, oldest first.
func (m Machine) Journal(ctx context.Context, match string) ([]string, error) {
	text, err := m.run(ctx, "journalctl", "--boot", "--quiet", "--no-pager", "--output=cat", "--lines=400", match)
	if err != nil {
		return nil, err
	}
	return strings.Split(strings.TrimSpace(text), "\n"), nil
}

// Entry is one line of a log.
type Entry struct {
	Time time.Time
	Text redact.Text
}

// ErrCutShort is the error of RecentLines if only the newest lines fit into the output that is kept of a program.
var ErrCutShort = subprocess.ErrTooMuchOutput

// RecentLines passes each line that a process has logged within that time to each, newest first.
func (m Machine) RecentLines(ctx context.Context, pid int, within time.Duration, each func(time.Time, string)) error {
	text, err := m.run(ctx, "journalctl", "--boot", "--quiet", "--no-pager", "--output=short-unix", "--reverse", "--all",
		fmt.Sprintf("--since=-%ds", int(within.Seconds())), fmt.Sprintf("_PID=%d", pid))
	for line := range strings.Lines(text[:strings.LastIndexByte(text, '\n')+1]) {
		stamp, rest, _ := strings.Cut(line, " ")
		_, message, _ := strings.Cut(rest, "]: ")
		if seconds, err := strconv.ParseFloat(stamp, 64); err == nil {
			each(time.UnixMicro(int64(seconds*1e6)), strings.TrimSpace(message))
		}
	}
	return err
}
