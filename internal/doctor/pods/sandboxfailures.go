package pods

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/doctor/check"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	kubeletinfo "github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// This file is the part of the check pods that judges a pod without a sandbox by its spec. A pod's author can write
// parts of its error, so the error of a pod that could fail by itself is only ever quoted.

// A Spec is what matters of a pod whose sandbox has failed.
type Spec struct {
	HostNetwork, IsOver bool
	// OwnRisk names a part of it that could cause a failure at the stage where it fails. It is empty if none could.
	OwnRisk string
}

// AskServer fills in Specs, if the kubelet has logged any failure.
func (f *Facts) AskServer(ctx context.Context) {
	f.Kubelet.FinishReadingLog()
	e, failures := f.Kubelet.Credential, f.Kubelet.Log.Value.Failures
	if len(failures) == 0 || f.isStale(failures[0]) || !e.Authenticated() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, check.AnswerTime)
	defer cancel()
	client, failed := e.Connect(ctx)
	if failed != nil {
		f.Specs.Err = errors.New(failed.Message)
		return
	}
	defer client.Close()
	specs := map[string]Spec{}
	f.Specs = check.Read(specs, client.EachPodOn(ctx, e.Answer.NodeName(), func(pod kube.PodObject) {
		for _, failure := range failures {
			// The UID of a static pod is a hash without dashes, and its mirror pod has another.
			hasUID := failure.UID == pod.Metadata.UID || !strings.Contains(failure.UID, "-")
			if !hasUID || failure.Pod != pod.Metadata.Name || failure.Namespace != pod.Metadata.Namespace {
				continue
			}
			spec := Spec{HostNetwork: pod.Spec.HostNetwork, IsOver: pod.IsOver(), OwnRisk: pod.OwnRisk()}
			if matches(failure, networkStage) {
				spec.OwnRisk = pod.OwnNetworkRisk()
			}
			specs[failure.UID] = spec
		}
	}))
}

func matches(failure kubeletinfo.SandboxFailure, pattern string) bool {
	return failure.Error.Matches(regexp.MustCompile(pattern))
}

// stuckPods returns the failures that go on, with the latest first.
func (f *Facts) stuckPods() []kubeletinfo.SandboxFailure {
	return slices.DeleteFunc(slices.Clone(f.Sandboxes.Failures), func(failure kubeletinfo.SandboxFailure) bool {
		return f.isStale(failure) || f.Specs.Value[failure.UID].IsOver
	})
}

// plainFailures returns those that nothing in the pod's own spec could cause. Their errors are the node's own words.
func (f *Facts) plainFailures() []kubeletinfo.SandboxFailure {
	return slices.DeleteFunc(f.stuckPods(), func(failure kubeletinfo.SandboxFailure) bool {
		spec, isKnown := f.Specs.Value[failure.UID]
		return !isKnown || spec.OwnRisk != ""
	})
}

// failureOfTheNode needs a plain pod that has failed since any pod like it last got a sandbox.
func (f *Facts) failureOfTheNode() *report.Finding {
	for _, failure := range f.plainFailures() {
		lastTry := failure.Last
		if matches(failure, nameReserved) {
			lastTry = failure.First // The runtime has refused the later ones without trying.
		}
		if lastTry.After(f.lastStartLike(failure)) {
			return report.Because("new pods get no sandbox"+f.quoteFailure(&failure), f.stepsAfterFailure(failure)...)
		}
	}
	return nil
}

// unprovenFailure is for any other pod, unless one has got a sandbox since it began to fail.
func (f *Facts) unprovenFailure() *report.Finding {
	for _, failure := range f.stuckPods() {
		if f.lastStartLike(failure).After(failure.First) {
			continue
		}
		message := "a pod gets no sandbox, and no other has started since; the cause may be the node"
		if risk := f.Specs.Value[failure.UID].OwnRisk; risk != "" {
			message += ", or that pod's own " + risk
		}
		return report.Because(message+f.quoteFailure(&failure), f.startPodStep())
	}
	return nil
}

func (f *Facts) stepsAfterFailure(failure kubeletinfo.SandboxFailure) []report.Step {
	for _, known := range repairs {
		if matches(failure, known.pattern) {
			return []report.Step{report.OnNode(known.advice, "")}
		}
	}
	if matches(failure, networkStage) {
		return []report.Step{
			f.stepToListPods(),
			report.OnControlPlane("if there is one, read its log, and then delete it, "+
				"so that a new one sets the node up again", ""),
			report.OnNode("if there is none, or that does not help, correct what the kubelet's error names", ""),
		}
	}
	if f.Runtime.IsReplaced {
		step := f.Runtime.stepToRestart()
		step.Text += "; its program has been replaced since it started, and an old one may fail with its new shim"
		return []report.Step{step}
	}
	const text = "correct what that error names; the container runtime's log has more"
	return []report.Step{report.OnNode(text, f.Runtime.stepToReadLog().Command)}
}
