package cli

import (
	"bytes"
	"io"
	"time"
)

const (
	queuedLines = 128
	// flushTimeout is all that a stalled log can add to an exit.
	flushTimeout = 250 * time.Millisecond
)

// A logQueue is a writer that never blocks, in front of one that may, such as a
// pipe to a stalled journald. When it is full it drops its oldest line, since
// the newest says how things stand.
type logQueue struct{ entries chan logEntry }

// A logEntry is a line, or a request to be told when the lines before it are out.
type logEntry struct {
	line    []byte
	written chan struct{}
}

func newLogQueue(out io.Writer) *logQueue {
	q := &logQueue{make(chan logEntry, queuedLines)}
	go func() {
		for entry := range q.entries {
			if entry.written != nil {
				close(entry.written)
			} else {
				_, _ = out.Write(entry.line) // There is nowhere to report a failure.
			}
		}
	}()
	return q
}

func (q *logQueue) Write(line []byte) (int, error) {
	q.add(logEntry{line: bytes.Clone(line)})
	return len(line), nil
}

func (q *logQueue) add(entry logEntry) {
	for {
		select {
		case q.entries <- entry:
			return
		default:
		}
		select {
		case <-q.entries:
		default:
		}
	}
}

// flush waits a moment for the queued lines to be written.
func (q *logQueue) flush() {
	written := make(chan struct{})
	q.add(logEntry{written: written})
	select {
	case <-written:
	case <-time.After(flushTimeout):
	}
}
