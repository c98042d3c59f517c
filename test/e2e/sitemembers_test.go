//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/probe"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

// TestSiteMembers is about the repairs that remove or replace a member of etcd.
func TestSiteMembers(t *testing.T) {
	part := siteParts(t)
	part("a stale member, and a join that stops", site.removeStaleMember)
	part("a damaged database", func(s site) { s.replaceMember(s.cp(2), damageDatabase, "panic") })
	part("a lost disk", func(s site) { s.replaceMember(s.cp(3), loseDisk, "etcd's data on this machine") })
	part("a live member that is removed", site.removeLiveMember)
	part("a snapshot restored on one machine", site.splitBrain)
	part("all databases damaged", site.restoreSnapshot)
}

const (
	damageDatabase = "dd if=/dev/urandom of=/var/lib/etcd/member/snap/db bs=4096 count=4 conv=notrunc"
	loseDisk       = "rm -r /var/lib/etcd/member"
)

func (s site) whileOff(m *cluster.Machine, script string) {
	m.SwitchOff()
	m.Run(script)
	m.SwitchOn()
}

// joinAgain takes the steps that reset a control plane and join it again, with yes to each question. helper is a
// control plane that works.
func (s site) joinAgain(m, helper *cluster.Machine, steps []probe.Step) {
	s.t.Helper()
	var join, reset string
	for _, step := range steps {
		switch {
		case strings.Contains(step.Command, "kubeadm reset"):
			reset = "echo y | { " + step.Command + "; }"
			m.Run(reset)
		case strings.HasPrefix(step.Text, "run doctor on a control plane that works"):
			s.removeMembers(helper)
		case step.On == "control-plane":
			lines := strings.Split(helper.Run(step.Command), "\n")
			join = lines[len(lines)-1] + ignoreChecks
		case strings.HasPrefix(step.Text, "run that join command"):
			s.join(m, join)
		case step.Command != "":
			m.Run(step.Command)
		}
	}
	if output, _ := m.Try(reset); strings.Contains(output, "Are you sure") {
		s.t.Fatal("a second paste resets the machine again")
	}
}

// join tries again for as long as the machine's old Node is Ready.
func (s site) join(m *cluster.Machine, command string) {
	s.t.Helper()
	cluster.Eventually(s.t, "kubeadm to join", func() bool {
		output, status := m.Try(command)
		if status != 0 && !strings.Contains(output, "already exists in the cluster") {
			s.t.Fatal(output)
		}
		return status == 0
	})
}

// removeMembers runs each command of doctor's that removes a member, first with no answer and then twice with yes.
func (s site) removeMembers(m *cluster.Machine) {
	s.t.Helper()
	for _, step := range s.settledDoctor(m).WarningSteps[probe.ControlPlaneDown] {
		if strings.Contains(step.Command, "member remove") {
			if output, _ := m.Try(step.Command); strings.Contains(output, "removed") {
				s.t.Fatal("a member was removed without a yes")
			}
			fixture.Contains(s.t, m.Run("echo y | { "+step.Command+"; }"), "removed from cluster")
			again, _ := m.Try("echo y | { " + step.Command + "; }")
			fixture.Contains(s.t, again, "member not found")
		}
	}
}

// removeStaleMember replaces the third machine with one at another address.
func (s site) removeStaleMember() {
	old := s.cp(3)
	old.SwitchOff()
	s.cp(1).Run("kubectl --kubeconfig " + cluster.AdminKubeconfigPath + " delete node " + old.Name)
	s.awaitWarning(s.cp(1), probe.ControlPlaneDown, old.Address, "remove its stale member")
	if _, status := s.cp(2).Try("kubelet-ready doctor --strict"); status != 1 {
		s.t.Errorf("doctor --strict has exited %d", status)
	}

	s.ControlPlanes[2] = s.NewControlPlane(4)
	m := s.cp(3)
	output, _ := m.Try("timeout 20 " + s.JoinCommand(s.cp(1), true))
	if !strings.Contains(output, "[check-etcd]") || strings.Contains(output, "[kubelet-start]") {
		s.t.Fatalf("the join has not stopped at check-etcd:\n%s", output)
	}
	steps := s.awaitFault(m, probe.ControlPlaneDown, "kubeadm join --control-plane has not finished").Steps
	s.whileWriting(true, func() { s.joinAgain(m, s.cp(1), steps) })
}

func (s site) replaceMember(m *cluster.Machine, damage, shows string) {
	s.whileOff(m, damage)
	steps := s.awaitFault(m, probe.ControlPlaneDown, shows, "replace this member, and restore no snapshot").Steps
	s.whileWriting(true, func() { s.joinAgain(m, s.cp(1), steps) })
}

func etcdctl(m *cluster.Machine, arguments string) string {
	return m.Run("cd /etc/kubernetes/pki/etcd; $E2E_TRIXIE_BIN/etcdctl " +
		"--cacert ca.crt --cert server.crt --key server.key " +
		"--endpoints https://127.0.0.1:2379 " + arguments)
}

func (s site) removeLiveMember() {
	id := etcdctl(s.cp(1), "member list | grep "+s.cp(2).Address+" | cut -d, -f1")
	cluster.Eventually(s.t, "etcd to let the member go", func() bool {
		return strings.Contains(etcdctl(s.cp(1), "member remove "+id+" || true"), "removed")
	})
	steps := s.awaitFault(s.cp(2), probe.ControlPlaneDown, "was removed from its cluster").Steps
	s.whileWriting(true, func() { s.joinAgain(s.cp(2), s.cp(1), steps) })
}

func (s site) splitBrain() {
	m := s.cp(2)
	etcdctl(m, "snapshot save /run/snapshot.db")
	s.whileOff(m, fmt.Sprintf(`$E2E_TRIXIE_BIN/etcdutl snapshot restore /run/snapshot.db --data-dir /run/restored \
		--name %s --initial-cluster %[1]s=https://%s:2380 --initial-advertise-peer-urls https://%[2]s:2380
		rm -r /var/lib/etcd/member; mv /run/restored/member /var/lib/etcd`, m.Name, m.Address))
	s.awaitWarning(m, probe.ControlPlaneDown, "keep calling it", "split brain")
	s.awaitWarning(s.cp(1), probe.ControlPlaneDown, m.Address, "split brain")
	s.awaitWarning(s.cp(3), probe.ControlPlaneDown, m.Address, "split brain")

	m.Run("kubeadm reset --force")
	s.removeMembers(s.cp(1))
	s.join(m, s.JoinCommand(s.cp(1), true))
}

func (s site) restoreSnapshot() {
	first := s.cp(1)
	etcdctl(first, "snapshot save /run/snapshot.db")
	for number := 1; number <= 3; number++ {
		s.whileOff(s.cp(number), damageDatabase)
	}
	steps := s.awaitFault(first, probe.ControlPlaneDown, "damaged or lost", "restore a snapshot").Steps
	first.Run("cp /run/snapshot.db /var/lib/etcd-snapshot.db; ln -s $E2E_TRIXIE_BIN/etcdutl /usr/bin")
	s.whileWriting(false, func() { s.follow(first, steps, 0) })
	if _, status := first.Try(steps[2].Command); status == 0 {
		s.t.Fatal("a second paste restores the snapshot again")
	}
	for number := 2; number <= 3; number++ {
		steps := s.awaitFault(s.cp(number), probe.ControlPlaneDown, "replace this member").Steps
		s.joinAgain(s.cp(number), first, steps)
	}
}
