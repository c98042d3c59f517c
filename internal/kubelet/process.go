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
	pids, _ := os.ReadFile(filepath.Join(cgroup, "cgroup.procs"))
	for pid := range strings.FieldsSeq(string(pids)) {
		// One without a kubeconfig may be a "kubelet --version" in a start-up script.
		if k := fromProcess(ctx, m, filepath.Base(cgroup), pid); k != nil && k.Kubeconfig != "" {
			return k
		}
	}
	return nil
}

// fromProcess describes a process of the unit. It returns nil if that process is no kubelet.
func fromProcess(ctx context.Context, m host.Machine, unit, pid string) *Kubelet {
	status, _ := os.ReadFile(m.Path("/proc", pid, "status"))
	if !isHostKubelet(string(status)) {
		return nil
	}
	cmdline, _ := os.ReadFile(m.Path("/proc", pid, "cmdline"))
	args := strings.Split(strings.TrimSuffix(string(cmdline), "\x00"), "\x00")
	dir := sync.OnceValue(func() string {
		if dir, err := os.Readlink(m.Path("/proc", pid, "cwd")); err == nil {
			return dir
		}
		u, _ := m.Unit(ctx, unit) // Without capabilities, not even root may read the link.
		return u.WorkingDirectory()
	})
	flags, ok := parseFlags(args[1:], dir)
	if !ok || len(cmdline) == 0 {
		return nil
	}
	k := &Kubelet{Unit: unit, State: Running, Flags: flags}
	k.PID, _ = strconv.Atoi(pid)
	return k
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
		status, _ := os.ReadFile(filepath.Join(dir, "status"))
		if !isHostKubelet(string(status)) {
			return false
		}
		cgroup, _ := os.ReadFile(filepath.Join(dir, "cgroup"))
		return onHost.Match(cgroup) && !strings.Contains(string(cgroup), "/"+k.Unit)
	})
}

// isHostKubelet reports whether /proc/PID/status describes a process named
// kubelet that runs as root alone, and in no PID namespace below this one.
func isHostKubelet(status string) bool {
	fields := map[string]string{}
	for line := range strings.Lines(status) {
		name, value, _ := strings.Cut(line, ":\t")
		fields[name] = strings.TrimSpace(value)
	}
	nested := len(strings.Fields(fields["NSpid"])) > 1
	return fields["Name"] == "kubelet" && fields["Uid"] == "0\t0\t0\t0" && !nested
}
