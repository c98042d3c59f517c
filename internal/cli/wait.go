//go:build linux

package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/screen"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

var waitVerb = verb{
	name:      "wait",
	arguments: " [flags] [-- COMMAND...]",
	short:     "Wait until the credential works; then exit, or run COMMAND",
	long: `Wait until the API server accepts the credential in the kubelet's kubeconfig. Then exit, or run COMMAND
in place of this process. COMMAND gets KUBECONFIG and, where it is known, NODE_NAME.

Exit status: 0 ready; 1 gave up; 124 timed out; 126 COMMAND cannot be run; 127 it was not found.`,
	example: `  sudo kubelet-ready wait --require=node,heartbeat --timeout=5m
  sudo kubelet-ready wait --require=node -- sh -c 'kubectl annotate node "$NODE_NAME" joined=yes'`,
	run: (*command).wait,
}

var errMainDied = errors.New("the main process has died")

func (c *command) wait(parent context.Context, stdout io.Writer) int {
	ctx, cancel := context.WithCancelCause(parent)
	defer cancel(nil)
	if c.mainPID != 0 {
		watchProcess(ctx, c.mainPID, func() { cancel(errMainDied) })
	}
	if c.logFormat == "" && c.terminal.Interactive {
		c.showProgress()
	}
	r, err := probe.Wait(ctx, c.Options)
	if c.output == "json" {
		if status := c.print(stdout, asJSON(r)); status != exitOK {
			return status
		}
	}

	what, status := "gave up", exitFailure
	switch signal, ok := signalled(ctx); {
	case ok:
		what, status = "stopped by a "+signal.Error(), exitSignal+int(signal)
	case errors.Is(context.Cause(ctx), errMainDied):
		// This line comes again with each crash, so it is short: the kubelet's own error is the one to read.
		c.Logger.Error(fmt.Sprintf("gave up: the main process %d has died", c.mainPID),
			"reason", r.Reason, "hint", "run kubelet-ready doctor")
		return exitFailure
	case errors.Is(err, context.DeadlineExceeded):
		what, status = "timed out after "+c.Timeout.String(), exitTimeout
	case err == nil && len(c.commandLine) > 0:
		return c.execCommand(r)
	case err == nil:
		return exitOK
	}
	c.logFailure(what, r)
	return status
}

// showProgress shows a person short lines in place of the log.
func (c *command) showProgress() {
	var deadline time.Time
	if c.Timeout > 0 {
		deadline = time.Now().Add(c.Timeout)
	}
	c.Progress = func(e probe.Event) {
		if e.Level >= c.logLevel {
			_, _ = io.WriteString(c.logs, screen.Progress(e, deadline, c.terminal))
		}
	}
}

// logFailure logs the last line, which is the one that ends up in a journal or a termination message.
func (c *command) logFailure(what string, r probe.Report) {
	if c.Progress != nil {
		_, _ = io.WriteString(c.logs, screen.GaveUp(what, r, c.terminal))
		return
	}
	attrs := []slog.Attr{slog.String("reason", string(r.Reason)), slog.String("message", r.Message)}
	if b := r.Bootstrap; b != nil {
		attrs = append(attrs, slog.String("bootstrap", string(b.State)), slog.String("outlook", screen.BootstrapMessage(b)))
	}
	c.Logger.LogAttrs(context.Background(), slog.LevelError, what, append(attrs, slog.String("hint", r.Hint))...)
}

// execCommand replaces this process with the command. It returns only on failure.
func (c *command) execCommand(r probe.Report) int {
	_ = os.Setenv("KUBECONFIG", filepath.Join(host.AbsRoot(c.HostRoot), r.Kubeconfig))
	if r.NodeName != "" {
		_ = os.Setenv("NODE_NAME", r.NodeName)
	}
	path, err := exec.LookPath(c.commandLine[0])
	if err == nil {
		c.logs.flush()
		err = syscall.Exec(path, c.commandLine, os.Environ())
	}
	c.Logger.Error("cannot run the command", "command", c.commandLine[0], "error", err.Error())
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return exitNotFound
	}
	return exitCannotRun
}

// watchProcess calls died once pid has, at once if it is dead already. It polls,
// since pid is no child of this process and old kernels have no pidfd.
func watchProcess(ctx context.Context, pid int, died func()) {
	alive := func() bool {
		process, _ := host.Local.Process(pid) // /proc may hide it.
		return !errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) && !process.Zombie
	}
	if !alive() {
		died()
		return
	}
	go func() {
		for ctx.Err() == nil && alive() {
			time.Sleep(50 * time.Millisecond)
		}
		if ctx.Err() == nil {
			died()
		}
	}()
}
