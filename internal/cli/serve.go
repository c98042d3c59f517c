package cli

import (
	"context"
	"log/slog"
	"net"
	"syscall"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/health"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

func (c *command) serve(parent context.Context, version string) int {
	listener, err := new(net.ListenConfig).Listen(parent, "tcp", c.listen)
	if err != nil {
		c.Logger.Error("cannot listen", "error", err.Error(), "hint", "choose another address with --listen; ss -ltnp shows what holds a port")
		return exitFailure
	}
	c.Logger.Info("listening", "address", listener.Addr().String(), "version", version)

	handler := health.NewHandler(version)
	server := health.NewServer(handler)
	server.ErrorLog = slog.NewLogLogger(c.Logger.Handler(), slog.LevelDebug)
	ctx, cancel := context.WithCancelCause(parent)
	go func() { cancel(server.Serve(listener)) }()
	defer func() {
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		if server.Shutdown(grace) != nil {
			_ = server.Close()
		}
	}()

	var last probe.Report
	err = probe.Watch(ctx, c.Options, func(u probe.Update) {
		last = u.Report
		handler.Observe(u)
	})
	if err != nil {
		c.lastWords("gave up: no usable credential for "+c.GiveUpAfter.String(), last)
		return exitFailure
	}
	signal, ok := signalled(ctx)
	if !ok {
		c.Logger.Error("cannot serve", "error", context.Cause(ctx).Error())
		return exitFailure
	}
	c.Logger.Info("stopped by a " + signal.Error())
	if signal != Signal(syscall.SIGTERM) && signal != Signal(syscall.SIGINT) {
		return exitSignal + int(signal)
	}
	return exitOK
}
