//go:build e2e

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// mountScript runs with the scratch directory as $1.
const mountScript = `
mount --make-rprivate /
mount -t proc proc /proc

mkdir "$1/private" "$1/tmp"
mount -t tmpfs tmpfs "$1/tmp"
mount -t tmpfs tmpfs "$1/private"
cd "$1/private"

for dir in /etc /opt /usr/bin /var/lib; do
	# A machine starts from the same files as the sandbox around it, and not from that one's changes.
	test -z "${` + nameVariable + `:-}" || umount --lazy "$dir"
	mkdir -p "upper$dir" "work$dir"
	mount -t overlay -o "lowerdir=$dir,upperdir=$PWD/upper$dir,workdir=$PWD/work$dir" overlay "$dir"
done
for dir in /run /var/log; do
	mount -t tmpfs -o mode=755 tmpfs "$dir"
done

for program in containerd containerd-shim-runc-v2 ctr; do
	install "$E2E_CONTAINERD_BIN/$program" /usr/bin
done

# The machine may be a node itself.
rm -rf /etc/kubernetes /var/lib/kubelet /var/lib/rancher /var/lib/k0s /etc/cni

for dir in $(findmnt --list --noheadings --types cgroup,cgroup2 --output TARGET); do
	mount -o remount,bind,ro "$dir"
done

# A kubelet sets these, and no namespace covers them.
for name in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
	kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
	cat "/proc/sys/$name" >"${name##*/}"
	mount --bind "${name##*/}" "/proc/sys/$name"
done

# Mounts propagate as on a node that systemd booted, but only within the sandbox.
mount --make-rshared /
`

const networkScript = `
ip link set lo up
ip link add eth0 type veth peer name eth1
ip address add "$1/24" dev eth0
ip link set eth0 up
ip link set eth1 up
`

func isolateFiles(dir string) error {
	if err := shell(mountScript, dir); err != nil {
		return fmt.Errorf("set up the mounts: %w", err)
	}
	return os.Setenv("TMPDIR", filepath.Join(dir, "tmp"))
}

func isolateNetwork() error {
	if IsMachine() {
		return errors.Join(shell("ip link set lo up", ""), syscall.Sethostname([]byte(os.Getenv(nameVariable))))
	}
	if err := shell(networkScript, Address); err != nil {
		return fmt.Errorf("set up the network: %w", err)
	}
	err := syscall.Sethostname([]byte(Hostname))
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"} {
		err = errors.Join(err, os.Unsetenv(name), os.Unsetenv(strings.ToLower(name)))
	}
	return err
}

func shell(script, arg string) error {
	cmd := exec.CommandContext(context.Background(), "sh", "-euc", script, "sh", arg)
	cmd.Stderr = os.Stderr
	return cmd.Run()
}
