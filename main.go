// Kubelet-ready says whether a kubelet's credential works, and why not.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/kubelet-ready/kubelet-ready/internal/cli"
)

// version is set by a release build, with -ldflags "-X main.version=...".
var version string

func main() {
	// PID 1 gets no default action for a signal, so each needs a handler.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	// A write to a closed pipe must fail, not kill. Unlike signal.Ignore, a
	// handler is not inherited by the command that wait runs.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, cancel := context.WithCancelCause(context.Background())
	go func() { cancel(cli.Signal((<-signals).(syscall.Signal))) }()

	os.Exit(cli.Run(ctx, version, os.Args, os.Stdout, os.Stderr))
}
