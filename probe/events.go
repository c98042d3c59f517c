package probe

import (
	"context"
	"log/slog"
	"slices"

	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// Event is a change of the verdict or of the bootstrap state, a new warning, or a reminder that Wait is still waiting.
type Event struct {
	Reason  Reason
	Message string
	// Warning is set if Reason is a warning's, and not the verdict's.
	Warning bool
	// Level is the one at which the event is logged.
	Level slog.Level
}

// announce passes an event to the options' Progress, or else logs it with those attributes.
func (o *Options) announce(e Event, logMessage string, attrs ...slog.Attr) {
	if o.Progress != nil {
		o.Progress(e)
		return
	}
	attrs = append([]slog.Attr{slog.String("reason", string(e.Reason))}, attrs...)
	o.Logger.LogAttrs(context.Background(), e.Level, logMessage, attrs...)
}

// An announcer announces how each report differs from the one before.
type announcer struct {
	opts      *Options
	reason    Reason
	bootstrap BootstrapState
	warnings  []Warning
}

func (a *announcer) record(r Report) {
	// Starting lasts a moment, between two states that are worth a line.
	if r.Reason == Starting && a.reason != Ready {
		return
	}
	for _, w := range r.Warnings {
		if !slices.ContainsFunc(a.warnings, func(old Warning) bool { return old.Reason == w.Reason }) {
			a.opts.announce(Event{Reason: w.Reason, Message: w.Message, Warning: true, Level: slog.LevelWarn}, "warning",
				slog.String("message", w.Message), slog.String("hint", w.Hint))
		}
	}
	if r.Reason != a.reason {
		a.announceVerdict(r)
	}
	a.reason, a.warnings = r.Reason, r.Warnings

	if b := r.Bootstrap; b == nil {
		a.bootstrap = ""
	} else if b.State != a.bootstrap {
		a.bootstrap = b.State
		a.opts.announce(Event{Reason: r.Reason, Message: b.Message, Level: slog.LevelWarn}, "still no certificate",
			slog.String("bootstrap", string(b.State)), slog.String("outlook", b.Message), slog.String("hint", r.Hint))
	}
}

func (a *announcer) announceVerdict(r Report) {
	e, message := Event{Reason: r.Reason, Message: r.Message, Level: slog.LevelInfo}, slog.String("message", r.Message)
	switch {
	case r.Ready:
		a.opts.announce(e, "ready", message, slog.String("kubeconfig", redact.Printable(r.Kubeconfig)))
	case a.reason == Ready:
		e.Level = slog.LevelWarn
		a.opts.announce(e, "no longer ready", message, slog.String("hint", r.Hint))
	default:
		a.opts.announce(e, "not ready", message, slog.String("hint", r.Hint))
	}
}
