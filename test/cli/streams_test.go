package cli

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

func newPipe(t *testing.T) (reader, writer *os.File) {
	reader, writer, err := os.Pipe()
	fixture.Must(t, err)
	t.Cleanup(func() { _ = errors.Join(reader.Close(), writer.Close()) })
	return reader, writer
}

// fullPipe returns a pipe in which the next write blocks.
func fullPipe(t *testing.T) *os.File {
	_, writer := newPipe(t)
	capacity, err := unix.FcntlInt(writer.Fd(), unix.F_GETPIPE_SZ, 0)
	fixture.Must(t, err)
	_, err = writer.Write(make([]byte, capacity))
	fixture.Must(t, err)
	return writer
}

// closedPipe returns a pipe that has no reader, so every write fails.
func closedPipe(t *testing.T) *os.File {
	reader, writer := newPipe(t)
	fixture.Must(t, reader.Close())
	return writer
}

func TestBrokenLogBlocksNothing(t *testing.T) {
	t.Parallel()
	for name, broken := range map[string]func(*testing.T) *os.File{"full": fullPipe, "closed": closedPipe} {
		start := func(t *testing.T, n *fixture.Node, command string, args ...string) *program.Process {
			p := nodeCommand(t, n, command, args...)
			p.Stderr = broken(t)
			return p.Go()
		}
		t.Run(name+"/wait", func(t *testing.T) {
			t.Parallel()
			n, _ := fixture.StandIn(t)
			start(t, n, "wait", "--no-such-flag").Exits(2)
			start(t, n, "wait", "--timeout=50ms").Exits(124)
			gate, withCommand := start(t, n, "wait"), start(t, n, "wait", "--", "sh", "-c", "exit 7")
			n.Join()
			gate.Exits(0)
			withCommand.Exits(7)
		})
		t.Run(name+"/serve", func(t *testing.T) {
			t.Parallel()
			n, _ := fixture.StandIn(t)
			n.Join()
			address := program.FreeAddress()
			p := start(t, n, "serve", "--listen", address, "--log-level=debug", "--interval=1ms")
			s := &program.Sidecar{Process: p, URL: "http://" + address}
			s.Becomes(probe.Ready)
			fixture.Eventually(t, "more lines of log than are queued", func() bool {
				return findNumber(t, s.Answers("/metrics", 200), `duration_seconds_count (\d+)`) > 200
			})
			n.Remove(fixture.Link)
			s.Becomes(probe.CertificateMissing)
			s.Signal(syscall.SIGTERM).Exits(0)
		})
	}
}

func TestBrokenOutputIsNeverSuccess(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	n.Join()
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	fixture.Must(t, err)
	defer func() { _ = full.Close() }()
	// Where the status 1 means a broken node, a failure to print must not pass for one.
	for command, onFullDisk := range map[string]int{"check": 1, "wait": 1, "doctor": 3, "nodes": 3} {
		printTo := func(out *os.File) *program.Process {
			p := program.Command(t, binary, command, "--output=json", "--kubeconfig", n.Path(fixture.Kubeconfig))
			p.Stdout = out
			return p.Go()
		}
		printTo(closedPipe(t)).Exits(128 + int(syscall.SIGPIPE))
		fixture.Contains(t, printTo(full).Exits(onFullDisk).Log.String(), "cannot print the report")
	}

	gate := nodeCommand(t, n, "wait", "--output=json")
	gate.Stdout = fullPipe(t)
	gate.Go().Logs("reason=Ready").Signal(syscall.SIGTERM)
	fixture.Contains(t, gate.Exits(143).Log.String(), "gave up on printing the report")
}

func TestCommandDiesOfABrokenPipeAsUsual(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	n.Join()
	status := nodeCommand(t, n, "wait", "--", "cat", "/proc/self/status").Go().Exits(0).Out.String()
	_, mask, _ := strings.Cut(status, "SigIgn:\t")
	// The mask has 16 hex digits. SIGPIPE is signal 13, which is the lowest bit of the fourth digit from the right.
	if strings.ContainsAny(mask[12:13], "13579bdf") {
		t.Errorf("SIGPIPE is ignored: %s", mask[:16])
	}
}
