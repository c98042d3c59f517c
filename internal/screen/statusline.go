package screen

import (
	"fmt"
	"io"
	"sync"
	"time"
)

const (
	// quietTime is how long work may take without any sign of progress.
	quietTime = time.Second
	redrawing = 200 * time.Millisecond
)

// A StatusLine shows on a terminal how far long work has come, and leaves no trace. Anywhere else it writes nothing.
type StatusLine struct {
	out      io.Writer
	terminal Terminal

	mu    sync.Mutex
	text  string
	shown int // This is the length of what is on the terminal.
	timer *time.Timer
	ended bool
}

// NewStatusLine returns a StatusLine whose time begins at the first Set.
func NewStatusLine(out io.Writer) *StatusLine { return &StatusLine{out: out, terminal: For(out)} }

// Set replaces the text, which must be safe to print.
func (l *StatusLine) Set(text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text = text
	if l.timer == nil && l.terminal.Interactive {
		l.timer = time.AfterFunc(quietTime, l.draw)
	}
}

func (l *StatusLine) draw() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended {
		return
	}
	text := l.text
	if width := l.terminal.Width; width > 0 && len(text) >= width {
		text = text[:width-1]
	}
	l.replace(text)
	l.timer.Reset(redrawing)
}

// End erases the line.
func (l *StatusLine) End() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended = true
	if l.shown > 0 {
		l.replace("")
	}
}

// replace leaves the cursor at the start of the line, and needs no escape sequence.
func (l *StatusLine) replace(text string) {
	_, _ = fmt.Fprintf(l.out, "%-*s\r", l.shown, text)
	l.shown = len(text)
}
