package pods

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// This file is the part of the check pods that goes by the errors of sandboxes, where no setting shows a fault.

// retryTime is longer than the kubelet's pause between two tries of one sandbox, with a try that times out.
const retryTime = 3 * time.Minute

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

// harmlessErrors takes a millisecond to compile, which a node without failures does not pay.
var harmlessErrors = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(settledErrors + "|" + kube.PodsOwnErrors)
})

// suspectFailures returns the failures that may be the node's: they go on, and no pod has got further since they began.
func (f *Facts) suspectFailures() []Failure {
	return slices.DeleteFunc(slices.Clone(f.Sandboxes.Failures), func(failure Failure) bool {
		return f.Kubelet.Now().Sub(failure.Last) > retryTime || failure.Error.Matches(harmlessErrors()) ||
			f.disproves(failure)
	})
}

// disproves reports whether another pod has got past the point at which this one fails, since it began to.
func (f *Facts) disproves(failure Failure) bool {
	if failure.matches(networkErrors) {
		return f.Sandboxes.LastStartWithNetwork.After(failure.First)
	}
	return f.Sandboxes.LastStart.After(failure.First)
}

// failureOfTheNode needs one of three proofs: a missing file that every pod needs, an error that no pod can cause, or
// one kind of failure in two workloads.
func (f *Facts) failureOfTheNode() *report.Finding {
	workloadOf := map[string]string{}
	for _, failure := range f.suspectFailures() {
		if failure.matches(ambiguousErrors) {
			continue
		}
		kind := failure.kind()
		shared := workloadOf[kind] != "" && workloadOf[kind] != failure.workload()
		workloadOf[kind] = failure.workload()
		switch file := failure.MissingFile; {
		case file != "" && file == f.Kubelet.Config.Value.ResolvConf:
			text := fmt.Sprintf("start the service that writes %s, or set %s to a file that exists and restart the kubelet",
				file, f.Kubelet.Config.Value.Place("resolvConf"))
			return report.Because(fmt.Sprintf("the kubelet's resolvConf, %s, does not exist", file)+f.quoteFailure(&failure),
				report.OnNode(text, ""))
		case file != "" && failure.matches(networkErrors) && !strings.HasPrefix(file, "/proc/"):
			message := fmt.Sprintf("the network plugin needs %s, which does not exist", file)
			return report.Because(message+f.quoteFailure(&failure), f.stepsAfterFailure(failure)...)
		case shared || failure.nodeAdvice() != "":
			return report.Because("new pods get no sandbox"+f.quoteFailure(&failure), f.stepsAfterFailure(failure)...)
		}
	}
	return nil
}

func (f *Facts) unprovenFailure() *report.Finding {
	failures := f.suspectFailures()
	if len(failures) == 0 {
		return nil
	}
	const message = "a pod gets no sandbox, and no other has started since, so the fault may be the node's"
	return report.Because(message+f.quoteFailure(&failures[0]), f.stepsAfterFailure(failures[0])...)
}

func (f *Facts) stepsAfterFailure(failure Failure) []report.Step {
	if text := failure.nodeAdvice(); text != "" {
		return []report.Step{report.OnNode(text, "")}
	}
	if failure.matches(networkErrors) {
		return []report.Step{
			f.stepToListPods(),
			report.OnControlPlane("if there is one, read its log, and then delete it, "+
				"so that a new one sets the node up again", ""),
			report.OnNode("if there is none, or that does not help, correct what the kubelet's error names", ""),
		}
	}
	const text = "correct what that error names; the container runtime's log has more"
	return []report.Step{report.OnNode(text, f.Runtime.stepToReadLog().Command)}
}
