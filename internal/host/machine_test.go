package host

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
)

// machineWith returns a machine in a directory that holds those files.
func machineWith(t *testing.T, files map[string]string) Machine {
	m := Machine{Root: t.TempDir()}
	for path, text := range files {
		fixture.Must(t, os.MkdirAll(filepath.Dir(m.Path(path)), 0o755))
		fixture.Must(t, os.WriteFile(m.Path(path), []byte(text), 0o755))
	}
	return m
}

func TestThisProcessIsSeenAsItIs(t *testing.T) {
	pid := os.Getpid()
	process, err := Local.Process(pid)
	if err != nil || process.Parent != os.Getppid() || process.Zombie || process.Paused || process.Age > time.Hour {
		t.Errorf("got %+v and %v", process, err)
	}
	executable, err := os.Executable()
	fixture.Must(t, err)
	if !slices.Equal(Local.Command(pid), os.Args) || Local.Executable(pid) != executable ||
		!slices.Contains(Local.PIDs(), pid) {
		t.Errorf("got the command %q of %s", Local.Command(pid), Local.Executable(pid))
	}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	fixture.Must(t, err)
	defer func() { _ = listener.Close() }()
	if owner := Local.PortOwner(listener.Addr().(*net.TCPAddr).Port); owner.PID != pid {
		t.Errorf("the port's owner is %+v", owner)
	}
}

func TestOnlyRootOnTheHostHasAName(t *testing.T) {
	for status, want := range map[string]string{
		"Uid:\t0\t0\t0\t0\nNSpid:\t7\n":    "kubelet",
		"Uid:\t0\t0\t0\t0\n":               "kubelet",
		"Uid:\t1000\t0\t0\t0\nNSpid:\t7\n": "",
		"Uid:\t0\t0\t0\t0\nNSpid:\t7\t1\n": "",
	} {
		m := machineWith(t, map[string]string{"/proc/7/status": "Name:\tkubelet\n" + status})
		if got := m.NameIfHostRoot(7); got != want {
			t.Errorf("%q: got %q", status, got)
		}
	}
}

func TestServiceOfAProcess(t *testing.T) {
	for cgroups, want := range map[string]string{
		"0::/system.slice/containerd.service\n":                                     "containerd.service",
		"2:cpu:/\n1:name=systemd:/system.slice/crio.service\n":                      "crio.service",
		"0::/user.slice/user-0.slice/user@0.service/app.slice/containerd.service\n": "",
	} {
		if got := machineWith(t, map[string]string{"/proc/7/cgroup": cgroups}).ServiceOf(7); got != want {
			t.Errorf("%q: got %q", cgroups, got)
		}
	}
}

func TestMountOfAPath(t *testing.T) {
	m := machineWith(t, map[string]string{"/proc/7/mountinfo": "1 0 8:1 / / rw - ext4 /dev/a rw\n" +
		"2 1 8:2 / /var ro - ext4 /dev/b rw\n" +
		`3 2 8:3 / /var/my\040data rw - ext4 /dev/c rw,emergency_ro` + "\n"})
	mounts, err := m.Mounts(7)
	fixture.Must(t, err)
	for path, want := range map[string]string{
		"/variable": "/ false false", "/var/lib": "/var true false", "/var/my data/x": "/var/my data true true",
	} {
		if got := mounts.Of(path); fmt.Sprint(got.Point, " ", got.ReadOnly, got.WholeReadOnly) != want {
			t.Errorf("%s: got %+v", path, got)
		}
	}
	if got := mounts.Below("/var").Of("/my data/x"); got.Point != "/my data" {
		t.Errorf("below /var, got %+v", got)
	}
}

func TestEveryReadStaysInsideTheRoot(t *testing.T) {
	m := machineWith(t, map[string]string{"/moved/a.log": strings.Repeat("an old line\n", 10_000) + "the last\n"})
	fixture.Must(t, os.Symlink("/moved", m.Path("/logs")))
	fixture.Must(t, os.Symlink(m.Path("/moved"), m.Path("/outside")))
	lines, _, err := m.Tail("/logs/a.log", ShortTail)
	if err != nil || len(lines) >= 10_000 || lines[0] != "an old line" || lines[len(lines)-1] != "the last" {
		t.Errorf("got %d lines and %v", len(lines), err)
	}
	if got := m.Glob("/logs/*.log"); !slices.Equal(got, []string{"/logs/a.log"}) || !m.IsExecutable("/logs/a.log") {
		t.Errorf("got %q", got)
	}
	const outside = "/outside/a.log"
	if _, err := m.ReadFile(outside); err == nil || m.IsFile(outside) || !m.Lacks(outside) || m.Glob("/outside/*") != nil {
		t.Error("a symlink leads out of the root")
	}
}
