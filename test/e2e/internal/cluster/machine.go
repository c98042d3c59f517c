//go:build e2e

package cluster

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/sandbox"
)

const (
	// UnitDir is where a Machine's systemd reads its units.
	UnitDir = "/run/units"
	// managerPIDPath is the last file that a machine writes as it starts.
	managerPIDPath = "/run/manager.pid"
)

// kubeadmDropIn leaves the node's address to the kubelet, and reads the flags that kubeadm has chosen.
const kubeadmDropIn = `[Service]
EnvironmentFile=-` + kubeletDir + `/kubeadm-flags.env
ExecStart=
ExecStart=nsenter --target %d --mount --cgroup %s $KUBELET_KUBECONFIG_ARGS --config=` + KubeletConfigPath +
	` $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
`

// RunMachine is the whole program in a Machine's sandbox. It starts the units, and exits once its standard input has
// ended. It takes the form of a test because that is what the functions of this package report to and clean up after.
func RunMachine() {
	run := func(t *testing.T) {
		mountEmpty(t, "/var/lib/etcd", "1g")
		w := newMachine(t, "2g")
		w.Install("kubelet.service.d/10-kubeadm.conf", fmt.Sprintf(kubeadmDropIn, os.Getpid(), Bin("kubelet")))
		w.Ctl("daemon-reload")
		w.Ctl("enable", "kubelet")
		Run(t, "ln", "-sf", Bin("kubeadm"), Bin("kubectl"), Bin("kubelet"), "/usr/bin")
		check(t, os.Symlink(w.units, UnitDir))
		WriteFile(t, managerPIDPath, []byte(strconv.Itoa(w.pid)))
		_, _ = io.Copy(io.Discard, os.Stdin)
	}
	all := func(_, _ string) (bool, error) { return true, nil }
	testing.Main(all, []testing.InternalTest{{Name: "Machine", F: run}}, nil, nil)
}

// A Machine is a native node in a sandbox of its own, on the network of a Site. It has kubeadm and containerd.
type Machine struct {
	Name, Address string

	tb testing.TB
	// pid is that of its first process, and enter is the command line that runs a program on it.
	pid   int
	enter []string
}

// startMachine returns once the machine's containerd runs. The machine ends with the test.
func startMachine(tb testing.TB, name, address string) *Machine {
	tb.Helper()
	dir := tb.TempDir()
	log, err := os.Create(filepath.Join(dir, name+".log"))
	check(tb, err)
	cmd := sandbox.Machine(name, dir)
	cmd.Stdout, cmd.Stderr = log, log
	power, err := cmd.StdinPipe()
	check(tb, err)
	check(tb, cmd.Start())
	tb.Cleanup(func() {
		_ = power.Close()
		if err := cmd.Wait(); err != nil {
			tb.Errorf("%s: %v\n%s", name, err, readFile(tb, log.Name()))
		}
		check(tb, log.Close())
	})

	m := &Machine{Name: name, Address: address, tb: tb, pid: cmd.Process.Pid}
	var manager []byte
	Eventually(tb, name+" to start", func() bool {
		manager, _ = os.ReadFile(m.Path(managerPIDPath))
		return len(manager) > 0
	})
	m.enter = []string{"nsenter", "--target", strconv.Itoa(m.pid), "--mount", "--net", "--pid", "--uts",
		"nsenter", "--target", string(manager), "--mount", "--cgroup"}
	Run(tb, "ip", "link", "add", name, "master", bridge, "up", "type", "veth",
		"peer", "name", "eth0", "netns", strconv.Itoa(m.pid))
	tb.Cleanup(func() { Run(tb, "ip", "link", "delete", name) })
	m.Run(fmt.Sprintf("ip address add %s/24 dev eth0; ip link set eth0 up; ip route add default via %s",
		address, SiteBalancerIP))
	// No name server answers here, and a kubelet would wait for one before each pod.
	m.Run(fmt.Sprintf("echo %s %s >>/etc/hosts; rm -f /etc/resolv.conf; touch /etc/resolv.conf", address, name))
	return m
}

// In returns the same machine for a subtest, which its failures then fail.
func (m *Machine) In(tb testing.TB) *Machine {
	copied := *m
	copied.tb = tb
	return &copied
}

// Path returns the path by which the test reaches one of the machine's files.
func (m *Machine) Path(file string) string { return fmt.Sprintf("/proc/%d/root%s", m.pid, file) }

// Try runs a script with sh -e as root, and returns all its output, trimmed, and its exit status.
func (m *Machine) Try(script string) (string, int) {
	m.tb.Helper()
	return tryCommand(m.tb, slices.Concat(m.enter, []string{"sh", "-ec", script}))
}

// Run is Try for a script that must succeed.
func (m *Machine) Run(script string) string {
	m.tb.Helper()
	output, status := m.Try(script)
	if status != 0 {
		m.tb.Fatalf("on %s, %s: status %d\n%s", m.Name, script, status, output)
	}
	return output
}

// SwitchOff takes the machine off the network, and ends its kubelet and its containers as a loss of power would.
func (m *Machine) SwitchOff() {
	m.tb.Helper()
	Run(m.tb, "ip", "link", "set", m.Name, "down")
	m.Run("systemctl stop kubelet; systemctl kill --signal=KILL containerd; systemctl stop containerd")
}

// SwitchOn undoes SwitchOff, and does not wait for the kubelet.
func (m *Machine) SwitchOn() {
	m.tb.Helper()
	Run(m.tb, "ip", "link", "set", m.Name, "up")
	m.Run("systemctl start containerd; systemctl start --no-block kubelet")
}

// Age is AgeControlPlane on this machine.
func (m *Machine) Age(end time.Time) {
	m.tb.Helper()
	ageControlPlane(m.tb, m.Path(""), end)
}

// AgeFiles is AgeFile for each of the machine's files that match the pattern.
func (m *Machine) AgeFiles(pattern string, end time.Time) {
	m.tb.Helper()
	paths, _ := filepath.Glob(m.Path(pattern))
	if paths == nil {
		m.tb.Fatalf("%s has no %s", m.Name, pattern)
	}
	for _, path := range paths {
		WriteFile(m.tb, path, aged(m.tb, m.Path(""), readFile(m.tb, path), end))
	}
}
