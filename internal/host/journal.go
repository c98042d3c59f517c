package host

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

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

// Entry is one line of the journal.
type Entry struct {
	Time time.Time
	Text string
}

// RecentEntries returns the lines that a process has logged within that time, newest first, as far as they fit into
// the output that is kept of a program.
func (m Machine) RecentEntries(ctx context.Context, pid int, within time.Duration) (entries []Entry, _ error) {
	text, err := m.run(ctx, "journalctl", "--boot", "--quiet", "--no-pager", "--output=short-unix", "--reverse", "--all",
		fmt.Sprintf("--since=-%ds", int(within.Seconds())), fmt.Sprintf("_PID=%d", pid))
	if errors.Is(err, subprocess.ErrTooMuchOutput) {
		text, err = text[:strings.LastIndexByte(text, '\n')+1], nil
	}
	for line := range strings.Lines(text) {
		stamp, rest, _ := strings.Cut(line, " ")
		_, message, _ := strings.Cut(rest, "]: ")
		if seconds, err := strconv.ParseFloat(stamp, 64); err == nil {
			entries = append(entries, Entry{time.UnixMicro(int64(seconds * 1e6)), strings.TrimSpace(message)})
		}
	}
	return entries, err
}
