// Package cli is the command line of kubelet-ready.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"github.com/kubelet-ready/kubelet-ready/probe"
)

// The exit statuses follow timeout(1) and the shell.
const (
	exitOK        = 0
	exitFailure   = 1
	exitUsage     = 2
	exitTimeout   = 124
	exitCannotRun = 126
	exitNotFound  = 127
	exitSignal    = 128
)

// Signal is the cause with which to cancel Run's context on a signal.
type Signal syscall.Signal

func (s Signal) Error() string { return "signal: " + syscall.Signal(s).String() }

func signalled(ctx context.Context) (Signal, bool) {
	return errors.AsType[Signal](context.Cause(ctx))
}

// Run runs one command and returns its exit status. It owns the process: it
// sets global loggers, and "wait -- COMMAND" does not return.
func Run(ctx context.Context, version string, args []string, stdout, stderr io.Writer) int {
	c, err := parse(args)
	switch {
	case errors.Is(err, pflag.ErrHelp):
		_, _ = io.WriteString(stdout, usage)
		return exitOK
	case err != nil:
		// The mistake can hold anything that was typed.
		line := strings.ReplaceAll(strconv.Quote(err.Error()), `\"`, `"`)
		_, _ = fmt.Fprintf(stderr, "kubelet-ready: %s (see kubelet-ready help)\n", line[1:len(line)-1])
		return exitUsage
	}

	handler := &slog.HandlerOptions{Level: c.logLevel}
	c.Logger = slog.New(slog.NewTextHandler(stderr, handler))
	if c.logFormat == "json" {
		c.Logger = slog.New(slog.NewJSONHandler(stderr, handler))
	}
	// Libraries log what a server sent, and that can hold a token.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	log.SetOutput(io.Discard)
	// Collect at 3 MiB, not 4; any sooner and one attempt would not fit before the
	// first collection. The runtime's own memory grows with its processors.
	debug.SetGCPercent(75)
	if runtime.GOMAXPROCS(0) > 2 {
		runtime.GOMAXPROCS(2)
	}

	return c.supervise(ctx, func() int { return c.run(ctx, resolveVersion(version), stdout) })
}

func (c *command) run(ctx context.Context, version string, stdout io.Writer) int {
	switch c.name {
	case "wait":
		return c.wait(ctx, stdout)
	case "check":
		return c.check(ctx, stdout)
	case "serve":
		return c.serve(ctx, version)
	}
	_, _ = fmt.Fprintf(stdout, "kubelet-ready %s %s %s/%s\n", version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return exitOK
}

// overrun is how long a command may take to end after a signal or its timeout.
const overrun = 5 * time.Second

// supervise stops waiting for a command that is stuck in a read which nothing
// can interrupt, as on a dead network file system.
func (c *command) supervise(ctx context.Context, run func() int) int {
	done := make(chan int, 1)
	go func() { done <- run() }()
	if c.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.Timeout)
		defer cancel()
	}
	select {
	case status := <-done:
		return status
	case <-ctx.Done():
	}
	select {
	case status := <-done:
		return status
	case <-time.After(overrun):
	}
	c.Logger.Error("gave up on a read of the node's files that has hung", "reason", probe.FileUnreadable, "hint", "check the mounts and the kernel log (dmesg)")
	if signal, ok := signalled(ctx); ok {
		return exitSignal + int(signal)
	}
	return exitTimeout
}

func resolveVersion(stamped string) string {
	if info, ok := debug.ReadBuildInfo(); stamped == "" && ok {
		return info.Main.Version
	}
	return stamped
}
