// Package cli is the command line of kubelet-ready.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	"k8s.io/klog/v2"

	"github.com/kubelet-ready/kubelet-ready/internal/redact"
	"github.com/kubelet-ready/kubelet-ready/internal/screen"
	"github.com/kubelet-ready/kubelet-ready/internal/subprocess"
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

// buildVersion returns the version that a release has stamped, or else the module's.
func buildVersion(stamped string) string {
	if info, ok := debug.ReadBuildInfo(); stamped == "" && ok {
		return info.Main.Version
	}
	return stamped
}

// Run runs one command and returns its exit status. It owns the process: it
// sets global loggers and limits, and "wait -- COMMAND" does not return.
func Run(ctx context.Context, version string, args []string, stdout, stderr io.Writer) int {
	logs := newLogQueue(stderr)
	defer logs.flush()
	c, err := parse(version, args, stdout, logs)
	_, failed := errors.AsType[failure](err)
	switch {
	case errors.Is(err, errNoCommand):
		return exitUsage
	case failed:
		_, _ = fmt.Fprintf(logs, "kubelet-ready: %s\n", redact.Printable(err.Error()))
		return exitFailure
	case err != nil:
		// The mistake can hold anything that was typed.
		_, _ = fmt.Fprintf(logs, "kubelet-ready: %s (see kubelet-ready help)\n", redact.Printable(err.Error()))
		return exitUsage
	case c == nil:
		return exitOK
	}
	c.logs = logs
	c.Logger = slog.New(c.logHandler(screen.For(stderr)))
	setUpProcess()
	return c.supervise(ctx, func() int { return c.run(c, ctx, stdout) })
}

func (c *command) logHandler(terminal screen.Terminal) slog.Handler {
	options := &slog.HandlerOptions{Level: c.logLevel}
	switch {
	case c.logFormat == "json":
		return slog.NewJSONHandler(c.logs, options)
	case c.logFormat == "" && c.name == "wait" && terminal.Interactive:
		c.progress = &screen.Progress{Out: c.logs, Terminal: terminal, Level: c.logLevel}
		if c.Timeout > 0 {
			c.progress.Deadline = time.Now().Add(c.Timeout)
		}
		return c.progress
	}
	return slog.NewTextHandler(c.logs, options)
}

func setUpProcess() {
	// Libraries log what a server sent, and that can hold a token.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	log.SetOutput(io.Discard)
	// The first collection comes at 3 MiB, not 4; any sooner and one attempt would not fit before it. Later ones come at
	// 2 MiB, which leaves room for the binary's own pages. The runtime's own memory grows with its processors.
	debug.SetGCPercent(75)
	runtime.AddCleanup(new(*int), func(percent int) { debug.SetGCPercent(percent) }, 50)
	debug.SetMemoryLimit(24 << 20)
	if runtime.GOMAXPROCS(0) > 2 {
		runtime.GOMAXPROCS(2)
	}
	if os.Getpid() == 1 {
		subprocess.ReapOrphans()
	}
}

// gracePeriod is how long a command may take to end after a signal or its timeout.
const gracePeriod = 5 * time.Second

// supervise stops waiting for a command that is stuck where nothing can interrupt
// it: in a read from a dead network file system, or a write to a full pipe.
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
	case <-time.After(gracePeriod):
	}
	if c.printing.Load() {
		c.Logger.Error("gave up on printing the report", "hint", "check the program that reads standard output")
	} else {
		c.Logger.Error("gave up on a read of the node's files that has hung",
			"reason", probe.FileUnreadable, "hint", "check the mounts and the kernel log (dmesg)")
	}
	if signal, ok := signalled(ctx); ok {
		return exitSignal + int(signal)
	}
	return exitTimeout
}
