package repair

import (
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
)

// nodes returns facts of many kinds, with awkward names.
func nodes() []Facts {
	const link = "/var/lib/it's here/kubelet-client-current.pem"
	all := []Facts{{Distribution: distro.At("")}}
	for _, known := range distro.Known {
		d := distro.At(known.Kubeconfig)
		for _, facts := range []Facts{
			{},
			{HasCertificate: true, UsesRotatingCert: true},
			{HasCertificate: true, UsesRotatingCert: true, BootstrapPlace: "/b (1)"},
			{HasCertificate: true, UsesRotatingCert: true, Spare: link + ".old"},
			{HasCertificate: true, RotatingCertWorks: true, Bootstrap: "/b (1)"},
		} {
			facts.Distribution, facts.Kubeconfig, facts.RotatingCert = d, d.Kubeconfig, link
			facts.IsKubeletKubeconfig, facts.HasRotatingCert = true, facts.UsesRotatingCert
			all = append(all, facts)
		}
	}
	return all
}

func allRepairs() []Func {
	repairs := []Func{
		OwnShortage, LinkTargetMissing, LinkMountedElsewhere, CertDirMissing,
		PluginUnderHostRoot, ServerMisnamed,
		ServerCertificateExpired, OtherIssuer, ProxyShowsOwnCertificate, ServerCannotRead,
		NameNotTold, NameOfNoNode,
		ReadForbidden, WrongClock, LoopbackRefused, OldEmbeddedCA,
		BootstrapRejected, NoRequest, CertificateAwaited, BootstrapTokenRejected,
		RequestForbidden(""), RequestForbidden("it's a group"),
	}
	return slices.AppendSeq(repairs, maps.Values(usualRepairs))
}

func TestEveryRestartIsFollowedByAWait(t *testing.T) {
	for _, repair := range allRepairs() {
		for _, facts := range nodes() {
			steps := repair(facts)
			restarts := slices.ContainsFunc(steps, func(s step) bool { return s.Command == facts.Distribution.Restart })
			if restarts && steps[len(steps)-1] != facts.Wait() {
				t.Errorf("the last step does not wait: %s", report.Hint(steps))
			}
		}
	}
}

func TestNoCommandChangesTheKubeletForAnotherKubeconfig(t *testing.T) {
	changes := regexp.MustCompile(`\b(mv|ln|rm|restart|edit-kubeconfig|token|refresh-certs|rotate)\b`)
	for _, repair := range allRepairs() {
		for _, facts := range nodes() {
			facts.IsKubeletKubeconfig, facts.Distribution = false, distro.At("/etc/kubernetes/admin.conf")
			for _, step := range repair(facts) {
				if changes.MatchString(step.Command) {
					t.Fatalf("%s: %s", step.Text, step.Command)
				}
			}
		}
	}
}

func TestEveryRepairHasStepsThatAShellCanRead(t *testing.T) {
	commands := map[string]bool{}
	for i, repair := range allRepairs() {
		for _, facts := range nodes() {
			steps := repair(facts)
			if len(steps) == 0 {
				t.Fatalf("repair %d has no steps on %+v", i, facts)
			}
			for _, step := range steps {
				if step.Text == "" || step.On == "" {
					t.Errorf("repair %d: %+v", i, step)
				}
				commands[step.Command] = true
			}
		}
	}
	for command := range commands {
		if out, err := exec.CommandContext(t.Context(), "sh", "-n", "-c", command).CombinedOutput(); err != nil {
			t.Errorf("a shell cannot read %q: %s", command, out)
		}
	}
}

func TestEveryReasonOfTheGateHasARepair(t *testing.T) {
	ofDoctor := []report.Reason{
		report.Ready, report.Undetermined, report.ExpiresSoon, report.KubeletNotRunning, report.RuntimeNotReady,
		report.NodeUnderPressure, report.PodsCannotStart, report.KubeletUnreachable, report.ControlPlaneDown,
		report.PodNotDeleted,
	}
	source, err := os.ReadFile("../../report/reason.go")
	fixture.Must(t, err)
	for _, m := range regexp.MustCompile(`Reason += "(\w+)"`).FindAllStringSubmatch(string(source), -1) {
		if reason := report.Reason(m[1]); (usualRepairs[reason] == nil) != slices.Contains(ofDoctor, reason) {
			t.Errorf("%s lacks a repair, or has one and is not the gate's", reason)
		}
	}
}

func TestUnknownReasonGetsNoRepair(t *testing.T) {
	for _, facts := range nodes() {
		if steps := For("NewReason", facts); steps != nil {
			t.Errorf("got %+v", steps)
		}
	}
}
