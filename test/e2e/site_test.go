//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/fleet"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/probe"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

// This file has what the tests on several machines share.

// A site is three control planes and two workers, each with the hook installed.
type site struct {
	*cluster.Site
	t *testing.T
	// undo holds what ends the fault of each machine that is off or cut off, by its address.
	undo map[string]func()
}

// siteParts starts a site, and returns a function that runs a subtest on it. Each part leaves the cluster healthy, and
// a failure ends the test.
func siteParts(t *testing.T) func(name string, run func(site)) {
	hook, err := filepath.Abs("../../deploy/systemd/drop-ins/20-kubelet-ready.conf")
	fixture.Must(t, err)
	shared := cluster.StartSite(t, func(m *cluster.Machine) {
		m.Run(fmt.Sprintf("install %s %s; install -m 644 %s %s/kubelet.service.d; systemctl daemon-reload",
			binary, installedBinary, hook, cluster.UnitDir))
		// The steps use ctr where there is no crictl.
		if m.Name != "cp-2" {
			m.Run("ln -s " + os.Getenv("E2E_CRICTL") + " /usr/bin")
		}
	})
	site{shared, t, nil}.awaitAllWell()
	return func(name string, run func(site)) {
		passed := t.Run(name, func(t *testing.T) {
			s := site{shared, t, map[string]func(){}}
			defer s.showStateOnFailure()
			run(s)
			s.awaitAllWell()
		})
		if !passed {
			t.FailNow()
		}
	}
}

// cp returns the control plane with that number, which begins at 1.
func (s site) cp(number int) *cluster.Machine { return s.ControlPlanes[number-1].In(s.t) }

func (s site) worker() *cluster.Machine { return s.Workers[0].In(s.t) }

func (s site) showStateOnFailure() {
	for _, m := range s.ControlPlanes {
		if s.t.Failed() {
			state, _ := m.In(s.t).Try("kubelet-ready doctor --request-timeout=3s")
			s.t.Logf("%s:\n%s", m.Name, state)
		}
	}
}

func (s site) doctor(m *cluster.Machine) probe.Report {
	s.t.Helper()
	return runDoctor(s.t, m.In(s.t).Try)
}

// findingsOf returns a report's faults, or else its warnings.
func findingsOf(r probe.Report) (found []probe.Fault) {
	if r.Verdict != probe.VerdictWorks {
		return faultsOf(r)
	}
	for _, w := range r.Warnings {
		found = append(found, probe.Fault{Reason: w.Reason, Message: w.Message, Steps: r.WarningSteps[w.Reason]})
	}
	return found
}

// await returns the first finding of doctor's that has the verdict, the reason and the texts. A fault has to be the
// only one.
func (s site) await(m *cluster.Machine, verdict probe.Verdict, reason probe.Reason, shows ...string) probe.Fault {
	s.t.Helper()
	var found []probe.Fault
	defer func() { s.t.Logf("%s: %+v", m.Name, found) }()
	isWanted := workerFault{reason: reason, shows: shows}.isNamedBy
	cluster.Eventually(s.t, "doctor on "+m.Name+" to say "+string(reason), func() bool {
		r := s.doctor(m)
		found = findingsOf(r)
		return r.Verdict == verdict && len(r.Also) == 0 && slices.ContainsFunc(found, isWanted)
	})
	return found[slices.IndexFunc(found, isWanted)]
}

func (s site) awaitFault(m *cluster.Machine, reason probe.Reason, shows ...string) probe.Fault {
	s.t.Helper()
	return s.await(m, probe.VerdictBroken, reason, shows...)
}

func (s site) awaitWarning(m *cluster.Machine, reason probe.Reason, shows ...string) probe.Fault {
	s.t.Helper()
	return s.await(m, probe.VerdictWorks, reason, shows...)
}

// awaitAllWell requires a new pod with its log, and then that doctor on each machine and nodes find nothing.
func (s site) awaitAllWell() {
	s.t.Helper()
	oracle{s.t, s.Cluster, 20 * time.Second}.await(true)
	for _, m := range slices.Concat(s.ControlPlanes, s.Workers) {
		cluster.Eventually(s.t, "doctor on "+m.Name+" to see all and find nothing", func() bool {
			r := s.doctor(m)
			return findingsOf(r) == nil && r.Checks[len(r.Checks)-1].Message == ""
		})
	}
	cluster.Eventually(s.t, "nodes to find nothing", func() bool {
		r := runNodes(s.t, s.AdminKubeconfig)
		return r.Verdict == probe.VerdictWorks && len(r.Nodes) == 5 && r.Warnings == nil && !hasOtherNote(r)
	})
}

// hasOtherNote is false for the note about a worker without a pod, since this cluster has no DaemonSet.
func hasOtherNote(r fleet.Report) bool {
	return slices.ContainsFunc(r.Notes, func(note string) bool { return !strings.HasSuffix(note, "no container runs") })
}

func (s site) switchOff(m *cluster.Machine) {
	m.SwitchOff()
	s.undo[m.Address] = m.SwitchOn
}

// cutOff drops all packets between a control plane and the others.
func (s site) cutOff(m *cluster.Machine) {
	for _, other := range s.ControlPlanes {
		if other.Name != m.Name {
			m.Run(fmt.Sprintf("iptables-legacy -A INPUT -s %[1]s -j DROP; iptables-legacy -A OUTPUT -d %[1]s -j DROP",
				other.Address))
		}
	}
	s.undo[m.Address] = func() { m.Run("iptables-legacy -F") }
}

// bringBack starts a machine that is off, or repairs the network of one that is cut off.
func (s site) bringBack(m *cluster.Machine) {
	if undo := s.undo[m.Address]; undo != nil {
		delete(s.undo, m.Address)
		undo()
	}
}

// operate takes doctor's steps on a machine until it has none, as an operator does who knows nothing else.
func (s site) operate(m *cluster.Machine, depth int) {
	s.t.Helper()
	for range 10 {
		found := findingsOf(s.settledDoctor(m))
		if found == nil {
			return
		}
		s.t.Logf("%s%s says %s: %s", strings.Repeat("  ", depth), m.Name, found[0].Reason, found[0].Message)
		s.follow(m, found[0].Steps, depth)
	}
	s.t.Fatalf("doctor's steps on %s do not end", m.Name)
}

func (s site) settledDoctor(m *cluster.Machine) (r probe.Report) {
	s.t.Helper()
	cluster.Eventually(s.t, m.Name+" to have started", func() bool {
		r = s.doctor(m)
		return r.Reason != probe.Starting
	})
	return r
}

// follow pastes each command, and answers no question with yes. Where a step names other control planes, it does there
// what the step says. depth counts the machines that wait for the operator to come back.
func (s site) follow(m *cluster.Machine, steps []probe.Step, depth int) {
	s.t.Helper()
	if depth > 12 {
		s.t.Fatal("doctor sends the operator around in a circle")
	}
	for _, step := range steps {
		switch {
		case step.On == "control-plane": // Here, those only show things.
			m.Try("export KUBECONFIG=" + cluster.AdminKubeconfigPath + "; " + step.Command)
		case step.Command != "":
			if output, status := m.Try(step.Command); status != 0 && !strings.Contains(step.Command, "[y/N]") {
				s.t.Fatalf("on %s, %s exited %d: %s", m.Name, step.Command, status, output)
			}
		case strings.Contains(step.Text, "if it says that etcd has no quorum"):
			if r := s.settledDoctor(m); strings.Contains(r.Message, "quorum") {
				s.t.Logf("%s%s then says: %s", strings.Repeat("  ", depth), m.Name, r.Message)
				s.follow(m, r.Steps[:1], depth)
			}
		case strings.Contains(step.Text, "repair the network"), strings.Contains(step.Text, "machine's own network"):
			s.bringBack(m)
		default:
			s.visit(step.Text, depth+1)
		}
	}
}

func (s site) visit(text string, depth int) {
	s.t.Helper()
	var named []*cluster.Machine
	for _, m := range s.ControlPlanes {
		if strings.Contains(text, m.Address) {
			named = append(named, m.In(s.t))
		}
	}
	for _, m := range named {
		if strings.Contains(text, "start a machine that is off, check that no firewall") {
			s.bringBack(m)
		}
	}
	for _, m := range named {
		if s.undo[m.Address] == nil {
			s.operate(m, depth)
		}
	}
}
