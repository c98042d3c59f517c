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
	"strings"
	"syscall"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/hostfs"
	"github.com/kubelet-ready/kubelet-ready/internal/screen"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

var errMainDied = errors.New("the main process has died")

func (c *command) wait(parent context.Context, stdout io.Writer) int {
	ctx, cancel := context.WithCancelCause(parent)
	defer cancel(nil)
	if c.mainPID != 0 {
		watchProcess(ctx, c.mainPID, func() { cancel(errMainDied) })
	}
	report, err := probe.Wait(ctx, c.Options)
	if c.output == "json" && !c.print(stdout, asJSON(report)) {
		return exitFailure
	}

	what, status := "gave up", exitFailure
	switch signal, ok := signalled(ctx); {
	case ok:
		what, status = "stopped by a "+signal.Error(), exitSignal+int(signal)
	case errors.Is(context.Cause(ctx), errMainDied):
		// The kubelet's own last words are the ones to read, and this line recurs with each crash.
		c.Logger.Error(fmt.Sprintf("gave up: the main process %d has died", c.mainPID), "reason", report.Reason, "hint", "run kubelet-ready doctor")
		return exitFailure
	case errors.Is(err, context.DeadlineExceeded):
		what, status = "timed out after "+c.Timeout.String(), exitTimeout
	case err == nil && len(c.then) > 0:
		return c.runThen(report)
	case err == nil:
		return exitOK
	}
	c.lastWords(what, report)
	return status
}

// lastWords logs the line that ends up in a journal or a termination message.
func (c *command) lastWords(what string, r probe.Report) {
	if c.progress != nil {
		c.progress.End(what, r)
		return
	}
	attrs := []slog.Attr{slog.String("reason", string(r.Reason)), slog.String("message", r.Message)}
	if b := r.Bootstrap; b != nil {
		attrs = append(attrs, slog.String("bootstrap", string(b.State)), slog.String("outlook", screen.Outlook(b)))
	}
	c.Logger.LogAttrs(context.Background(), slog.LevelError, what, append(attrs, slog.String("hint", r.Hint))...)
}

// runThen replaces this process with the command. It returns only on failure.
func (c *command) runThen(r probe.Report) int {
	_ = os.Setenv("KUBECONFIG", filepath.Join(hostfs.Root(c.HostRoot), r.Kubeconfig))
	if r.NodeName != "" {
		_ = os.Setenv("NODE_NAME", r.NodeName)
	}
	path, err := exec.LookPath(c.then[0])
	if err == nil {
		c.logs.flush()
		err = syscall.Exec(path, c.then, os.Environ())
	}
	c.Logger.Error("cannot run the command", "command", c.then[0], "error", err.Error())
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return exitNotFound
	}
	return exitCannotRun
}

// watchProcess calls died once pid has, at once if it is dead already. It polls,
// since pid is no child of this process and old kernels have no pidfd.
func watchProcess(ctx context.Context, pid int, died func()) {
	alive := func() bool {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		state := string(stat[strings.LastIndexByte(string(stat), ')')+1:])
		return !errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) && !strings.HasPrefix(state, " Z")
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
