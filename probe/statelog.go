package probe

import (
	"log/slog"
	"slices"

	"github.com/kubelet-ready/kubelet-ready/internal/progress"
	"github.com/kubelet-ready/kubelet-ready/internal/redact"
)

// A stateLog logs changes of state, and nothing else.
type stateLog struct {
	log       *slog.Logger
	reason    Reason
	bootstrap BootstrapState
	warnings  []Warning
}

func (s *stateLog) record(r Report) {
	// Starting lasts a moment, between two states that are worth a line.
	if r.Reason == Starting && s.reason != Ready {
		return
	}
	for _, w := range r.Warnings {
		if !slices.ContainsFunc(s.warnings, func(old Warning) bool { return old.Reason == w.Reason }) {
			ctx := progress.With(progress.Warning, w.Reason, w.Message)
			s.log.WarnContext(ctx, "warning", "reason", w.Reason, "message", w.Message, "hint", w.Hint)
		}
	}
	if r.Reason != s.reason {
		s.logVerdict(r)
	}
	s.reason, s.warnings = r.Reason, r.Warnings

	if b := r.Bootstrap; b == nil {
		s.bootstrap = ""
	} else if b.State != s.bootstrap {
		s.bootstrap = b.State
		s.log.WarnContext(progress.With(progress.Waiting, r.Reason, b.Message), "still no certificate",
			"reason", r.Reason, "bootstrap", b.State, "outlook", b.Message, "hint", r.Hint)
	}
}

func (s *stateLog) logVerdict(r Report) {
	if r.Ready {
		s.log.InfoContext(progress.With(progress.Ready, r.Reason, r.Message), "ready",
			"reason", r.Reason, "message", r.Message, "kubeconfig", redact.Printable(r.Kubeconfig))
		return
	}
	level, what := slog.LevelInfo, "not ready"
	if s.reason == Ready {
		level, what = slog.LevelWarn, "no longer ready"
	}
	ctx := progress.With(progress.Waiting, r.Reason, r.Message)
	s.log.Log(ctx, level, what, "reason", r.Reason, "message", r.Message, "hint", r.Hint)
}
