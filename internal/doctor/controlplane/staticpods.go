package controlplane

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/doctor/check"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// whyPodIsDown returns why a static pod does not work. If there is no such cause, starting says that it does not work
// yet.
func (f *Facts) whyPodIsDown(p Pod) (_ *report.Finding, starting bool) {
	found, starting := f.stateOfPod(p)
	if lost := f.lostMember(); lost != nil && found != nil && p.Name == Etcd && p.Err == nil {
		return lost, false
	}
	if lost := f.addressIsLost(p); lost != nil && (found != nil || f.ownServerIsUnreachable()) {
		if found != nil {
			lost.Message += "; " + found.Message
		}
		found = lost
	}
	if found == nil {
		return nil, starting
	}
	if p.Copy != "" {
		found.Message += fmt.Sprintf("; %s defines the same pod, and the kubelet may run that one", p.Copy)
		dir := path.Dir(p.Copy)
		move := fmt.Sprintf("mv --backup=numbered %s %s", report.ShellQuote(p.Copy), report.ShellQuote(path.Dir(dir)))
		found.Steps = slices.Insert(found.Steps, 0, report.OnNode("move that copy out of "+dir, move))
	}
	if !slices.Contains(found.Steps, stepToComeBack) {
		found.Steps = append(found.Steps, f.stepToRetryPods())
	}
	return found, false
}

func (f *Facts) stateOfPod(p Pod) (_ *report.Finding, starting bool) {
	runs := f.StaticPods.Value[p.Name]
	last := runs.Last
	// A run from before this moment says nothing of the present kubelet and manifest.
	fresh := f.Kubelet.Started()
	if p.Changed.After(fresh) {
		fresh = p.Changed
	}
	switch {
	case f.Files.Ignored:
		return f.manifestsAreIgnored(), false
	case p.IsMissing():
		return report.Because(fmt.Sprintf("%s has no manifest: %s does not exist", p.Name, p.Manifest),
			report.OnNode("put that file back, from wherever it was moved to or from a backup", "")), false
	case p.Err != nil:
		return report.Because(p.Err.Error(), report.OnNode("correct "+p.Manifest, "")), false
	case p.Name != APIServer && runs.mayCrashAgain(f.Kubelet.Now()) && runs.Before.Created.After(fresh):
		return f.describeCrash(p, runs.Before), false
	case last != nil && last.Running && p.Name == Etcd:
		return f.stateOfRunningEtcd(last)
	case last != nil && last.Running && p.Name == APIServer:
		return f.stateOfRunningServer(p, runs, fresh)
	case last != nil && last.Running:
		return nil, false
	case last != nil && last.crashed() && last.Created.After(fresh):
		return f.describeCrash(p, last), false
	}
	if rejected := f.probesAreRejected(); rejected != nil && last != nil && p.Name == APIServer {
		return rejected, false
	}
	if said := f.kubeletErrorAbout(p, fresh); said != "" {
		return report.Because(fmt.Sprintf("%s cannot be started; the kubelet says: %s", p.Name, said),
			report.OnNode("correct what that error names, in "+p.Manifest+" or on this machine", "")), false
	}
	switch {
	case f.isRecent(fresh), last != nil && (f.isRecent(last.Finished) || f.isRecent(last.Created)):
		return nil, true
	case last != nil && last.Exited:
		return f.describeCrash(p, last), false
	}
	return report.Because(fmt.Sprintf("the kubelet has started no container for %s", p.Manifest),
		report.OnNode("look for the reason in the kubelet's log", f.Kubelet.Distro().Log)), false
}

// stateOfRunningServer judges an API server by whether it answers. It may be between two crashes, or not listen yet.
func (f *Facts) stateOfRunningServer(p Pod, runs Runs, fresh time.Time) (_ *report.Finding, starting bool) {
	last, before := runs.Last, runs.Before
	switch young := f.isRecent(last.Created); {
	case f.Kubelet.Credential.LeaseIsInDate() && !f.Cluster.Own.IsDown():
		return nil, false
	case young && !f.Cluster.Own.Serves() && before != nil && before.crashed() && before.Created.After(fresh):
		return f.describeCrash(p, before), false
	case young:
		e := f.Kubelet.Credential
		return nil, f.Cluster.Own.IsDown() || e.Outage != nil || e.CheckNode().Reason == report.ServerError
	case !f.ownServerIsUnreachable() && (f.Kubelet.Credential.Outage == nil || !f.Cluster.Own.IsDown()):
		return nil, false
	case p.Changed.After(last.Created) && f.isRecent(p.Changed): // It is shutting down, to make way for the new one.
		return nil, true
	case !f.ownServerIsUnreachable():
		return cmp.Or(f.probesAreRejected(), f.describeUnreadyServer(last)), false
	}
	message := fmt.Sprintf("%s runs, but does not answer at %s", p.Name, f.Kubelet.Credential.Files.Server())
	compare := fmt.Sprintf("compare that address with --bind-address and --secure-port in %s, "+
		"and check this machine's firewall", p.Manifest)
	silent := report.Because(message+f.quoteRun(last), report.OnNode(compare, ""), last.stepToReadLog())
	return cmp.Or(f.probesAreRejected(), silent), false
}

func (f *Facts) describeUnreadyServer(run *Run) *report.Finding {
	next := "check the etcd in its --etcd-servers, and that it has a quorum"
	if f.hasLeader() {
		next = "etcd has a quorum; if that is new, give the API server a minute, and if not, correct what its log names"
	}
	return report.Because(fmt.Sprintf("%s runs, but is not ready: %v", APIServer, f.Cluster.Own.Err),
		run.stepToReadLog(), report.OnNode(next, ""))
}

func (f *Facts) isRecent(t time.Time) bool { return f.Kubelet.Now().Sub(t) < check.SlowStartTime }

// crashed reports whether a run has ended by itself, soon after its start. A signal or a boot is no crash.
func (r *Run) crashed() bool {
	const killed, terminated = 128 + 9, 128 + 15
	endedByOthers := r.ExitCode == 0 || r.ExitCode == killed || r.ExitCode == terminated || r.Reason == "Unknown"
	short := r.Finished.Sub(r.Created) < check.SlowStartTime
	return r.Exited && (r.Reason == "OOMKilled" || (short && !endedByOthers) || r.hasLogged(memberRemoved))
}

// mayCrashAgain reports whether the last run follows a crash, and has not yet lasted clearly longer than that one did.
func (r Runs) mayCrashAgain(now time.Time) bool {
	if r.Before == nil || !r.Before.crashed() || r.Last.Exited {
		return false
	}
	const margin = 5 * time.Second
	return now.Sub(r.Last.Created) < r.Before.Finished.Sub(r.Before.Created)+margin
}

func (f *Facts) describeCrash(p Pod, run *Run) *report.Finding {
	when := report.Ago(run.Finished, f.Kubelet.Now())
	message := fmt.Sprintf("%s exited with status %d, %s", p.Name, run.ExitCode, when)
	correct := "correct what that error names, in " + p.Manifest + " or on this machine"
	if found := f.wrongKey(p, run); found != nil {
		return report.Because(message+found.Message+f.quoteRun(run), found.Steps...)
	}
	switch unmounted := run.unmountedFile(p); {
	case run.Port != nil:
		found := f.portConflict(p, run)
		return report.Because(message+", since "+found.Message, found.Steps...)
	case unmounted != "":
		message += fmt.Sprintf(", since no hostPath volume mounts %s into the pod", unmounted)
		correct = "add a volume and a volumeMount for it to " + p.Manifest
	case run.hasLogged(leaseLost):
		message += ", since it could not renew its Lease in time"
		correct = "unless the API server has just been restarted, find out why it or etcd is slow"
	case p.Name == Etcd && !run.crashed() && run.hasLogged(awaitsQuorum):
		return report.Because(fmt.Sprintf("etcd was stopped %s, while it still waited for a quorum", when))
	case run.Reason == "OOMKilled":
		return report.Because(p.Name+" was OOM-killed",
			report.OnNode("free memory on this machine, or raise the limit in "+p.Manifest+" if it has one", ""))
	case p.Name == APIServer && run.hasLogged(noEtcd):
		message += ", since it gets no answer from etcd"
		if p.Copy == "" { // The copy may have another address.
			message += " at " + f.Kubelet.Quote(redact.Quote(p.Flags["etcd-servers"]))
		}
		correct = "check --etcd-servers in " + p.Manifest + ", and that etcd has a quorum"
		if f.hasLeader() {
			correct = "check --etcd-servers in " + p.Manifest + "; if that is right, the next step is enough, " +
				"since etcd has a quorum now"
		}
		if !f.hasEtcd() {
			message += ", which has no manifest on this machine"
		}
	}
	return report.Because(message+f.quoteRun(run), run.stepToReadLog(), report.OnNode(correct, ""))
}

// unmountedFile returns a file that a run did not find, and that its pod could not see on the host.
func (r *Run) unmountedFile(p Pod) string {
	for _, file := range slices.Sorted(maps.Values(p.Flags)) {
		if path.IsAbs(file) && !p.Mounts(file) && r.hasLogged(regexp.QuoteMeta(file)+": no such file") {
			return file
		}
	}
	return ""
}

// quoteRun returns the end of a message, with the line of a run's log that best says why it has ended.
func (f *Facts) quoteRun(run *Run) string {
	for _, words := range []redact.Text{run.lastLineWith(fatalLine), run.Message, run.lastLineWith(`\S`)} {
		if !words.IsEmpty() {
			return "; its last log line is: " + f.Kubelet.Quote(withoutLogHeader(words))
		}
	}
	return ""
}

func withoutLogHeader(line redact.Text) redact.Text {
	return line.Find(regexp.MustCompile(afterLogHeader))
}

func (r *Run) lastLineWith(pattern string) redact.Text {
	wanted := regexp.MustCompile(pattern)
	for _, entry := range slices.Backward(r.Log) {
		if entry.Text.Matches(wanted) {
			return entry.Text
		}
	}
	return redact.Text{}
}

func (r *Run) hasLogged(pattern string) bool { return !r.lastLineWith(pattern).IsEmpty() }

// stepToReadLog names the directory, since the kubelet soon removes the file of an old run.
func (r *Run) stepToReadLog() report.Step {
	if r.LogPath == "" {
		return report.OnNode("read its log", "")
	}
	return report.OnNode("read its log", fmt.Sprintf("tail -n 30 %s/*.log", report.ShellQuote(path.Dir(r.LogPath))))
}

// kubeletErrorAbout returns the kubelet's latest reason not to start a pod, if it has given one since that time.
func (f *Facts) kubeletErrorAbout(p Pod, since time.Time) string {
	if last := f.StaticPods.Value[p.Name].Last; last != nil && last.Created.After(since) {
		since = last.Created
	}
	about := regexp.MustCompile(cannotStart(p))
	for _, entry := range f.Kubelet.Log.Value.Errors {
		if entry.Time.After(since) && entry.Text.Matches(about) && !entry.Text.Contains("CrashLoopBackOff") {
			return f.Kubelet.Quote(withoutLogHeader(entry.Text))
		}
	}
	return ""
}

// addressIsLost is for a machine that has been given another address. An API server may advertise one that the network
// translates, but etcd has to listen at its own.
func (f *Facts) addressIsLost(p Pod) *report.Finding {
	address := f.advertisedAddress()
	if address == "" || f.Kubelet.Host.Addresses.Err != nil || f.Kubelet.Host.HasAddress(address) {
		return nil
	}
	inURL := regexp.MustCompile(`//\[?` + regexp.QuoteMeta(address) + `\]?:`)
	listensThere := inURL.MatchString(p.Flags["listen-peer-urls"])
	last := f.StaticPods.Value[p.Name].Last
	hasOtherFault := p.Err != nil || last == nil || last.crashed()
	if !listensThere && (p.Name != APIServer || hasOtherFault) {
		return nil
	}
	return report.Because(fmt.Sprintf("this control plane was set up for the address %s, which no interface has", address),
		report.OnNode("list this machine's addresses", f.Kubelet.Host.IfInstalled("ip -brief address")),
		report.OnNode(fmt.Sprintf("give it %s again, as a fixed address or a DHCP reservation: "+
			"the certificates, the manifests and every node's kubeconfig may name that address", address), ""))
}
