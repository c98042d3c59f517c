package kubelet

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
)

// running looks in the cgroups of the system's services, where only root can put
// a process. Users' services, containers and nested clusters all lie deeper.
func (m machine) running(ctx context.Context) *Kubelet {
	var found []*Kubelet
	for _, cgroup := range m.serviceCgroups() {
		if k := m.inCgroup(ctx, cgroup); k != nil {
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
func (m machine) serviceCgroups() []string {
	// With cgroup v1, systemd has a hierarchy of its own.
	hierarchy := m.path("/sys/fs/cgroup/systemd")
	if _, err := os.Stat(filepath.Join(hierarchy, "init.scope")); err != nil {
		hierarchy = m.path("/sys/fs/cgroup")
	}
	services, _ := filepath.Glob(filepath.Join(hierarchy, "*.slice", "*.service"))
	return slices.DeleteFunc(services, func(dir string) bool { return !distro.RunsKubelet(filepath.Base(dir)) })
}

func (m machine) inCgroup(ctx context.Context, cgroup string) *Kubelet {
	pids, _ := os.ReadFile(filepath.Join(cgroup, "cgroup.procs"))
	for pid := range strings.FieldsSeq(string(pids)) {
		// One without a kubeconfig may be a "kubelet --version" in a start-up script.
		if k := m.process(ctx, filepath.Base(cgroup), pid); k != nil && k.Kubeconfig != "" {
			return k
		}
	}
	return nil
}

// process returns the kubelet that a process of the unit is, if it is one.
func (m machine) process(ctx context.Context, unit, pid string) *Kubelet {
	status, _ := os.ReadFile(m.path("/proc", pid, "status"))
	if !isHostKubelet(string(status)) {
		return nil
	}
	cmdline, _ := os.ReadFile(m.path("/proc", pid, "cmdline"))
	args := strings.Split(strings.TrimSuffix(string(cmdline), "\x00"), "\x00")
	dir := sync.OnceValue(func() string {
		if dir, err := os.Readlink(m.path("/proc", pid, "cwd")); err == nil {
			return dir
		}
		return m.show(ctx, unit).workingDirectory() // without capabilities, not even root may read the link
	})
	flags, ok := parseFlags(args[1:], dir)
	if !ok || len(cmdline) == 0 {
		return nil
	}
	k := &Kubelet{Unit: unit, State: Running, Flags: flags}
	k.PID, _ = strconv.Atoi(pid)
	return k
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
