// Package host reads facts of the machine that this process runs on: its files, processes and sockets, and systemd's
// units and journal. It knows nothing of Kubernetes. No text that it returns has been redacted or escaped.
package host

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/hostfs"
)

// Machine is where the facts are read. Tests lay one out in a directory.
type Machine struct{ Root string }

// Local is the machine that this process runs on.
var Local = Machine{"/"}

// Path returns where this process finds one of the machine's paths.
func (m Machine) Path(parts ...string) string { return filepath.Join(m.Root, filepath.Join(parts...)) }

// ReadFile reads a regular file, within the limits of the package hostfs.
func (m Machine) ReadFile(path string) (string, error) {
	reader := hostfs.NewReader(m.Root)
	defer reader.Close()
	file, err := reader.ReadFile(hostfs.Path(path))
	return string(file.Data), err
}

// BootID returns the kernel's name for this boot.
func (m Machine) BootID() (string, error) {
	id, err := os.ReadFile(m.Path("/proc/sys/kernel/random/boot_id"))
	return strings.TrimSpace(string(id)), err
}

// MachineID returns the name that the machine got when it was installed. Clones of one disk may share it.
func (m Machine) MachineID() (string, error) {
	id, err := m.ReadFile("/etc/machine-id")
	return strings.TrimSpace(id), err
}

// Addresses returns the IP addresses of this process's network interfaces.
func Addresses() (addresses []string, _ error) {
	found, err := net.InterfaceAddrs()
	for _, withMask := range found {
		address, _, _ := strings.Cut(withMask.String(), "/")
		addresses = append(addresses, address)
	}
	return addresses, err
}

// Dial connects to a Unix socket, and closes the connection without sending anything.
func (m Machine) Dial(ctx context.Context, socket string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", m.Path(socket))
	if err != nil {
		return err
	}
	return conn.Close()
}

// Process is what the kernel says of a process.
type Process struct {
	Zombie bool
	// Age does not depend on the wall clock, which may be wrong.
	Age time.Duration
}

// Process reads /proc/PID/stat.
func (m Machine) Process(pid int) (Process, error) {
	const (
		stateField, startField = 0, 19 // These are counted from the end of the process's name.
		tick                   = 10 * time.Millisecond
	)
	stat, err := os.ReadFile(m.Path("/proc", strconv.Itoa(pid), "stat"))
	if err != nil {
		return Process{}, err
	}
	afterName := stat[strings.LastIndexByte(string(stat), ')')+1:]
	fields := strings.Fields(string(afterName))
	if len(fields) <= startField {
		return Process{}, fmt.Errorf("/proc/%d/stat has too few fields", pid)
	}
	started, _ := strconv.Atoi(fields[startField])
	age := Uptime() - time.Duration(started)*tick // In an LXC container, /proc/uptime counts from another moment.
	return Process{Zombie: fields[stateField] == "Z", Age: max(age, 0)}, nil
}

// Name returns the host name in lower case.
func Name() string {
	name, _ := os.Hostname()
	return strings.ToLower(strings.TrimSpace(name))
}
