// Package host reads facts of a machine: its files, processes and sockets, and systemd's units and journal. It also
// runs programs, within bounds of time and output. It knows nothing of Kubernetes.
//
// Every file's path is resolved by a [Reader], which follows links itself, one hop at a time, so that nothing resolves
// outside the machine's root and every step can be watched.
package host

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Machine is where the facts are read. Tests lay one out in a directory.
type Machine struct{ Root string }

// Local is the machine that this process runs on.
var Local = Machine{"/"}

// Path returns where this process finds one of the machine's paths.
func (m Machine) Path(parts ...string) string { return filepath.Join(m.Root, filepath.Join(parts...)) }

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

// Getenv returns the value that a program with the settings env would see.
func Getenv(env []string, name string) string {
	for _, setting := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(setting, name+"="); ok {
			return value
		}
	}
	return ""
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

// Name returns the host name in lower case.
func Name() string {
	name, _ := os.Hostname()
	return strings.ToLower(strings.TrimSpace(name))
}
