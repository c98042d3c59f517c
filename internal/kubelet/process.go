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
func movedChildrenOfK0s(m host.Machine, cgroup string, inUnit []int) []int {
	moved := processesIn(filepath.Join(filepath.Dir(cgroup), "containerd.service"))
	return slices.DeleteFunc(moved, func(pid int) bool {
		child, _ := m.Process(pid)
		parent, _ := m.Process(child.Parent)
		return !slices.Contains(inUnit, parent.PID) || !strings.HasPrefix(parent.Name, "k0s")
	})
}

func processesIn(cgroup string) (pids []int) {
	list, _ := os.ReadFile(filepath.Join(cgroup, "cgroup.procs"))
	for field := range strings.FieldsSeq(string(list)) {
		pid, _ := strconv.Atoi(field)
		pids = append(pids, pid)
	}
	return pids
}

// fromProcess describes a process of the unit. It returns nil if that process is no kubelet.
func fromProcess(ctx context.Context, m host.Machine, unit string, pid int) *Kubelet {
	if !isKubeletProgram(m.NameIfHostRoot(pid)) {
		return nil
	}
	args := m.Command(pid)
	if len(args) == 0 {
		return nil
	}
	dir := sync.OnceValue(func() string {
		if dir := m.WorkingDirectory(pid); dir != "" {
			return dir
		}
		u, _ := m.Unit(ctx, unit) // Without capabilities, not even root may read the link.
		return u.WorkingDirectory()
	})
	flags, ok := parseFlags(args[1:], dir)
	if !ok {
		return nil
	}
	return &Kubelet{Unit: unit, State: Running, PID: pid, Flags: flags}
}

// RunsOutsideUnit reports whether k's unit is idle while a kubelet runs in a login or in another service, as one that
// was started by hand does. Its result chooses no file, so it may trust more processes than Find does.
func (k *Kubelet) RunsOutsideUnit(m host.Machine) bool {
	if k.State == Running {
		return false
	}
	return slices.ContainsFunc(kubeletsAnywhere(m), func(pid int) bool {
		service := m.ServiceOf(pid)
		return service != k.Unit && (service != "" || m.InUserSlice(pid))
	})
}

// kubeletsAnywhere returns the processes of the host's root that are named kubelet, in whichever cgroup.
func kubeletsAnywhere(m host.Machine) []int {
	return slices.DeleteFunc(m.PIDs(), func(pid int) bool { return !isKubeletProgram(m.NameIfHostRoot(pid)) })
}

// isKubeletProgram reports whether a program is named kubelet, alone or with a version, as in kubelet-1.34.
func isKubeletProgram(program string) bool {
	suffix, ok := strings.CutPrefix(filepath.Base(program), "kubelet")
	version := strings.TrimLeft(suffix, "-_.v")
	return ok && (suffix == "" || strings.IndexAny(version, "0123456789") == 0)
}
