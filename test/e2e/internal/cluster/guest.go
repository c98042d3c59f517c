//go:build e2e

package cluster

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

const (
	// GuestName is the guest's host name.
	GuestName = "w1"
	// JoinConfigPath is the guest's configuration for kubeadm join.
	JoinConfigPath = "/etc/kubeadm/join.yaml"

	// GuestIP is its address.
	GuestIP = "198.51.100.11"

	guestShell = GuestIP + ":2222"
	// guestDeadline is for one command on an emulated processor.
	guestDeadline = 6 * time.Minute
)

// Guest is a whole Debian machine in QEMU, from the image that test/e2e/guest/build
// makes. What it writes to its disk lasts until the test ends.
type Guest struct {
	tb   testing.TB
	qemu *daemon
}

// StartGuest boots a machine that has yet to join. The cluster needs Options.Guests.
func (c *Cluster) StartGuest() *Guest {
	c.tb.Helper()
	Run(c.tb, "sh", "-ec", `
		ip tuntap add tap0 mode tap
		ip address add "$0/24" dev tap0
		ip address add "$1/24" dev tap0
		ip link set tap0 up`, controlPlaneIP, LoadBalancerIP)
	c.tb.Cleanup(func() { Run(c.tb, "ip", "link", "delete", "tap0") })

	image := os.Getenv("E2E_GUEST")
	g := &Guest{c.tb, newDaemon(c.tb, c.dir, "qemu")}
	// Without that priority, the tests beside it starve the emulated processor.
	g.qemu.start("nice", "-n", "-4", "qemu-system-x86_64", "-accel", "tcg", "-smp", "2", "-m", "2048",
		"-nodefaults", "-display", "none", "-serial", "stdio",
		"-kernel", filepath.Join(image, "kernel"), "-initrd", filepath.Join(image, "initrd"),
		// systemd 252 obeys the last word and mounts cgroup v1, which a current systemd no longer has.
		"-append", "root=/dev/vda rw mitigations=off net.ifnames=0 console=ttyS0 quiet systemd.unified_cgroup_hierarchy=0",
		"-drive", "if=virtio,format=raw,snapshot=on,file="+filepath.Join(image, "disk"),
		"-netdev", "tap,id=net,ifname=tap0,script=no,downscript=no", "-device", "virtio-net-pci,netdev=net,romfile=",
		"-device", "virtio-rng-pci")
	join := c.prepareForKubeadm(guestsKubeletConfig)
	g.awaitBoot("")
	g.Write(JoinConfigPath, join)
	g.Import(busyboxArchive(c.tb))
	return g
}

// In returns the same guest for a subtest, which its failures then fail.
func (g *Guest) In(tb testing.TB) *Guest { return &Guest{tb, g.qemu} }

// Eventually is the function of that name, with the time that an emulated processor needs on a busy machine.
func (g *Guest) Eventually(what string, done func() bool) {
	g.tb.Helper()
	within(g.tb, guestDeadline, what, done)
}

// Console returns all that the guest has written to its console.
func (g *Guest) Console() string {
	g.tb.Helper()
	text, err := os.ReadFile(g.qemu.log)
	check(g.tb, err)
	return string(text)
}

const showBootID = "cat /proc/sys/kernel/random/boot_id"

// awaitBoot waits for multi-user.target, in another boot than the one given.
func (g *Guest) awaitBoot(lastID string) {
	g.tb.Helper()
	for start := time.Now(); ; time.Sleep(time.Second) {
		id, status, err := g.exchange("systemctl is-active --quiet multi-user.target; "+showBootID, nil, 20*time.Second)
		if err == nil && status == 0 && id != lastID {
			return
		}
		if !g.qemu.running() || time.Since(start) > guestDeadline {
			g.tb.Fatalf("the guest did not reach multi-user.target: %v", err)
		}
	}
}

// Reboot returns once the guest has reached multi-user.target again.
func (g *Guest) Reboot() {
	g.tb.Helper()
	id := g.Run(showBootID)
	g.Run("systemd-run --quiet --on-active=1 systemctl reboot")
	g.awaitBoot(id)
}

// Try runs a script with sh -e as root, and returns all its output, trimmed, and its exit status.
func (g *Guest) Try(script string) (string, int) {
	g.tb.Helper()
	output, status, err := g.exchange(script, nil, guestDeadline)
	check(g.tb, err)
	return output, status
}

// Run is Try for a script that must succeed.
func (g *Guest) Run(script string) string {
	g.tb.Helper()
	return g.feed(script, nil)
}

// Write writes a file, with the directories above it.
func (g *Guest) Write(path string, data []byte) {
	g.tb.Helper()
	g.feed(fmt.Sprintf("mkdir -p %q; cat >%q", filepath.Dir(path), path), data)
}

// Import loads an image archive into the guest's containerd.
func (g *Guest) Import(archive []byte) {
	g.tb.Helper()
	g.feed("ctr --namespace k8s.io images import -", archive)
}

func (g *Guest) feed(script string, input []byte) string {
	g.tb.Helper()
	output, status, err := g.exchange(script, input, guestDeadline)
	if err != nil || status != 0 {
		g.tb.Fatalf("in the guest, %s: status %d, error %v\n%s", script, status, err, output)
	}
	return output
}

// exchange speaks to the guest's serve-shell.
func (g *Guest) exchange(script string, input []byte, timeout time.Duration) (output string, status int, _ error) {
	conn, err := (&net.Dialer{Timeout: 5 * time.Second}).DialContext(g.tb.Context(), "tcp", guestShell)
	if err != nil {
		return "", 0, err
	}
	defer func() { _ = conn.Close() }()
	// A failure of these shows in the reply.
	_ = conn.SetDeadline(time.Now().Add(timeout))
	_, _ = fmt.Fprintf(conn, "%s\n%s", base64.StdEncoding.EncodeToString([]byte(script)), input)
	_ = conn.(*net.TCPConn).CloseWrite()
	reply, err := io.ReadAll(conn)
	const marker = "\nexit status "
	end := strings.LastIndex(string(reply), marker)
	if end < 0 {
		return string(reply), 0, fmt.Errorf("the guest's reply has no exit status: %w", err)
	}
	status, err = strconv.Atoi(string(reply[end+len(marker):]))
	return strings.TrimSpace(string(reply[:end])), status, err
}
