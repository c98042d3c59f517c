package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

const (
	maxOutput  = 1 << 20
	keptErrors = 64 << 10
)

// ErrProgramNotFound is RunProgram's error for a program that does not exist.
var ErrProgramNotFound = errors.New("was not found")

// ErrTooMuchOutput is RunProgram's error for a program that it has ended for that. The output holds what came first.
var ErrTooMuchOutput = fmt.Errorf("printed more than %d MiB", maxOutput>>20)

// ProgramSetting is where a program runs.
type ProgramSetting struct {
	// Root becomes its root directory, unless it is empty or "/".
	Root string
	// Env holds NAME=value pairs.
	Env []string
	// Stdout, if it is set, takes the program's standard output as it comes. The program is ended once a write fails.
	Stdout io.Writer
}

// ProgramOutput is what a program printed. It may hold secrets.
type ProgramOutput struct {
	Stdout []byte
	// LastError is the last line of standard error.
	LastError redact.Text
}

// RunProgram runs a program without input, until it exits or ctx ends. No process of
// its group outlives the call. An error is written to follow the program's name, and
// quotes none of its output.
func RunProgram(ctx context.Context, setting ProgramSetting, name string, args ...string) (ProgramOutput, error) {
	running, stop := context.WithCancel(ctx)
	defer stop()
	var kept cappedBuffer
	stdout, stderr := &stopOnError{Writer: cmp.Or[io.Writer](setting.Stdout, &kept), stop: stop}, &tailBuffer{}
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
		return ProgramOutput{}, ErrProgramNotFound
	} else if errors.Is(err, syscall.EPERM) && cmd.SysProcAttr.Chroot != "" {
		return ProgramOutput{}, fmt.Errorf("cannot be started inside %s without the capability SYS_CHROOT", setting.Root)
	} else if err != nil {
		return ProgramOutput{}, fmt.Errorf("cannot be started: %w", cmp.Or(errors.Unwrap(err), err)) // err quotes the name.
	}
	_ = cmd.Wait() // ProcessState has all that matters
	_ = cmd.Cancel()
	reapGroup(cmd.Process.Pid)

	output := ProgramOutput{Stdout: kept, LastError: redact.Quote(stderr.lastLine())}
	switch {
	case stdout.err != nil:
		return ProgramOutput{Stdout: kept}, stdout.err
	case cmd.ProcessState != nil && cmd.ProcessState.Success():
		return output, nil
	case ctx.Err() != nil:
		return output, errors.New("timed out")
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

// A cappedBuffer takes at most maxOutput.
type cappedBuffer []byte

func (b *cappedBuffer) Write(p []byte) (int, error) {
	if len(*b)+len(p) > maxOutput {
		return 0, ErrTooMuchOutput
	}
	*b = append(*b, p...)
	return len(p), nil
}

// A stopOnError calls stop when a write fails, and keeps that error.
type stopOnError struct {
	io.Writer
	stop func()
	err  error
}

func (w *stopOnError) Write(p []byte) (n int, _ error) {
	if n, w.err = w.Writer.Write(p); w.err != nil {
		w.stop()
	}
	return n, w.err
}
