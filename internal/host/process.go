package host

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

// Process is what the kernel says of a process.
type Process struct {
	PID, Parent int
	Name        string
	// Paused is set if a signal or a debugger has stopped it.
	Zombie, Paused bool
	// Age does not depend on the wall clock, which may be wrong.
	Age time.Duration
}

func (m Machine) procfs() (procfs.FS, error) { return procfs.NewFS(m.Path("/proc")) }

// readProcess reads one of a process's files in /proc.
func readProcess[T any](m Machine, pid int, read func(procfs.Proc) (T, error)) (value T, _ error) {
	all, err := m.procfs()
	if err != nil {
		return value, err
	}
	process, err := all.Proc(pid)
	if err != nil {
		return value, err
	}
	return read(process)
}

// Process returns the state of a process.
func (m Machine) Process(pid int) (Process, error) {
	const tick = 10 * time.Millisecond
	stat, err := readProcess(m, pid, procfs.Proc.Stat)
	if err != nil {
		return Process{}, err
	}
	// In an LXC container, /proc/uptime counts from another moment than the process's start does.
	age := Uptime() - time.Duration(stat.Starttime)*tick
	return Process{
		PID: pid, Parent: stat.PPID, Name: stat.Comm,
		Zombie: stat.State == "Z", Paused: strings.EqualFold(stat.State, "T"), Age: max(age, 0),
	}, nil
}

// PIDs returns those of all processes.
func (m Machine) PIDs() (pids []int) {
	all, err := m.procfs()
	if err != nil {
		return nil
	}
	processes, _ := all.AllProcs()
	for _, process := range processes {
		pids = append(pids, process.PID)
	}
	return pids
}

// Children returns the processes that a process has started, where the kernel lists them.
func (m Machine) Children(pid int) (children []Process) {
	lists, _ := filepath.Glob(m.Path("/proc", strconv.Itoa(pid), "task/*/children"))
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(text)) {
			id, _ := strconv.Atoi(field)
			if child, err := m.Process(id); err == nil {
				children = append(children, child)
			}
		}
	}
	return children
}

// NameIfHostRoot returns the name of a process whose user IDs are all root's, and that is in no PID namespace below
// this one. It returns "" for any other.
func (m Machine) NameIfHostRoot(pid int) string {
	status, err := readProcess(m, pid, procfs.Proc.NewStatus)
	if err != nil || status.UIDs != [4]uint64{} || len(status.NSpids) > 1 {
		return ""
	}
	return status.Name
}

// Command returns the words that a process was started with, or none.
func (m Machine) Command(pid int) []string {
	words, _ := readProcess(m, pid, procfs.Proc.CmdLine)
	return words
}

// Environment returns the NAME=value settings that a process was started with, or none.
func (m Machine) Environment(pid int) []string {
	settings, _ := readProcess(m, pid, procfs.Proc.Environ)
	return settings
}

// Executable returns the file that a process runs, or "".
func (m Machine) Executable(pid int) string {
	file, _ := readProcess(m, pid, procfs.Proc.Executable)
	return file
}

// WorkingDirectory returns that of a process, or "".
func (m Machine) WorkingDirectory(pid int) string {
	dir, _ := readProcess(m, pid, procfs.Proc.Cwd)
	return dir
}

// ServiceOf returns the system service that a process belongs to, or "".
func (m Machine) ServiceOf(pid int) string {
	cgroups, _ := readProcess(m, pid, procfs.Proc.Cgroups)
	inService := regexp.MustCompile(`^/[^/]+\.slice/([^/]+\.service)$`)
	for _, cgroup := range cgroups {
		if match := inService.FindStringSubmatch(cgroup.Path); match != nil {
			return match[1]
		}
	}
	return ""
}

// InUserSlice reports whether a process belongs to a user's login or services.
func (m Machine) InUserSlice(pid int) bool {
	cgroups, _ := readProcess(m, pid, procfs.Proc.Cgroups)
	return slices.ContainsFunc(cgroups, func(c procfs.Cgroup) bool { return strings.HasPrefix(c.Path, "/user.slice/") })
}

// SocketOwner connects to a Unix socket, sends nothing, and returns the process that listens there. That is zero if it
// cannot be seen.
func (m Machine) SocketOwner(ctx context.Context, socket string) (Process, error) {
	if _, err := m.stat(socket); err != nil { // This notes the path, in case it is on a dead mount.
		return Process{}, err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", m.Path(socket))
	if err != nil {
		return Process{}, err
	}
	owner, _ := m.Process(peerPID(conn.(*net.UnixConn)))
	return owner, conn.Close()
}

// PortOwner returns a process that listens on a TCP port, or zero.
func (m Machine) PortOwner(port int) Process {
	const listening = 10
	all, err := m.procfs()
	if err != nil {
		return Process{}
	}
	v4, _ := all.NetTCP()  //nolint:staticcheck // netlink is faster, but this is read once, after a failure
	v6, _ := all.NetTCP6() //nolint:staticcheck // as above
	var sockets []string
	for _, socket := range slices.Concat(v4, v6) {
		if socket.St == listening && socket.LocalPort == uint64(port) {
			sockets = append(sockets, fmt.Sprintf("socket:[%d]", socket.Inode))
		}
	}
	for _, pid := range m.PIDs() {
		open, _ := readProcess(m, pid, procfs.Proc.FileDescriptorTargets)
		if slices.ContainsFunc(sockets, func(socket string) bool { return slices.Contains(open, socket) }) {
			owner, _ := m.Process(pid)
			return owner
		}
	}
	return Process{}
}
