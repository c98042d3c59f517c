package controlplane

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// This file is about a member of etcd that is gone, was never made, or has lost its data. Its repairs destroy things,
// so each command that does asks first or needs a file that the reader has to supply.

// stepsToRemoveMember is for a member that does not answer. From here, one that is off looks like one that is gone.
func (f *Facts) stepsToRemoveMember(p Peer) []report.Step {
	if p.Member == nil || p.Shown != nil || !f.hasLeader() || f.nodeName() == "" {
		return nil
	}
	flags := f.Files.Pod(Etcd).Flags
	pair := path.Join(path.Dir(flags["trusted-ca-file"]), healthCheckName)
	question := fmt.Sprintf("Is %s gone for good? [y/N] ", p)
	command := fmt.Sprintf(`printf %%s %s && read -r answer && test "$answer" = y && %s `+
		`-n kube-system exec etcd-%s -- etcdctl --cacert %s --cert %s --key %s --endpoints %s member remove %s`,
		report.ShellQuote(question), f.kubectl(), f.nodeName(), report.ShellQuote(flags["trusted-ca-file"]),
		report.ShellQuote(pair+".crt"), report.ShellQuote(pair+".key"),
		report.ShellQuote(flags["advertise-client-urls"]), p.Member.ID)
	return []report.Step{report.OnNode(fmt.Sprintf("only if %s is gone for good or has been reset, remove its stale "+
		"member, which keeps a new control plane from joining; that cannot be undone", p), command)}
}

// stepsToJoinAgain is for a control plane beside others that work. guard is a command that fails once the repair is
// done, so that a second paste does not even ask.
func stepsToJoinAgain(guard string) []report.Step {
	return []report.Step{
		report.OnNode("reset this machine; that ends all its pods, and deletes their local data, its certificates and "+
			"its etcd data; answer y", guard+" && kubeadm reset"),
		report.OnNode("run doctor on a control plane that works, and repair or remove each etcd member that it names: "+
			"with one that is down or stale, a join stops at check-etcd", ""),
		report.OnControlPlane("print a join command for a control plane", "kubeadm token create --print-join-command "+
			`--certificate-key "$(kubeadm init phase upload-certs --upload-certs | tail -n 1)"`),
		report.OnNode("run that join command, with any flags of this machine's first one; "+
			"kubeadm refuses it for as long as the old Node is Ready", ""),
	}
}

// JoinIsUnfinished reports whether kubeadm has prepared this machine as a control plane, and got no further.
func (f *Facts) JoinIsUnfinished() bool {
	pair := f.Kubelet.Credential.Files.Sent.Certificate
	hasCertificate := f.Kubelet.HasRotatingCert || (pair != nil && pair.Leaf != nil)
	return f.Files != nil && f.Files.AwaitsEtcd && !hasCertificate
}

func (f *Facts) describeUnfinishedJoin() *report.Finding {
	const message = "kubeadm join --control-plane has not finished: this machine has the certificates and the manifests " +
		"of a control plane, but no etcd member and no certificate for its kubelet"
	steps := stepsToJoinAgain("test ! -e " + ManifestDir + "/etcd.yaml")
	// A join that still runs goes on by itself once the members are sound.
	steps[0], steps[1] = steps[1], steps[0]
	steps[1].Text = "if kubeadm join has ended, " + steps[1].Text
	return report.Because(message, f.thenWaitForControlPlane(steps...)...)
}

// lostMember returns the fault of an etcd that cannot go on with its data, or nil.
func (f *Facts) lostMember() *report.Finding {
	runs := f.StaticPods.Value[Etcd]
	run := runs.Last
	if runs.mayCrashAgain(f.Kubelet.Now()) {
		run = runs.Before
	}
	const replace = "replace this member, and restore no snapshot"
	joinAgain := func(message, text string) *report.Finding {
		guard := "kubelet-ready doctor --output=json | grep -q " + report.ShellQuote(replace)
		return report.Because(message, slices.Insert(stepsToJoinAgain(guard), 0, report.OnNode(text, ""))...)
	}
	switch {
	case run == nil || !run.crashed():
		return nil
	case run.hasLogged(memberRemoved):
		return joinAgain("this machine's etcd was removed from its cluster, as by etcdctl member remove",
			"a removed member cannot come back with its data; if this machine is to stay a control plane, "+replace)
	case !run.hasLogged(dataIsLost) || run.hasLogged(machineFails):
		return nil
	}
	message := "etcd's data on this machine is damaged or lost" + f.quoteRun(run)
	if !f.othersServe() {
		return report.Because(message, f.stepsToRestore()...)
	}
	return joinAgain(message,
		"other control planes hold the data, so "+replace+"; if its disk has failed, replace that first")
}

// splitBrain returns the warning for an etcd that members of another cluster are calling, or nil. Only a person knows
// which of the two has the data that is wanted, so no step has a command.
func (f *Facts) splitBrain() *report.Finding {
	run := f.StaticPods.Value[Etcd].Last
	if run == nil || !f.hasLeader() {
		return nil
	}
	// They call ten times a second. A member that has yet to learn of a new one logs the same for a moment.
	var calls int
	stranger := regexp.MustCompile(unknownCaller)
	for _, entry := range run.Log {
		if f.Kubelet.Now().Sub(entry.Time) < 10*time.Second && entry.Text.Matches(stranger) {
			calls++
		}
	}
	if calls < 30 {
		return nil
	}
	return report.Because("members that this machine's etcd does not know keep calling it, as after a snapshot was "+
		"restored on only some machines, so the control planes may serve different data (split brain)",
		run.stepToReadLog(),
		report.OnNode("decide which control planes have the data to keep, and take all others out of the load balancer", ""),
		report.OnNode("run kubeadm reset on each of those others, which deletes its data, and join it again", ""))
}

// stepsToRestore moves the snapshot away once it is used, so that a second paste cannot undo the writes since.
func (f *Facts) stepsToRestore() []report.Step {
	const snapshot = "/var/lib/etcd-snapshot.db"
	p := f.Files.Pod(Etcd)
	dir := cmp.Or(p.fileOf("data-dir"), etcdDataDir)
	name, peerURL := p.Flags["name"], p.Flags["initial-advertise-peer-urls"]
	restore := fmt.Sprintf("etcdutl snapshot restore %[1]s --data-dir %[2]s/restored --name %[3]s "+
		"--initial-cluster %[4]s --initial-advertise-peer-urls %[5]s --bump-revision 1000000000 --mark-compacted && "+
		"mv -T --backup=numbered %[2]s/restored/member %[2]s/member && rmdir %[2]s/restored && "+
		"mv --backup=numbered %[1]s %[1]s.used",
		snapshot, report.ShellQuote(dir), report.ShellQuote(name), report.ShellQuote(name+"="+peerURL),
		report.ShellQuote(peerURL))
	return []report.Step{
		report.OnNode("no other control plane was seen to work; if the cluster has others, repair those first and "+
			"run doctor here again, since replacing this member then loses nothing", ""),
		report.OnNode(fmt.Sprintf("if it has none, or most have lost their data, restore a snapshot: copy the newest to "+
			"%s, and install etcdutl from etcd's release", snapshot), ""),
		report.OnNode("restore it as a cluster of one member, which loses all changes since the snapshot; "+
			"the damaged data is kept beside it", restore),
		f.stepToRetryPods(),
	}
}

// nodeName returns the name that ends those of the static pods, or "".
func (f *Facts) nodeName() string {
	name := f.Kubelet.Credential.Files.Sent.NodeName
	if k := f.Kubelet.Process.Value; k != nil {
		name = cmp.Or(k.NodeName, name)
	}
	if !kube.IsPlainName(name) {
		return ""
	}
	return name
}
