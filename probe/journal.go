package probe

import (
	"log/slog"
	"slices"
)

// A journal logs changes of state, and nothing else.
type journal struct {
	log      *slog.Logger
	reason   Reason
	warnings []Warning
}

func (j *journal) note(r Report) {
	// Starting lasts a moment, between two states that are worth a line.
	if r.Reason == Starting && j.reason != Ready {
		return
	}
	for _, w := range r.Warnings {
		if !slices.ContainsFunc(j.warnings, func(old Warning) bool { return old.Reason == w.Reason }) {
			j.log.Warn("warning", "reason", w.Reason, "message", w.Message, "hint", w.Hint)
		}
	}
	switch {
	case r.Reason == j.reason:
	case r.Ready:
		j.log.Info("ready", "reason", r.Reason, "message", r.Message, "kubeconfig", r.Kubeconfig)
	case j.reason == Ready:
		j.log.Warn("no longer ready", "reason", r.Reason, "message", r.Message, "hint", r.Hint)
	default:
		j.log.Info("not ready", "reason", r.Reason, "message", r.Message, "hint", r.Hint)
	}
	j.reason, j.warnings = r.Reason, r.Warnings
}
