package host

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// LogLine is one line of a process's or a unit's log. Its text may hold secrets.
type LogLine struct {
	Time time.Time
	Text string

	// goesOn is set if the line was too long for one entry, so that the next one has more of it.
	goesOn bool
	// monotonic is the time since the boot, which setting the clock does not change.
	monotonic time.Duration
}

// Journal returns the text of the newest lines of this boot that match, oldest first.
func (m Machine) Journal(ctx context.Context, match string) ([]string, error) {
	return m.JournalSince(ctx, match, 0)
}

// JournalSince is Journal without the lines from before one of systemd's monotonic timestamps.
func (m Machine) JournalSince(ctx context.Context, match string, since time.Duration) (texts []string, _ error) {
	lines, err := m.readJournal(ctx, &journalParser{}, "--lines=400", match)
	if err != nil {
		return nil, err
	}
	for _, line := range lines {
		if line.monotonic >= since {
			texts = append(texts, strings.Split(line.Text, "\n")...)
		}
	}
	return texts, nil
}

// A Picker returns the line that an entry of the journal holds, or "" to leave that entry out.
type Picker func(text string) string

// LinesUntil returns what a process has logged up to that time, oldest first.
func (m Machine) LinesUntil(ctx context.Context, pid int, until time.Time, pick Picker) ([]LogLine, error) {
	return m.readJournal(ctx, &journalParser{pick: pick},
		fmt.Sprintf("--until=@%d", until.Unix()), fmt.Sprintf("_PID=%d", pid))
}

// RecentLines returns what a process has logged within that time, newest first. pick may be nil. Of a very long line,
// it has only the start. Beside ErrTooMuchOutput, it returns the newest lines.
func (m Machine) RecentLines(ctx context.Context, pid int, within time.Duration, pick Picker) ([]LogLine, error) {
	lines, err := m.readJournal(ctx, &journalParser{keepsStarts: true, pick: pick},
		"--reverse", fmt.Sprintf("--since=-%ds", int(within.Seconds())), fmt.Sprintf("_PID=%d", pid))
	if err != nil && len(lines) > 0 {
		lines = lines[:len(lines)-1] // It may be the rest of a line whose start was not read.
	}
	return lines, err
}

// readJournal does without --output-fields, which systemd has only from version 236 on.
func (m Machine) readJournal(ctx context.Context, journal *journalParser, args ...string) ([]LogLine, error) {
	args = append([]string{"--boot", "--quiet", "--no-pager", "--output=json", "--all"}, args...)
	err := m.run(ctx, journal, "journalctl", args...)
	return journal.lines, err
}

// A journalParser takes journalctl's JSON as it comes, since the fields that are not needed are most of it.
type journalParser struct {
	// keepsStarts is for entries that come newest first. The rest of a long line could pass for a line of its own, and
	// would use up the room for others.
	keepsStarts bool
	pick        Picker

	lines []LogLine
	// keptLast is set if the last entry is in lines.
	keptLast bool
	// size is about what the lines take. unfinished is the start of the next entry.
	size       int
	unfinished []byte
}

func (j *journalParser) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		j.unfinished = append(j.unfinished, piece...)
		if j.size+len(j.unfinished) > maxOutput {
			return 0, ErrTooMuchOutput
		}
		if bytes.HasSuffix(piece, []byte("\n")) {
			j.add(parseJournalEntry(j.unfinished))
			j.unfinished = j.unfinished[:0]
		}
	}
	return len(p), nil
}

func (j *journalParser) add(line LogLine) {
	const lineOverhead, maxStart = 48, 6 << 10
	if last := len(j.lines) - 1; j.keepsStarts && line.goesOn && j.keptLast {
		j.lines, j.size = j.lines[:last], j.size-len(j.lines[last].Text)-lineOverhead
	}
	if j.pick != nil {
		line.Text = j.pick(line.Text)
	}
	if j.keptLast = j.pick == nil || line.Text != ""; !j.keptLast {
		return
	}
	if j.keepsStarts && len(line.Text) > maxStart {
		// No word is kept in part, since the start of a secret would not be recognized.
		line.Text = strings.Clone(line.Text[:strings.LastIndexByte(line.Text[:maxStart], ' ')+1])
	}
	j.lines, j.size = append(j.lines, line), j.size+len(line.Text)+lineOverhead
}

// parseJournalEntry leaves out a field that it cannot read.
func parseJournalEntry(data []byte) LogLine {
	var entry struct {
		// Both times are in microseconds.
		Realtime  int64           `json:"__REALTIME_TIMESTAMP,string"`
		Monotonic int64           `json:"__MONOTONIC_TIMESTAMP,string"`
		Message   json.RawMessage `json:"MESSAGE"`
		LineBreak string          `json:"_LINE_BREAK"`
	}
	_ = json.Unmarshal(data, &entry)
	var text string
	if json.Unmarshal(entry.Message, &text) != nil {
		var binary []byte // journalctl prints a message with a control character as a list of numbers.
		_ = json.Unmarshal(entry.Message, &binary)
		text = string(binary)
	}
	return LogLine{
		Time: time.UnixMicro(entry.Realtime), Text: text, goesOn: entry.LineBreak == "line-max",
		monotonic: time.Duration(entry.Monotonic) * time.Microsecond,
	}
}
