//go:build unix

package subprocess

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/redact"
)

const (
	maxOutput  = 1 << 20
	keptErrors = 64 << 10
)

// ErrNotFound is Run's error for a program that does not exist.
var ErrNotFound = errors.New("was not found")

// ErrTooMuchOutput is Run's error for a program that it has ended for that. The output holds what came first.
var ErrTooMuchOutput = fmt.Errorf("printed more than %d MiB", maxOutput>>20)

// Setting is where a program runs.
type Setting struct {
	// Root becomes its root directory, unless it is empty or "/".
	Root string
	// Env holds NAME=value pairs.
	Env []string
}

// Output is what a program printed. It may hold secrets.
type Output struct {
	Stdout []byte
	// LastError is the last line of standard error.
	LastError redact.Text
}

// Run runs a program without input, until it exits or ctx ends. No process of
// its group outlives the call. An error is written to follow the program's name, and
// quotes none of its output.
func Run(ctx context.Context, setting Setting, name string, args ...string) (Output, error) {
	running, stop := context.WithCancel(ctx)
	defer stop()
	stdout, stderr := &cappedBuffer{overflow: stop}, &tailBuffer{}
	cmd := exec.CommandContext(running, name, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = setting.Env, stdout, stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if setting.Root != "" && setting.Root != "/" {
		// A working directory outside the new root would lead back out of it.
		cmd.SysProcAttr.Chroot, cmd.Dir = setting.Root, "/"
	}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 250 * time.Millisecond // A child of the program may hold the pipes open.

	orphans.pause()
	defer orphans.resume()
	if err := cmd.Start(); errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return Output{}, ErrNotFound
	} else if errors.Is(err, syscall.EPERM) && cmd.SysProcAttr.Chroot != "" {
		return Output{}, fmt.Errorf("cannot be started inside %s without the capability SYS_CHROOT", setting.Root)
	} else if err != nil {
		return Output{}, fmt.Errorf("cannot be started: %w", cmp.Or(errors.Unwrap(err), err)) // err quotes the name.
	}
	_ = cmd.Wait() // ProcessState has all that matters
	_ = cmd.Cancel()
	reapGroup(cmd.Process.Pid)

	output := Output{Stdout: stdout.data, LastError: redact.Quote(stderr.lastLine())}
	switch {
	case stdout.full:
		return Output{Stdout: stdout.data}, ErrTooMuchOutput
	case cmd.ProcessState != nil && cmd.ProcessState.Success():
		return output, nil
	case ctx.Err() != nil:
		return output, errors.New("did not finish in time")
	}
	return output, fmt.Errorf("failed (%s)", cmd.ProcessState)
}

// reapGroup collects the orphans of a killed group, which PID 1 inherits.
func reapGroup(group int) {
	for {
		if _, err := syscall.Wait4(-group, nil, 0, nil); err != nil && !errors.Is(err, syscall.EINTR) {
			return
		}
	}
}

// A tailBuffer keeps the last keptErrors bytes.
type tailBuffer struct {
	data []byte
	cut  bool
}

func (b *tailBuffer) Write(p []byte) (int, error) {
	b.data = append(b.data, p...)
	if excess := len(b.data) - keptErrors; excess > 0 {
		b.data, b.cut = slices.Delete(b.data, 0, excess), true
	}
	return len(p), nil
}

// lastLine returns nothing for a line that has lost its start, since that start
// may be what marks the rest as a secret.
func (b *tailBuffer) lastLine() string {
	lines := strings.TrimSpace(string(b.data))
	start := strings.LastIndexByte(lines, '\n') + 1
	if start == 0 && b.cut {
		return ""
	}
	return lines[start:]
}

// A cappedBuffer calls overflow when it is given more than maxOutput.
type cappedBuffer struct {
	data     []byte
	full     bool
	overflow func()
}

func (b *cappedBuffer) Write(p []byte) (int, error) {
	if len(b.data)+len(p) > maxOutput {
		b.full = true
		b.overflow()
		return 0, errors.New("too much output")
	}
	b.data = append(b.data, p...)
	return len(p), nil
}
