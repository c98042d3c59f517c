package screen

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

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
func (h *Progress) Handle(_ context.Context, record slog.Record) error {
	values := map[string]string{}
	words := []string{record.Message}
	for a := range record.Attrs {
		values[a.Key] = a.Value.String()
		words = append(words, redact.Printable(a.String()))
	}
	p := &page{Terminal: h.Terminal}
	reason, text := values["reason"], cmp.Or(values["outlook"], values["message"])
	switch {
	case reason == string(probe.Ready):
		p.labelled(green, "ready", text)
	case record.Message == "warning":
		p.labelled(yellow, "warning", reason+": "+text)
	case reason != "" && record.Level < slog.LevelError:
		p.labelled(yellow, h.timeLeft(), reason+": "+cmp.Or(text, record.Message))
	default:
		p.labelled(faint, record.Level.String(), strings.Join(words, " "))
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
