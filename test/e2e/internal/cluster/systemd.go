//go:build e2e

package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// systemdScript gives a user manager the cgroup $1 as its whole hierarchy.
const systemdScript = `
echo $$ >"$1/cgroup.procs"
exec unshare --cgroup --mount --propagation slave sh -ec '
	mount -t cgroup2 cgroup2 /sys/fs/cgroup
	PATH=$PATH:/usr/lib/systemd:/lib/systemd exec systemd --user --log-target=journal --log-level=info'
`

// logDropIn sends the output of each unit to a file.
const logDropIn = "service.d/log.conf"

// Systemd is a real service manager that knows only the units it is given, and
// empty stand-ins for the targets of a boot. It is a user manager, run as root,
// because a system manager would take over the machine.
type Systemd struct {
	tb    testing.TB
	units string
	env   []string
	pid   int
}

// StartSystemd returns once the manager takes commands.
func StartSystemd(tb testing.TB) *Systemd {
	tb.Helper()
	const runtimeDir = "/run/user/0"
	for _, dir := range []string{runtimeDir, "/run/systemd/system"} {
		check(tb, os.MkdirAll(dir, 0o700))
	}
	tb.Cleanup(func() { check(tb, errors.Join(os.RemoveAll(runtimeDir), os.RemoveAll("/run/systemd"))) })
	// Hardened units mount these placeholders, which a system manager would have made.
	check(tb, os.Symlink(runtimeDir+"/systemd/inaccessible", "/run/systemd/inaccessible"))

	// A plain systemctl then talks to this manager.
	check(tb, os.Symlink(runtimeDir+"/systemd/private", "/run/systemd/private"))
	home := tb.TempDir()
	s := &Systemd{tb: tb, units: filepath.Join(home, ".config/systemd/user")}
	s.env = []string{
		"PATH=" + os.Getenv("PATH"),
		"HOME=" + home,
		"XDG_RUNTIME_DIR=" + runtimeDir,
		"SYSTEMD_UNIT_PATH=" + s.units,
	}
	for _, target := range []string{"default", "basic", "paths", "multi-user", "shutdown"} {
		s.Install(target+".target", "[Unit]\n")
	}

	cgroup := newCgroup(tb)
	s.Install(logDropIn, "[Service]\nStandardOutput=append:"+home+"/%n.log\n")
	tb.Cleanup(func() {
		logs, _ := filepath.Glob(home + "/*.service.log")
		for _, log := range logs {
			showOnFailure(tb, log)
		}
	})
	d := newDaemon(tb, home, "systemd")
	receiveJournal(tb, d.log)
	d.start("env", slices.Concat([]string{"-i"}, s.env, []string{"sh", "-ec", systemdScript, "sh", cgroup})...)
	d.await("systemd to take commands", func() bool { return s.Try("is-active", "default.target") == nil })
	s.pid = d.process.Pid
	return s
}

// Beside returns a command line that runs command as on a machine that this
// manager has booted: its cgroups are the only ones to be seen.
func (s *Systemd) Beside(command ...string) []string {
	return append([]string{"nsenter", "--target", strconv.Itoa(s.pid), "--mount", "--cgroup"}, command...)
}

// Install writes a unit or a drop-in, named as under /etc/systemd/system.
func (s *Systemd) Install(name, text string) {
	s.tb.Helper()
	check(s.tb, os.Chmod(WriteFile(s.tb, filepath.Join(s.units, name), []byte(text)), 0o644))
}

// Ctl runs systemctl, which must succeed.
func (s *Systemd) Ctl(args ...string) {
	s.tb.Helper()
	check(s.tb, s.Try(args...))
}

// Try runs systemctl, which may fail.
func (s *Systemd) Try(args ...string) error {
	_, err := s.systemctl(args...)
	return err
}

// Show returns one property of a unit.
func (s *Systemd) Show(unit, property string) string {
	s.tb.Helper()
	value, err := s.systemctl("show", "--value", "--property", property, unit)
	check(s.tb, err)
	return value
}

// Await waits until a property of a unit has the given value.
func (s *Systemd) Await(unit, property, value string) {
	s.tb.Helper()
	Eventually(s.tb, fmt.Sprintf("%s to have %s=%s", unit, property, value), func() bool {
		return s.Show(unit, property) == value
	})
}

func (s *Systemd) systemctl(args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(s.tb.Context(), deadline)
	defer cancel()
	cmd := exec.CommandContext(ctx, "systemctl", append([]string{"--user"}, args...)...)
	cmd.Env = s.env
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return strings.TrimSpace(string(out)), nil
}

// receiveJournal appends systemd's own messages to a file. With no journal to
// talk to, systemd would write them to the machine's console.
func receiveJournal(tb testing.TB, path string) {
	tb.Helper()
	check(tb, os.MkdirAll("/run/systemd/journal", 0o700))
	conn, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: "/run/systemd/journal/socket"})
	check(tb, err)
	tb.Cleanup(func() { _ = conn.Close() })
	log, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	check(tb, err)
	go func() {
		defer func() { _ = log.Close() }()
		entry := make([]byte, 64<<10)
		for {
			n, err := conn.Read(entry)
			if err != nil {
				return
			}
			for line := range strings.Lines(string(entry[:n])) {
				if message, ok := strings.CutPrefix(line, "MESSAGE="); ok {
					_, _ = log.WriteString(message)
				}
			}
		}
	}()
}
