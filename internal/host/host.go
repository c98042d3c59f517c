// Package host reads facts of the machine that this process runs on: its files, processes and sockets, and systemd's
// units and journal. It knows nothing of Kubernetes.
package host

import (
	"net"
	"os"
	"path/filepath"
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
