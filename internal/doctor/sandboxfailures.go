package doctor

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

// This file is the part of the check pods that goes by the errors of sandboxes, where no setting shows a fault.

const (
	// retryTime is longer than the kubelet's pause between two tries of one sandbox, with a try that times out.
	retryTime = 3 * time.Minute

	// networkErrors come from the network plugin, in the words of containerd and CRI-O.
	networkErrors = `failed to setup network for sandbox|failed to create pod network sandbox`
	// ownErrors are about something that only some pods ask for.
	ownErrors = `(?i)multus|annotation|host ?port|portmap|bandwidth|sysctl|/proc/sys/|seccomp|runtime ?(class|handler)|` +
		`no runtime for|sethostname|OOM-killed|memory limit`
	// nodeErrors cannot come from what one pod asks for.
	nodeErrors = `(?i)no IP addresses available|failed to assign an IP|already has an IP address|` +
		`connection is unauthorized|incompatible CNI version|too many open files|disk quota exceeded|` +
		`read-only file system`
)

func (failure Failure) matches(pattern string) bool {
	return regexp.MustCompile(pattern).MatchString(failure.Error)
}

// workload is the same for the pods of one Deployment or Job. It errs on the side of taking two workloads for one.
func (failure Failure) workload() string {
	name, _, _ := strings.Cut(failure.Pod, "-")
	return failure.Namespace + "/" + name
}

// suspectFailures returns the failures that go on, and that may be the node's.
func (f *Facts) suspectFailures() []Failure {
	own := regexp.MustCompile(ownErrors)
	return slices.DeleteFunc(slices.Clone(f.Pods.Failures), func(failure Failure) bool {
		return f.Credential.Now.Sub(failure.Last) > retryTime || own.MatchString(failure.Error) ||
			f.startedSince(failure.Last, failure)
	})
}

// startedSince reports whether, since then, another pod has got past the point at which this one fails.
func (f *Facts) startedSince(then time.Time, failure Failure) bool {
	if failure.matches(networkErrors) {
		return f.Pods.LastStartWithNetwork.After(then)
	}
	return f.Pods.LastStart.After(then)
}

// failureOfTheNode needs one of three proofs: an error that no pod can cause, a missing file that every pod needs, or a
// network that has failed two workloads and has served none in between.
func (f *Facts) failureOfTheNode() *cause {
	workloads := map[string]bool{}
	for _, failure := range f.suspectFailures() {
		ofNetwork := failure.matches(networkErrors)
		disproved := f.startedSince(failure.First, failure)
		if ofNetwork && !disproved {
			workloads[failure.workload()] = true
		}
		switch file := failure.MissingFile; {
		case file != "" && file == f.Config.Value.ResolvConf:
			text := fmt.Sprintf("start the service that writes %s, or set resolvConf in %s to a file that exists "+
				"and restart the kubelet", file, f.Kubelet.Value.ConfigFile)
			return because(fmt.Sprintf("the kubelet's resolvConf, %s, does not exist", file)+failure.quote(),
				finding.OnNode(text, ""))
		case file != "" && ofNetwork && !disproved && !strings.HasPrefix(file, "/proc/"):
			return because(fmt.Sprintf("the network plugin needs %s, which does not exist", file)+failure.quote(),
				f.stepsAfterFailure(failure)...)
		case failure.matches(nodeErrors) || len(workloads) > 1:
			return because("new pods get no sandbox"+failure.quote(), f.stepsAfterFailure(failure)...)
		}
	}
	return nil
}

func (f *Facts) unprovenFailure() *cause {
	for _, failure := range f.suspectFailures() {
		if !f.startedSince(failure.First, failure) {
			const message = "a pod gets no sandbox, and no other has started since, so the fault may be the node's"
			return because(message+failure.quote(), f.stepsAfterFailure(failure)...)
		}
	}
	return nil
}

func (f *Facts) stepsAfterFailure(failure Failure) []finding.Step {
	if failure.matches(networkErrors) {
		return []finding.Step{f.stepToListPods(), finding.OnControlPlane("read that pod's log, and correct what it "+
			"and the kubelet's error name; then delete that pod, so that a new one sets the node up again", "")}
	}
	const text = "correct what that error names; the container runtime's log has more"
	return []finding.Step{finding.OnNode(text, f.Runtime.stepToReadLog().Command)}
}
