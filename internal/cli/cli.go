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

	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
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

	switch c.name {
	case "wait":
		return c.wait(ctx, stdout)
	case "check":
		return c.check(ctx, stdout)
	case "serve":
		return c.serve(ctx, resolveVersion(version))
	}
	_, _ = fmt.Fprintf(stdout, "kubelet-ready %s %s %s/%s\n", resolveVersion(version), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return exitOK
}

func resolveVersion(stamped string) string {
	if info, ok := debug.ReadBuildInfo(); stamped == "" && ok {
		return info.Main.Version
	}
	return stamped
}
