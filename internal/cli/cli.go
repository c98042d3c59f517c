// Package cli is the command line of kubelet-ready.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// The exit statuses follow timeout(1) and the shell.
const (
	exitOK         = 0
	exitFailure    = 1
	exitUsage      = 2
	exitCannotTell = 3
	exitTimeout    = 124
	exitCannotRun  = 126
	exitNotFound   = 127
	exitSignal     = 128
	// exitBrokenPipe is what a shell shows for a program whose reader has gone.
	exitBrokenPipe = exitSignal + int(syscall.SIGPIPE)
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

// A runner is a command line that has been understood, and that has work to do.
type runner interface {
	// start returns the exit status. logs is stderr behind a queue.
	start(ctx context.Context, stdout, stderr io.Writer, logs *logQueue) int
}

// A failure is the error of a command that was used correctly.
type failure struct{ error }

// Run runs one command and returns its exit status. The arguments begin with the program's name. It owns the process:
// it sets global loggers and limits, and "wait -- COMMAND" does not return.
func Run(ctx context.Context, version string, args []string, stdout, stderr io.Writer) int {
	logs := newLogQueue(stderr)
	defer logs.flush()
	// Libraries log what a server sent, and that can hold a token.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	log.SetOutput(io.Discard)
	chosen, help, err := parseByName(version, args, stdout, logs)
	_, failed := errors.AsType[failure](err)
	switch {
	case errors.Is(err, errNoCommand):
		return exitUsage
	case failed:
		_, _ = fmt.Fprintf(logs, "kubelet-ready: %s\n", redact.Printable(err.Error()))
		return exitFailure
	case err != nil:
		// The mistake can hold anything that was typed.
		_, _ = fmt.Fprintf(logs, "kubelet-ready: %s (see %s)\n", redact.Printable(err.Error()), help)
		return exitUsage
	case chosen == nil:
		return exitOK
	}
	return chosen.start(ctx, stdout, stderr, logs)
}

// parseByName goes by the name under which the program was started. It also returns the command that shows the help.
func parseByName(version string, args []string, stdout, stderr io.Writer) (_ runner, help string, _ error) {
	switch strings.TrimSuffix(filepath.Base(args[0]), ".exe") {
	case pluginCompleterName:
		args = append([]string{pluginName, cobra.ShellCompRequestCmd}, args[1:]...)
		fallthrough
	case pluginName:
		chosen, err := parseAsPlugin(version, args[1:], stdout)
		return chosen, pluginCommand + " --help", err
	}
	chosen, err := parse(version, args[1:], stdout, stderr)
	return chosen, "kubelet-ready help", err
}

func asJSON[Report any](r Report) string {
	data, _ := json.MarshalIndent(r, "", "  ") // A report holds nothing that can fail.
	return string(data) + "\n"
}
