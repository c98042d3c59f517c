package host

import (
	"context"
	"fmt"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

// Process is what the kernel says of a process.
type Process struct {
	PID  int
	Name string
	// Paused is set if a signal or a debugger has stopped it.
	Zombie, Paused bool
	// Age does not depend on the wall clock, which may be wrong.
	Age time.Duration
}

// Process reads /proc/PID/stat.
func (m Machine) Process(pid int) (Process, error) {
	const (
		stateField, startField = 0, 19 // These are counted from the end of the process's name.
		tick                   = 10 * time.Millisecond
	)
	stat, err := m.readProcess(pid, "stat")
	if err != nil {
		return Process{}, err
	}
	nameEnd := strings.LastIndexByte(stat, ')')
	fields := strings.Fields(stat[nameEnd+1:])
	if nameEnd < 0 || len(fields) <= startField {
		return Process{}, fmt.Errorf("/proc/%d/stat has too few fields", pid)
	}
	_, name, _ := strings.Cut(stat[:nameEnd], "(")
	started, _ := strconv.Atoi(fields[startField])
	age := Uptime() - time.Duration(started)*tick // In an LXC container, /proc/uptime counts from another moment.
	state := fields[stateField]
	paused := strings.EqualFold(state, "T")
	return Process{PID: pid, Name: name, Zombie: state == "Z", Paused: paused, Age: max(age, 0)}, nil
}

// RootsProcesses returns the processes of that name which belong to root.
func (m Machine) RootsProcesses(name string) (found []Process) {
	proc, err := procfs.NewFS(m.Path("/proc"))
	if err != nil {
		return nil
	}
	all, _ := proc.AllProcs()
	for _, candidate := range all {
		if process, _ := m.Process(candidate.PID); process.Name == name {
			status, _ := m.readProcess(process.PID, "status")
			if strings.Contains(status, "\nUid:\t0\t0\t") {
				found = append(found, process)
			}
		}
	}
	return found
}

func (m Machine) readProcess(pid int, file string) (string, error) {
	data, err := os.ReadFile(m.Path("/proc", strconv.Itoa(pid), file))
	return string(data), err
}

func (m Machine) readProcessList(pid int, file string) []string {
	text, _ := m.readProcess(pid, file)
	if text == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(text, "\x00"), "\x00")
}

// Command returns the words that a process was started with, or nil.
func (m Machine) Command(pid int) []string { return m.readProcessList(pid, "cmdline") }

// Variables returns the NAME=value settings that a process was started with, or nil.
func (m Machine) Variables(pid int) []string { return m.readProcessList(pid, "environ") }

// Program returns the file that a process runs, or "".
func (m Machine) Program(pid int) string {
	file, _ := os.Readlink(m.Path("/proc", strconv.Itoa(pid), "exe"))
	return file
}

// WorkingDirectory returns that of a process, or "".
func (m Machine) WorkingDirectory(pid int) string {
	dir, _ := os.Readlink(m.Path("/proc", strconv.Itoa(pid), "cwd"))
	return dir
}

// ServiceOf returns the system's service that a process belongs to, or "".
func (m Machine) ServiceOf(pid int) string {
	cgroups, _ := m.readProcess(pid, "cgroup")
	if match := regexp.MustCompile(`(?m):/[^/\n]+\.slice/([^/\n]+\.service)$`).FindStringSubmatch(cgroups); match != nil {
		return match[1]
	}
	return ""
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
	proc, err := procfs.NewFS(m.Path("/proc"))
	if err != nil {
		return Process{}
	}
	v4, _ := proc.NetTCP()  //nolint:staticcheck // netlink is faster, but this is read once, after a failure
	v6, _ := proc.NetTCP6() //nolint:staticcheck // as above
	var sockets []string
	for _, socket := range slices.Concat(v4, v6) {
		if socket.St == listening && socket.LocalPort == uint64(port) {
			sockets = append(sockets, fmt.Sprintf("socket:[%d]", socket.Inode))
		}
	}
	processes, _ := proc.AllProcs()
	for _, process := range processes {
		open, _ := process.FileDescriptorTargets()
		if slices.ContainsFunc(sockets, func(socket string) bool { return slices.Contains(open, socket) }) {
			owner, _ := m.Process(process.PID)
			return owner
		}
	}
	return Process{}
}
