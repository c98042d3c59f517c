//go:build linux

package cli

import (
	"context"
	"log/slog"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubelet-ready/kubelet-ready/probe"
)

func TestHungCommandStillEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &command{Options: probe.Options{Timeout: time.Minute, Logger: slog.New(slog.DiscardHandler)}}
		hung := func() int {
			<-t.Context().Done()
			return exitOK
		}
		start := time.Now()
		if got := c.supervise(t.Context(), hung); got != exitTimeout || time.Since(start) != time.Minute+gracePeriod {
			t.Errorf("status %d after %s", got, time.Since(start))
		}
		ctx, cancel := context.WithCancelCause(t.Context())
		cancel(Signal(syscall.SIGTERM))
		if got := c.supervise(ctx, hung); got != 143 {
			t.Errorf("status %d after a signal", got)
		}
	})
}
