//go:build linux

package cli

import (
	"context"
	"io"
	"log/slog"
	"net"
	"syscall"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/health"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

var serveVerb = verb{
	name:  "serve",
	short: "Keep checking the credential; serve /readyz, /status and /metrics",
	long: `Keep checking the credential in the kubelet's kubeconfig, and serve the result over HTTP.

Exit status: 0 on SIGTERM or SIGINT; 1 it cannot listen, or --exit-after has passed.`,
	example: `  sudo kubelet-ready serve
  kubelet-ready serve --host-root=/host --node-name=worker-1 --listen=:10281`,
	run: (*command).serve,
}

func (c *command) serve(parent context.Context, _ io.Writer) int {
	version := buildVersion(c.version)
	listener, err := new(net.ListenConfig).Listen(parent, "tcp", c.listen)
	if err != nil {
		c.Logger.Error("cannot listen", "error", err.Error(),
			"hint", "choose another address with --listen; ss -ltnp shows what holds a port")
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
		c.logFailure("gave up: no usable credential for "+c.GiveUpAfter.String(), last)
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
