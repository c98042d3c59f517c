//go:build e2e

// Package sandbox runs a test binary in network, mount, PID and UTS namespaces
// of its own, where it can act as a node without changing the machine.
//
// Inside, /etc, /opt, /usr/bin and /var/lib show the machine's files but keep
// all writes to themselves, /run, /var/log and the temporary directory start
// empty, the cgroups are read-only, and no other host can be reached.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
)

const (
	// Hostname is the sandbox's host name.
	Hostname = "node-1"
	// Address is the sandbox's one address besides loopback.
	Address = "192.0.2.10"

	stageVariable = "E2E_SANDBOX_STAGE"
	dirVariable   = "E2E_SANDBOX_DIR"
	nameVariable  = "E2E_SANDBOX_MACHINE"

	namespaces = syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS
)

// Run is the body of a TestMain, and returns its exit status. It calls prepare
// on the machine, where the network is, and then tests in a copy of this
// process inside the sandbox. Both get the same scratch directory.
func Run(prepare func(ctx context.Context, dir string) error, tests func(dir string) int) int {
	var (
		status int
		err    error
	)
	switch dir := os.Getenv(dirVariable); os.Getenv(stageVariable) {
	case "tests":
		return tests(dir)
	case "init":
		status, err = runInit(dir)
	default:
		status, err = enter(prepare)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "sandbox:", err)
		return 1
	}
	return status
}

// Inside reports whether this process runs in a sandbox.
func Inside() bool { return os.Getenv(stageVariable) == "tests" }

// Machine returns a command that runs this program, without its arguments, in a further sandbox inside this one. That
// sandbox has the host name, the scratch directory, and no address besides loopback.
func Machine(name, dir string) *exec.Cmd {
	cmd := self(context.Background(), "init", dir)
	cmd.Args, cmd.Env = cmd.Args[:1], append(cmd.Env, nameVariable+"="+name)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: namespaces}
	return cmd
}

// IsMachine reports whether this process was started by Machine.
func IsMachine() bool { return os.Getenv(nameVariable) != "" }

func enter(prepare func(ctx context.Context, dir string) error) (int, error) {
	if os.Geteuid() != 0 {
		return 0, errors.New("only root can make the namespaces that these tests run in")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	dir, err := os.MkdirTemp("", "e2e")
	if err != nil {
		return 0, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	// Some tests run the program as a user other than root.
	if err := os.Chmod(dir, 0o755); err != nil {
		return 0, err
	}
	if err := prepare(ctx, dir); err != nil {
		return 0, err
	}

	// Pdeathsig follows the thread that forked, so that thread has to stay.
	runtime.LockOSThread()
	cmd := self(ctx, "init", dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: namespaces, Pdeathsig: syscall.SIGKILL}
	err = cmd.Run()
	if cmd.ProcessState != nil && cmd.ProcessState.Exited() {
		return cmd.ProcessState.ExitCode(), nil
	}
	return 0, err
}

// runInit is PID 1 of the sandbox. It reaps orphans while the tests run, and
// its exit ends whatever they left running.
func runInit(dir string) (int, error) {
	if os.Getpid() != 1 {
		return 0, fmt.Errorf("%s must not be set by hand", stageVariable)
	}
	if err := isolateFiles(dir); err != nil {
		return 0, err
	}
	if err := isolateNetwork(); err != nil {
		return 0, err
	}
	cmd := self(context.Background(), "tests", dir)
	cmd.Stdin = os.Stdin
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	for {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &status, 0, nil); {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return 0, fmt.Errorf("wait for the tests: %w", err)
		case pid != cmd.Process.Pid:
		case status.Exited():
			return status.ExitStatus(), nil
		default:
			return 0, fmt.Errorf("the tests ended on a signal: %v", status.Signal())
		}
	}
}

func self(ctx context.Context, stage, dir string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "/proc/self/exe", os.Args[1:]...)
	cmd.Args[0] = os.Args[0]
	cmd.Env = append(os.Environ(), stageVariable+"="+stage, dirVariable+"="+dir)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd
}
