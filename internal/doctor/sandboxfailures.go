package doctor

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/noderules"
)

// This file is the part of the check pods that goes by the errors of sandboxes, where no setting shows a fault.

const (
	// retryTime is longer than the kubelet's pause between two tries of one sandbox, with a try that times out.
	retryTime = 3 * time.Minute

	// networkErrors come from the network plugin, in the words of containerd, CRI-O and cri-dockerd.
	networkErrors = `failed to setup network for sandbox|failed to create pod network sandbox|networkPlugin cni failed`
	// settledErrors have causes that the runtime's answers show. If those show none, the cause has gone.
	settledErrors = `cni plugin not initialized|failed to get sandbox image.*failed to pull|expected cgroupsPath|` +
		`^connection error: desc|binary not installed|retrieve OCI runtime error.*(exec: |fork/exec .*permission denied)`
	// ambiguousErrors come from a program that may serve all pods, or only those that ask for it.
	ambiguousErrors = `(?i)multus|kata|runsc|nvidia|wasm`
)

// nodeErrors cannot come from what one pod asks for. Their advice has no command, since only a log line speaks for it.
var nodeErrors = []struct{ pattern, advice string }{
	{`no IP addresses available`,
		"the node has no address left for a pod: give it a larger range, or free those that no sandbox holds, " +
			"which host-local keeps as files in /var/lib/cni/networks or its dataDir"},
	{`already has an IP address`,
		"that bridge is left from another pod network: drain the node, and delete the bridge with ip link delete"},
	{`incompatible CNI version`,
		"upgrade the CNI programs, or set cniVersion in the network's configuration to one that they support"},
	{`connection is unauthorized`,
		"the network plugin's token has expired: delete its pod on this node, so that a new one writes another"},
	{`failed to locate iptables`, "install iptables"},
	{`exec format error`, "replace that program with one that was built for this machine's processor"},
	{`runc did not terminate successfully: exit status 127`,
		"run runc --version, and install runc and its libraries again if that fails"},
	{`too many open files`,
		"raise LimitNOFILE in the container runtime's unit or, for an error of inotify, fs.inotify.max_user_instances"},
	{`disk quota exceeded`, "raise that quota or, for an error of a keyring, kernel.keys.maxkeys and maxbytes"},
	{`failed to stat parent`,
		"files of the runtime's images are gone: drain the node, and pull or import its images again, " +
			"or else replace it"},
	{`sandbox hosts file`, "restore /etc/hosts, which the runtime copies into every pod"},
}

// nodeAdvice returns what to do about an error that is one of nodeErrors, and otherwise "".
func (failure Failure) nodeAdvice() string {
	for _, known := range nodeErrors {
		if failure.matches(known.pattern) {
			return known.advice
		}
	}
	return ""
}

// kind is the same for failures that may have one cause: all of the network, or those whose errors differ only in IDs.
func (failure Failure) kind() string {
	if failure.matches(networkErrors) {
		return "network"
	}
	text := strings.NewReplacer(failure.Pod, "", failure.Namespace, "").Replace(failure.Error.String())
	return regexp.MustCompile(`[0-9a-f-]*\d[0-9a-f-]*`).ReplaceAllString(text, "")
}

func (failure Failure) matches(pattern string) bool {
	return failure.Error.Matches(regexp.MustCompile(pattern))
}

// workload is the same for the pods of one Deployment or Job. It errs on the side of taking two workloads for one.
func (failure Failure) workload() string {
	name, _, _ := strings.Cut(failure.Pod, "-")
	return failure.Namespace + "/" + name
}

// suspectFailures returns the failures that may be the node's: they go on, and no pod has got further since they began.
func (f *Facts) suspectFailures() []Failure {
	harmless := regexp.MustCompile(settledErrors + "|" + noderules.PodsOwnErrors)
	return slices.DeleteFunc(slices.Clone(f.Pods.Failures), func(failure Failure) bool {
		return f.Credential.Now.Sub(failure.Last) > retryTime || failure.Error.Matches(harmless) ||
			f.disproves(failure)
	})
}

// disproves reports whether another pod has got past the point at which this one fails, since it began to.
func (f *Facts) disproves(failure Failure) bool {
	if failure.matches(networkErrors) {
		return f.Pods.LastStartWithNetwork.After(failure.First)
	}
	return f.Pods.LastStart.After(failure.First)
}

// failureOfTheNode needs one of three proofs: a missing file that every pod needs, an error that no pod can cause, or
// one kind of failure in two workloads.
func (f *Facts) failureOfTheNode() *cause {
	workloadOf := map[string]string{}
	for _, failure := range f.suspectFailures() {
		if failure.matches(ambiguousErrors) {
			continue
		}
		kind := failure.kind()
		shared := workloadOf[kind] != "" && workloadOf[kind] != failure.workload()
		workloadOf[kind] = failure.workload()
		switch file := failure.MissingFile; {
		case file != "" && file == f.Config.Value.ResolvConf:
			text := fmt.Sprintf("start the service that writes %s, or set %s to a file that exists and restart the kubelet",
				file, f.Config.Value.Place("resolvConf"))
			return because(fmt.Sprintf("the kubelet's resolvConf, %s, does not exist", file)+f.quoteFailure(&failure),
				finding.OnNode(text, ""))
		case file != "" && failure.matches(networkErrors) && !strings.HasPrefix(file, "/proc/"):
			return because(fmt.Sprintf("the network plugin needs %s, which does not exist", file)+f.quoteFailure(&failure),
				f.stepsAfterFailure(failure)...)
		case shared || failure.nodeAdvice() != "":
			return because("new pods get no sandbox"+f.quoteFailure(&failure), f.stepsAfterFailure(failure)...)
		}
	}
	return nil
}

func (f *Facts) unprovenFailure() *cause {
	failures := f.suspectFailures()
	if len(failures) == 0 {
		return nil
	}
	const message = "a pod gets no sandbox, and no other has started since, so the fault may be the node's"
	return because(message+f.quoteFailure(&failures[0]), f.stepsAfterFailure(failures[0])...)
}

func (f *Facts) stepsAfterFailure(failure Failure) []finding.Step {
	if text := failure.nodeAdvice(); text != "" {
		return []finding.Step{finding.OnNode(text, "")}
	}
	if failure.matches(networkErrors) {
		return []finding.Step{
			f.stepToListPods(),
			finding.OnControlPlane("if there is one, read its log, and then delete it, "+
				"so that a new one sets the node up again", ""),
			finding.OnNode("if there is none, or that does not help, correct what the kubelet's error names", ""),
		}
	}
	const text = "correct what that error names; the container runtime's log has more"
	return []finding.Step{finding.OnNode(text, f.Runtime.stepToReadLog().Command)}
}
