package kubelet

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
)

// running looks for a kubelet in the cgroups of the system's services, where only root can put
// a process. Users' services, containers and nested clusters all lie deeper.
func running(ctx context.Context, m host.Machine) *Kubelet {
	var found []*Kubelet
	for _, cgroup := range serviceCgroups(m) {
		if k := inCgroup(ctx, m, cgroup); k != nil {
			found = append(found, k)
		}
	}
	if i := slices.IndexFunc(found, func(k *Kubelet) bool { return k.Unit == usualUnit }); i >= 0 {
		return found[i]
	}
	if len(found) == 1 {
		return found[0]
	}
	return nil
}

// serviceCgroups returns the cgroups of the services that may hold the kubelet.
func serviceCgroups(m host.Machine) []string {
	// With cgroup v1, systemd has a hierarchy of its own.
	hierarchy := m.Path("/sys/fs/cgroup/systemd")
	if _, err := os.Stat(filepath.Join(hierarchy, "init.scope")); err != nil {
		hierarchy = m.Path("/sys/fs/cgroup")
	}
	services, _ := filepath.Glob(filepath.Join(hierarchy, "*.slice", "*.service"))
	return slices.DeleteFunc(services, func(dir string) bool { return !distro.RunsKubelet(filepath.Base(dir)) })
}

func inCgroup(ctx context.Context, m host.Machine, cgroup string) *Kubelet {
	unit, pids := filepath.Base(cgroup), processesIn(cgroup)
	if strings.HasPrefix(unit, "k0s") {
		pids = append(pids, movedChildrenOfK0s(m, cgroup, pids)...)
	}
	for _, pid := range pids {
		// One without a kubeconfig may be a "kubelet --version" in a start-up script.
		if k := fromProcess(ctx, m, unit, pid); k != nil && k.Kubeconfig != "" {
			return k
		}
	}
	return nil
}

// movedChildrenOfK0s returns the processes that k0s has started, and that have moved from its cgroup into that of
// containerd.service, as its kubelet does.
func movedChildrenOfK0s(m host.Machine, cgroup string, inUnit []string) []string {
	moved := processesIn(filepath.Join(filepath.Dir(cgroup), "containerd.service"))
	return slices.DeleteFunc(moved, func(pid string) bool {
		parent := readStatus(m, pid)["PPid"]
		return !slices.Contains(inUnit, parent) || !strings.HasPrefix(readStatus(m, parent)["Name"], "k0s")
	})
}

func processesIn(cgroup string) []string {
	pids, _ := os.ReadFile(filepath.Join(cgroup, "cgroup.procs"))
	return strings.Fields(string(pids))
}

// fromProcess describes a process of the unit. It returns nil if that process is no kubelet.
func fromProcess(ctx context.Context, m host.Machine, unit, pid string) *Kubelet {
	if !isHostKubelet(readStatus(m, pid)) {
		return nil
	}
	number, _ := strconv.Atoi(pid)
	args := m.Command(number)
	if args == nil {
		return nil
	}
	dir := sync.OnceValue(func() string {
		if dir := m.WorkingDirectory(number); dir != "" {
			return dir
		}
		u, _ := m.Unit(ctx, unit) // Without capabilities, not even root may read the link.
		return u.WorkingDirectory()
	})
	flags, ok := parseFlags(args[1:], dir)
	if !ok {
		return nil
	}
	return &Kubelet{Unit: unit, State: Running, PID: number, Flags: flags}
}

// RunsOutsideUnit reports whether k's unit is idle while a kubelet runs in a login or in another service, as one that
// was started by hand does. Its result chooses no file, so it may trust more processes than Find does.
func (k *Kubelet) RunsOutsideUnit(m host.Machine) bool {
	if k.State == Running {
		return false
	}
	onHost := regexp.MustCompile(`(?m):/(user\.slice/.*|[^/]+\.slice/[^/]+\.service)$`)
	processes, _ := filepath.Glob(m.Path("/proc/[0-9]*"))
	return slices.ContainsFunc(processes, func(dir string) bool {
		if !isHostKubelet(readStatus(m, filepath.Base(dir))) {
			return false
		}
		cgroup, _ := os.ReadFile(filepath.Join(dir, "cgroup"))
		return onHost.Match(cgroup) && !strings.Contains(string(cgroup), "/"+k.Unit)
	})
}

// readStatus returns the fields of /proc/PID/status.
func readStatus(m host.Machine, pid string) map[string]string {
	status, _ := os.ReadFile(m.Path("/proc", pid, "status"))
	fields := map[string]string{}
	for line := range strings.Lines(string(status)) {
		name, value, _ := strings.Cut(line, ":\t")
		fields[name] = strings.TrimSpace(value)
	}
	return fields
}

// isHostKubelet reports whether a status is that of a kubelet that runs as root alone, and in no PID namespace below
// this one.
func isHostKubelet(status map[string]string) bool {
	nested := len(strings.Fields(status["NSpid"])) > 1
	return isKubeletProgram(status["Name"]) && status["Uid"] == "0\t0\t0\t0" && !nested
}

// isKubeletProgram reports whether a program is named kubelet, alone or with a version, as in kubelet-1.34.
func isKubeletProgram(program string) bool {
	suffix, ok := strings.CutPrefix(filepath.Base(program), "kubelet")
	version := strings.TrimLeft(suffix, "-_.v")
	return ok && (suffix == "" || strings.IndexAny(version, "0123456789") == 0)
}
