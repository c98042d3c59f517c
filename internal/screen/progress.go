//go:build linux

package screen

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/progress"
	"github.com/kubelet-ready/kubelet-ready/internal/redact"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

// Progress is a log handler that shows a wait to a person: one short line for
// each change, with the time left. Advice is kept for the end.
type Progress struct {
	Out      io.Writer
	Terminal Terminal
	Level    slog.Level
	// Deadline is zero for a wait without one.
	Deadline time.Time
}

// Enabled implements slog.Handler.
func (h *Progress) Enabled(_ context.Context, level slog.Level) bool { return level >= h.Level }

// WithAttrs implements slog.Handler. The program adds none.
func (h *Progress) WithAttrs([]slog.Attr) slog.Handler { return h }

// WithGroup implements slog.Handler. The program makes none.
func (h *Progress) WithGroup(string) slog.Handler { return h }

// Handle implements slog.Handler.
func (h *Progress) Handle(ctx context.Context, record slog.Record) error {
	p := &page{Terminal: h.Terminal}
	switch event, ok := progress.From(ctx); {
	case !ok:
		words := []string{record.Message}
		for a := range record.Attrs {
			words = append(words, redact.Printable(a.String()))
		}
		p.labelled(faint, record.Level.String(), strings.Join(words, " "))
	case event.Kind == progress.Ready:
		p.labelled(green, "ready", event.Text)
	case event.Kind == progress.Warning:
		p.labelled(yellow, "warning", event.Reason+": "+event.Text)
	default:
		p.labelled(yellow, h.timeLeft(), event.Reason+": "+event.Text)
	}
	_, err := io.WriteString(h.Out, p.String())
	return err
}

func (h *Progress) timeLeft() string {
	if h.Deadline.IsZero() {
		return "waiting"
	}
	return max(time.Until(h.Deadline), 0).Round(time.Second).String() + " left"
}

// End shows why a wait has failed, and what to do.
func (h *Progress) End(what string, r probe.Report) {
	p := &page{Terminal: h.Terminal}
	p.heading(red, fmt.Sprintf("NOT READY: %s (%s)", r.Reason, what))
	p.indented(r.Message)
	p.advice(r)
	_, _ = io.WriteString(h.Out, p.String())
}

func (p *page) labelled(s style, label, text string) {
	label = fmt.Sprintf("%-10s ", label)
	p.paragraph(p.paint(s, label), len(label), text)
}
