package probe

import (
	"log/slog"
	"slices"

	"github.com/kubelet-ready/kubelet-ready/internal/redact"
)

// A stateLog logs changes of state, and nothing else.
type stateLog struct {
	log       *slog.Logger
	reason    Reason
	bootstrap BootstrapState
	warnings  []Warning
}

func (s *stateLog) note(r Report) {
	// Starting lasts a moment, between two states that are worth a line.
	if r.Reason == Starting && s.reason != Ready {
		return
	}
	for _, w := range r.Warnings {
		if !slices.ContainsFunc(s.warnings, func(old Warning) bool { return old.Reason == w.Reason }) {
			s.log.Warn("warning", "reason", w.Reason, "message", w.Message, "hint", w.Hint)
		}
	}
	switch {
	case r.Reason == s.reason:
	case r.Ready:
		s.log.Info("ready", "reason", r.Reason, "message", r.Message, "kubeconfig", redact.Printable(r.Kubeconfig))
	case s.reason == Ready:
		s.log.Warn("no longer ready", "reason", r.Reason, "message", r.Message, "hint", r.Hint)
	default:
		s.log.Info("not ready", "reason", r.Reason, "message", r.Message, "hint", r.Hint)
	}
	s.reason, s.warnings = r.Reason, r.Warnings

	if b := r.Bootstrap; b == nil {
		s.bootstrap = ""
	} else if b.State != s.bootstrap {
		s.bootstrap = b.State
		s.log.Warn("still no certificate", "reason", r.Reason, "bootstrap", b.State, "outlook", b.Message, "hint", r.Hint)
	}
}
