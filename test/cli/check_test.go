package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
)

func TestOutcomesOnANodeWithGoodFiles(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	n.Join()
	var outcomes strings.Builder
	for _, tc := range []struct {
		name         string
		heartbeatAge time.Duration
		notReady     string
		command      string
		status       int
		shows        string
	}{
		{"dead kubelet", 3 * time.Hour, "", "check", 0, "but the node may not work"},
		{"dead kubelet", 3 * time.Hour, "", "check --strict", 1, "NOT READY: HeartbeatStale"},
		{"dead kubelet", 3 * time.Hour, "", "check --require=node,heartbeat", 1, "has expired"},
		{"dead kubelet", 3 * time.Hour, "", "doctor", 1, "NODE NOT WORKING"},
		{"clock set back", -time.Hour, "", "check --require=heartbeat", 1, "has expired"},
		{"dead runtime", 0, "runtime is down", "check --strict", 0, "is not Ready: runtime is down"},
		{"dead runtime", 0, "runtime is down", "check --require=node-ready", 1, "runtime is down"},
		{"dead runtime", 0, "runtime is down", "doctor", 1, "runtime is down"},
		{"healthy", 0, "", "check --strict --require=heartbeat,node-ready", 0, "its last heartbeat was"},
		{"healthy", 0, "", "check --offline", 0, "FILES OK"},
		{"healthy", 0, "", "doctor --strict", 0, "not checked: the kubelet cannot be seen"},
		{"healthy", 0, "", "doctor --offline", 3, "CANNOT TELL"},
	} {
		server.Change(func(s *standin.State) {
			s.Registered, s.Heartbeat, s.NotReady = true, time.Now().Add(-tc.heartbeatAge), tc.notReady
		})
		args := strings.Fields(tc.command)
		fixture.Contains(t, nodeCommand(t, n, args[0], args[1:]...).Go().Exits(tc.status).Out.String(), tc.shows)
		outcome := nodeCommand(t, n, args[0], append(args[1:], "--output=json")...).Go().Summary(n.Root)
		fmt.Fprintf(&outcomes, "%s, %s: %s\n", tc.name, tc.command, outcome)
	}
	golden(t, "node-outcomes.txt", outcomes.String())
}

func TestColourOnlyOnATerminal(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	n.Join()
	if strings.Contains(nodeCommand(t, n, "check").Go().Exits(0).Out.String(), "\x1b") {
		t.Error("colour in a pipe")
	}
	for env, want := range map[string]bool{"TERM=xterm": true, "NO_COLOR=1": false, "TERM=dumb": false} {
		screen, terminal := openTerminal(t)
		p := nodeCommand(t, n, "check")
		p.Stdout, p.Env = terminal, append(p.Env, env)
		p.Go().Exits(0)
		fixture.Must(t, terminal.Close())
		text, _ := io.ReadAll(screen) // Reading a closed terminal always ends with EIO.
		if !strings.Contains(string(text), "CREDENTIAL OK") || strings.Contains(string(text), "\x1b[") != want {
			t.Errorf("with %s: %q", env, text)
		}
	}
}

// openTerminal returns a pseudo-terminal. What a program writes to terminal can be read from screen.
func openTerminal(t *testing.T) (screen, terminal *os.File) {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	fixture.Must(t, err)
	t.Cleanup(func() { _ = screen.Close() })
	fixture.Must(t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	fixture.Must(t, err)
	terminal, err = os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|unix.O_NOCTTY, 0)
	fixture.Must(t, err)
	return screen, terminal
}

func TestProxyVariablesAreHonoured(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	// Go never uses a proxy for a loopback address. It does for 0.0.0.0, which also reaches only this machine.
	n.Server.Server, n.Server.TLSServerName = "https://0.0.0.0:1", "localhost"
	n.Join()
	p := nodeCommand(t, n, "check")
	p.Env = append(p.Env, "HTTPS_PROXY="+program.Tunnel(t, server.URL))
	p.Go().Exits(0)
}
