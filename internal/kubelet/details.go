package kubelet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Details is all that can be seen of a kubelet. Fields that could not be seen are
// zero. No text in it has been redacted or escaped.
type Details struct {
	Kubelet
	Config
	// NodeName is empty where a cloud provider chooses it.
	NodeName string
	// Age is for how long it has been running.
	Age      time.Duration
	Restarts int
	// Masked is set if systemd may not start it.
	Masked bool
	// Ending is systemd's account of why it does not run, if it was not just stopped.
	Ending string
	// LastError is the line of its log that says why it exited.
	LastError string
	// Environment holds NAME=value settings, which may be secret.
	Environment []string
	// ProxyFile and NameFile are the unit's files that set its HTTPS_PROXY and
	// its --hostname-override.
	ProxyFile, NameFile string
	// DeadRuntime is the container runtime's socket, if nothing listens there.
	DeadRuntime string
}

// Inspect returns nil if the unit is idle while a kubelet runs outside it, as one
// that was started by hand does.
func Inspect(ctx context.Context, k *Kubelet) *Details { return thisMachine.inspect(ctx, k) }

func (m machine) inspect(ctx context.Context, k *Kubelet) *Details {
	if k.State != Running && m.runsOutside(k.Unit) {
		return nil
	}
	u := m.show(ctx, k.Unit)
	d := &Details{Kubelet: *k, Config: m.config(k.Flags), Restarts: u.number("NRestarts"), Masked: u.get("LoadState") == "masked"}
	d.NodeName = k.nodeName()
	d.ProxyFile, d.NameFile = m.fileThatSets(u, "https_proxy="), m.fileThatSets(u, "--hostname-override")
	d.Environment = m.processEnvironment(k.PID, u)
	d.DeadRuntime = m.deadSocket(ctx, d.runtime)
	if k.State == Running {
		d.Age = m.age(cmp.Or(k.PID, u.number("MainPID")))
		return d
	}
	d.Ending = u.ending()
	if failed := cmp.Or(u.get("Result"), "success") != "success"; failed || k.State == CrashLooping {
		d.LastError = m.lastWords(ctx, k.Unit)
	}
	return d
}

// runsOutside looks for a kubelet in a login or in another service, but not in a
// container. It chooses no file, so it may trust more than Find does.
func (m machine) runsOutside(unit string) bool {
	onHost := regexp.MustCompile(`(?m):/(user\.slice/.*|[^/]+\.slice/[^/]+\.service)$`)
	processes, _ := filepath.Glob(m.path("/proc/[0-9]*"))
	return slices.ContainsFunc(processes, func(dir string) bool {
		status, _ := os.ReadFile(filepath.Join(dir, "status"))
		if !isHostKubelet(string(status)) {
			return false
		}
		cgroup, _ := os.ReadFile(filepath.Join(dir, "cgroup"))
		return onHost.Match(cgroup) && !strings.Contains(string(cgroup), "/"+unit)
	})
}

func (f Flags) nodeName() string {
	if inTree := f.cloudProvider != "" && f.cloudProvider != "external"; inTree || f.Kubeconfig == "" {
		return ""
	}
	host, _ := os.Hostname()
	return cmp.Or(f.HostnameOverride, strings.ToLower(strings.TrimSpace(host)))
}

// fileThatSets returns the last of the unit's files that has the setting, in any
// case, outside a comment.
func (m machine) fileThatSets(u unit, setting string) (found string) {
	files := slices.Concat(u["FragmentPath"], splitWords(u.get("DropInPaths")), m.environmentFiles(u))
	for _, file := range files {
		for line := range strings.Lines(strings.ToLower(m.read(file))) {
			if code, _, _ := strings.Cut(line, "#"); strings.Contains(code, setting) {
				found = file
			}
		}
	}
	return found
}

// processEnvironment falls back on what the unit sets.
func (m machine) processEnvironment(pid int, u unit) (settings []string) {
	if environ, _ := os.ReadFile(m.path("/proc", strconv.Itoa(pid), "environ")); len(environ) > 0 {
		return strings.Split(strings.TrimSuffix(string(environ), "\x00"), "\x00")
	}
	settings = []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"} // systemd's own
	for name, value := range m.environment(u) {
		settings = append(settings, name+"="+value)
	}
	return settings
}

// age does not depend on the wall clock, which may be what is wrong.
func (m machine) age(pid int) time.Duration {
	const (
		startField = 19 // of /proc/PID/stat, after the name
		tick       = 10 * time.Millisecond
		// Linux's CLOCK_BOOTTIME. In an LXC container, /proc/uptime counts from another moment.
		sinceBoot = 7
	)
	stat, _ := os.ReadFile(m.path("/proc", strconv.Itoa(pid), "stat"))
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) <= startField {
		return 0
	}
	started, _ := strconv.Atoi(fields[startField])
	var now unix.Timespec
	_ = unix.ClockGettime(sinceBoot, &now)
	return max(time.Duration(now.Nano())-time.Duration(started)*tick, 0)
}

func (m machine) deadSocket(ctx context.Context, endpoint string) string {
	socket := strings.TrimPrefix(endpoint, "unix://")
	if !filepath.IsAbs(socket) {
		return ""
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", m.path(socket))
	if err == nil {
		_ = conn.Close()
	}
	if errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ENOENT) {
		return socket
	}
	return ""
}

func (u unit) ending() string {
	switch result := u.get("Result"); {
	case u.get("LoadState") != "loaded":
		return "its unit is " + u.get("LoadState")
	case u.get("ConditionResult") == "no" && u.number("ConditionTimestampMonotonic") != 0:
		return "a condition of its unit does not hold"
	case result == "signal", result == "core-dump":
		return fmt.Sprintf("it was killed by signal %d", u.number("ExecMainStatus"))
	case result == "exit-code" && u.number("ExecMainStatus") != 0:
		return fmt.Sprintf("it exited with status %d", u.number("ExecMainStatus"))
	case result != "success":
		return "systemd's result is " + result
	case u.get("ActiveState") == "activating":
		return "its unit is in the state " + u.get("SubState")
	}
	return ""
}

// BootID returns the kernel's name for this boot, which a kubelet reports in its Node.
func BootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}
