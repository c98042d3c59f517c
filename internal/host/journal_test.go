package host

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"
)

// journalSample has each form that a message takes in journalctl's JSON. A real entry has many more fields.
const journalSample = `{"__REALTIME_TIMESTAMP":"1000001","_PID":"7","MESSAGE":"plain"}
{"MESSAGE":[27,91,109],"__REALTIME_TIMESTAMP":"2000000"}
{"__REALTIME_TIMESTAMP":"3000000","MESSAGE":"two\nlines"}
{"__REALTIME_TIMESTAMP":"4000000","MESSAGE":null}
`

func TestJournalEntries(t *testing.T) {
	script := "#!/bin/sh\nexec /bin/cat <<'END'\n" + journalSample + "END\n"
	m := machineWith(t, map[string]string{"/usr/bin/journalctl": script})
	lines, err := m.RecentLines(t.Context(), 7, time.Minute, nil)
	if err != nil || len(lines) != 4 || !lines[0].Time.Equal(time.Unix(1, 1000)) {
		t.Errorf("got %v and %v", lines, err)
	}
	texts, err := m.Journal(t.Context(), "_PID=7")
	if want := []string{"plain", "\x1b[m", "two", "lines", ""}; err != nil || !slices.Equal(texts, want) {
		t.Errorf("got %q and %v", texts, err)
	}
}

func TestRecentLinesKeepsOnlyTheStartOfALongLine(t *testing.T) {
	entries := `{"MESSAGE":"newer"}
{"MESSAGE":"the end"}
{"MESSAGE":"the middle","_LINE_BREAK":"line-max"}
{"MESSAGE":"the start ` + strings.Repeat("x", 48<<10) + `","_LINE_BREAK":"line-max"}
`
	m := machineWith(t, map[string]string{"/usr/bin/journalctl": "#!/bin/sh\nexec /bin/cat <<'END'\n" + entries + "END\n"})
	lines, err := m.RecentLines(t.Context(), 7, time.Minute, nil)
	if err != nil || len(lines) != 2 || lines[0].Text != "newer" || lines[1].Text != "the start " {
		t.Errorf("got %v and %v", lines, err)
	}
}

func TestEndlessJournalLeavesItsFirstLines(t *testing.T) {
	entry, _, _ := strings.Cut(journalSample, "\n")
	m := machineWith(t, map[string]string{"/usr/bin/journalctl": "#!/bin/sh\nexec /usr/bin/yes '" + entry + "'\n"})
	lines, err := m.RecentLines(t.Context(), 7, time.Minute, nil)
	if !errors.Is(err, ErrTooMuchOutput) || len(lines) < 10_000 || lines[len(lines)-1].Text != "plain" {
		t.Errorf("got %d lines and %v", len(lines), err)
	}
}

// However the output is cut into writes, the lines are the same.
func FuzzJournal(f *testing.F) {
	f.Add(journalSample, uint(30))
	f.Add("not JSON\n{\"MESSAGE\":[\"a\",\"b\"]}\n{", uint(0))
	f.Fuzz(func(t *testing.T, output string, cut uint) {
		var whole, pieces journalParser
		cut = min(cut, uint(len(output)))
		_, err := whole.Write([]byte(output))
		_, _ = pieces.Write([]byte(output[:cut]))
		_, _ = pieces.Write([]byte(output[cut:]))
		if err == nil && (!slices.Equal(whole.lines, pieces.lines) || len(whole.lines) != strings.Count(output, "\n")) {
			t.Errorf("got %v and %v", whole.lines, pieces.lines)
		}
	})
}
