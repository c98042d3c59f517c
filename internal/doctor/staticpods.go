package doctor

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/controlplane"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/redact"
)

// whyPodIsDown returns why a static pod does not work. If there is no such cause, starting says that it does not work
// yet.
func (f *Facts) whyPodIsDown(p controlplane.Pod) (_ *cause, starting bool) {
	found, starting := f.stateOfPod(p)
	if lost := f.addressIsLost(p); lost != nil && (found != nil || f.ownServerIsUnreachable()) {
		if found != nil {
			lost.message += "; " + found.message
		}
		found = lost
	}
	if found == nil {
		return nil, starting
	}
	if p.Copy != "" {
		found.message += fmt.Sprintf("; %s defines the same pod, and the kubelet may run that one", p.Copy)
		dir := path.Dir(p.Copy)
		move := fmt.Sprintf("mv --backup=numbered %s %s", advice.Quote(p.Copy), advice.Quote(path.Dir(dir)))
		found.steps = slices.Insert(found.steps, 0, finding.OnNode("move that copy out of "+dir, move))
	}
	// A kubelet that has never reached its server does not replace a static pod whose manifest has changed.
	restart := finding.OnNode("restart the kubelet, so that it tries the pod again at once", f.distro().Restart)
	return because(found.message, append(found.steps, restart)...), false
}

func (f *Facts) stateOfPod(p controlplane.Pod) (_ *cause, starting bool) {
	runs := f.StaticPods.Value[p.Name]
	last := runs.Last
	// A run from before this moment says nothing of the present kubelet and manifest.
	fresh := f.Credential.Now.Add(-f.Kubelet.Value.Age)
	if p.Changed.After(fresh) {
		fresh = p.Changed
	}
	switch {
	case p.IsMissing():
		return because(fmt.Sprintf("%s has no manifest: %s does not exist", p.Name, p.Manifest),
			finding.OnNode("put that file back, from wherever it was moved to or from a backup", "")), false
	case p.Err != nil:
		return because(p.Err.Error(), finding.OnNode("correct "+p.Manifest, "")), false
	case p.Name != controlplane.APIServer && runs.mayCrashAgain(f.Credential.Now) && runs.Before.Created.After(fresh):
		return f.describeCrash(p, runs.Before), false
	case last != nil && last.Running:
		return f.stateOfRunningPod(p, runs, fresh)
	case last != nil && last.crashed() && last.Created.After(fresh):
		return f.describeCrash(p, last), false
	}
	if said := f.kubeletsErrorAbout(p, fresh); said != "" {
		return because(fmt.Sprintf("%s cannot be started; the kubelet says: %s", p.Name, said),
			finding.OnNode("correct what that error names, in "+p.Manifest+" or on this machine", "")), false
	}
	switch {
	case f.isRecent(fresh), last != nil && (f.isRecent(last.Finished) || f.isRecent(last.Created)):
		return nil, true
	case last != nil && last.Exited:
		return f.describeCrash(p, last), false
	}
	return because(fmt.Sprintf("the kubelet has started no container for %s", p.Manifest),
		finding.OnNode("look for the reason in the kubelet's log", f.distro().Log)), false
}

// stateOfRunningPod judges an API server by whether it answers. It may be between two crashes, or may not listen yet.
func (f *Facts) stateOfRunningPod(p controlplane.Pod, runs Runs, fresh time.Time) (_ *cause, starting bool) {
	if p.Name != controlplane.APIServer || f.leaseIsInDate() {
		return nil, false
	}
	last, before := runs.Last, runs.Before
	switch young := f.isRecent(last.Created); {
	case young && before != nil && before.crashed() && before.Created.After(fresh):
		return f.describeCrash(p, before), false
	case young:
		return nil, f.Credential.Outage != nil || f.Credential.CheckNode().Reason == finding.ServerError
	case !f.ownServerIsUnreachable():
		return nil, false
	case p.Changed.After(last.Created) && f.isRecent(p.Changed): // It is shutting down, to make way for the new one.
		return nil, true
	}
	message := fmt.Sprintf("%s runs, but does not answer at %s", p.Name, f.Credential.Files.Server())
	compare := fmt.Sprintf("compare that address with --bind-address and --secure-port in %s, "+
		"and check this machine's firewall", p.Manifest)
	return because(message+f.quoteRun(last), finding.OnNode(compare, ""), last.stepToReadLog()), false
}

func (f *Facts) isRecent(t time.Time) bool { return f.Credential.Now.Sub(t) < slowStartTime }

// crashed reports whether a run has ended by itself, soon after its start. A signal or a boot is no crash.
func (r *Run) crashed() bool {
	const killed, terminated = 128 + 9, 128 + 15
	endedByOthers := r.ExitCode == 0 || r.ExitCode == killed || r.ExitCode == terminated || r.Reason == "Unknown"
	short := r.Finished.Sub(r.Created) < slowStartTime
	return r.Exited && (r.Reason == "OOMKilled" || (short && !endedByOthers))
}

// mayCrashAgain reports whether the last run follows a crash, and has not yet lasted clearly longer than that one did.
func (r Runs) mayCrashAgain(now time.Time) bool {
	if r.Before == nil || !r.Before.crashed() || r.Last.Exited {
		return false
	}
	const margin = 5 * time.Second
	return now.Sub(r.Last.Created) < r.Before.Finished.Sub(r.Before.Created)+margin
}

func (f *Facts) describeCrash(p controlplane.Pod, run *Run) *cause {
	when := finding.Ago(run.Finished, f.Credential.Now)
	message := fmt.Sprintf("%s exited with status %d, %s", p.Name, run.ExitCode, when)
	correct := "correct what that error names, in " + p.Manifest + " or on this machine"
	if found := f.wrongKey(p, run); found != nil {
		return because(message+found.message+f.quoteRun(run), found.steps...)
	}
	switch unmounted := run.unmountedFile(p); {
	case unmounted != "":
		message += fmt.Sprintf(", since no hostPath volume brings %s into the pod", unmounted)
		correct = "add a volume and a volumeMount for it to " + p.Manifest
	case run.hasLogged(`(?i)leaderelection lost`):
		message += ", since it could not renew its Lease in time"
		correct = "unless the API server has just been restarted, find out why it or etcd is slow"
	case run.Reason == "OOMKilled":
		return because(p.Name+" was killed, since it ran out of memory",
			finding.OnNode("free memory on this machine, or raise the limit in "+p.Manifest+" if it has one", ""))
	case p.Name == controlplane.APIServer && run.hasLogged(`storage factory|storage backend`):
		message += ", since it gets no answer from etcd"
		if p.Copy == "" { // The copy may have another address.
			message += " at " + f.quote(redact.Quote(p.Flags["etcd-servers"]))
		}
		correct = "check --etcd-servers in " + p.Manifest + ", and that more than half of etcd's members are up"
		if f.ControlPlane.Pod(controlplane.Etcd).Name == "" {
			message += ", which has no manifest on this machine"
		}
	}
	return because(message+f.quoteRun(run), run.stepToReadLog(), finding.OnNode(correct, ""))
}

// unmountedFile returns a file that a run did not find, and that its pod could not see on the host.
func (r *Run) unmountedFile(p controlplane.Pod) string {
	for _, file := range slices.Sorted(maps.Values(p.Flags)) {
		if path.IsAbs(file) && !p.Mounts(file) && r.hasLogged(regexp.QuoteMeta(file)+": no such file") {
			return file
		}
	}
	return ""
}

// quoteRun returns the end of a message, with the line of a run's log that best says why it has ended.
func (f *Facts) quoteRun(run *Run) string {
	const fatal = `^(F\d{4} |Error: |panic: |fatal error: |flag provided but|invalid value )|"command failed"|` +
		`"level":"(fatal|panic)"|^\S+ \S+ [CE] \| etcdmain: `
	for _, words := range []redact.Text{run.lastLineWith(fatal), run.Message, run.lastLineWith(`\S`)} {
		if !words.IsEmpty() {
			return "; its last words are: " + f.quote(withoutLogHeader(words))
		}
	}
	return ""
}

func withoutLogHeader(line redact.Text) redact.Text {
	return line.Find(regexp.MustCompile(`^(?:[IWEF]\d{4} [^\]]*\] |\S+ \S+ [A-Z] \| )?(?s)(.*)`))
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
func (r *Run) stepToReadLog() finding.Step {
	if r.LogPath == "" {
		return finding.OnNode("read its log", "")
	}
	return finding.OnNode("read its log", fmt.Sprintf("tail -n 30 %s/*.log", advice.Quote(path.Dir(r.LogPath))))
}

// kubeletsErrorAbout returns the kubelet's latest reason not to start a pod, if it has given one since that time.
func (f *Facts) kubeletsErrorAbout(p controlplane.Pod, since time.Time) string {
	if last := f.StaticPods.Value[p.Name].Last; last != nil && last.Created.After(since) {
		since = last.Created
	}
	about := regexp.MustCompile(`Error syncing pod.*kube-system\W+(name":")?` + p.Name + `-|` +
		`Error syncing pod.*"name":"` + p.Name + `-|Could not process manifest.*` + regexp.QuoteMeta(p.Manifest))
	for _, entry := range f.Log.Value.Errors {
		if entry.Time.After(since) && entry.Text.Matches(about) && !entry.Text.Contains("CrashLoopBackOff") {
			return f.quote(withoutLogHeader(entry.Text))
		}
	}
	return ""
}

// addressIsLost is for a machine that has been given another address. An API server may advertise one that the network
// translates, but etcd has to listen at its own.
func (f *Facts) addressIsLost(p controlplane.Pod) *cause {
	address := f.advertisedAddress()
	if address == "" || f.Addresses.Err != nil || f.isLocal(address) {
		return nil
	}
	inURL := regexp.MustCompile(`//\[?` + regexp.QuoteMeta(address) + `\]?:`)
	listensThere := inURL.MatchString(p.Flags["listen-peer-urls"])
	last := f.StaticPods.Value[p.Name].Last
	hasOtherFault := p.Err != nil || last == nil || last.crashed()
	if !listensThere && (p.Name != controlplane.APIServer || hasOtherFault) {
		return nil
	}
	return because(fmt.Sprintf("this control plane was set up for the address %s, which is on no interface", address),
		finding.OnNode("list this machine's addresses", f.ifPresent("ip -brief address")),
		finding.OnNode(fmt.Sprintf("give it %s again, as a fixed address or a DHCP reservation: "+
			"the certificates, the manifests and every node's kubeconfig may name that address", address), ""))
}
