package doctor

import (
	"errors"
	"syscall"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/redact"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// The tests of more than one check make these changes to a healthy node.

func stopped(f *Facts) { f.Kubelet.Value.State = kubelet.Stopped }

var crashing = crashingWith("something is wrong")

func crashingWith(lastError string) func(*Facts) {
	return func(f *Facts) {
		f.Kubelet.Value.State, f.LastError.Value = kubelet.CrashLooping, redact.Quote(lastError)
	}
}

func swapOn(f *Facts) { f.Exit.Swaps, f.Commands = []string{"/swap"}, []string{"swapoff"} }

func configChanged(f *Facts) { f.Config.Value.Changed = now.Add(-time.Minute) }

func diskFull(f *Facts) { f.Dirs[0].Free, f.Dirs[0].FreeForRoot = 0, ext4Reserve }

func pressure(condition string) func(*Facts) {
	return func(f *Facts) { f.Credential.Answer.Node.Pressures = []string{condition} }
}

func kubeletUnseen(f *Facts) { loseKubelet(f, notVisible("no kubelet can be seen")) }

func systemdHangs(f *Facts) { loseKubelet(f, errors.New("systemctl did not finish in time")) }

func loseKubelet(f *Facts, why error) {
	f.Kubelet, f.Config = Fact[*kubelet.Details]{Err: why}, Fact[*kubelet.Config]{}
	f.Credential.Files.Sent.NodeName, f.Services = "", Services{}
}

func journalHangs(f *Facts) { f.LastError.Err = errors.New("journalctl did not finish in time") }

func runtimeDown(f *Facts) { f.Runtime.Err = syscall.ECONNREFUSED }

func noAnswer(f *Facts) { f.Credential.Answer = nil }

func offline(f *Facts) { f.Credential.Files.Options.Offline, f.Credential.Answer = true, nil }

func serverDown(f *Facts) {
	f.Credential.Answer = nil
	f.Credential.Outage = &credential.Fault{Reason: finding.ServerUnreachable, Message: "no route"}
}

func kubeconfigFails(err error) func(*Facts) {
	return func(f *Facts) {
		files := &f.Credential.Files
		files.Snapshot, files.Sent = &kubeconfig.Snapshot{Path: files.Path, Err: err}, credential.Sent{}
		f.Credential.Answer = nil
	}
}

func neverJoined(f *Facts) {
	kubeconfigFails(kubeconfig.ErrMissing)(f)
	f.HasRotatingCert = false
}

func canBootstrap(f *Facts) { f.Credential.Files.Bootstrap = "/etc/kubernetes/bootstrap-kubelet.conf" }

func certificateExpired(f *Facts) {
	f.Credential.Files.Client.Leaf.NotAfter, f.Credential.Answer = now.Add(-time.Minute), nil
}

func noNode(f *Facts) {
	missing := &credential.Fault{Reason: finding.NodeNotRegistered, Message: "there is no Node"}
	f.Credential.Answer.Node = credential.NodeState{Known: true, Fault: missing}
}

func leaseExpired(f *Facts) {
	f.Credential.Answer.Lease.Fault = &credential.Fault{Reason: finding.HeartbeatStale, Message: "the Lease has expired"}
}

func otherBootID(f *Facts) { f.Credential.Answer.Node.BootID = "theirs" }

func rotationTurnedOff(f *Facts) { f.Config.Value.RotateCertificates = false }
