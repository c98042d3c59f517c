package doctor

import (
	"errors"
	"fmt"
	"path"

	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

const podsCheck = "pods"

// checkPods checks that nothing of the node's own keeps a new pod from its sandbox.
func checkPods(f *Facts) finding.Result {
	switch {
	case f.Runtime == nil:
		return f.withoutRuntime()
	case f.Runtime.Err != nil:
		return finding.Result{}
	case f.awaitsNetworkPlugin():
		return f.starting("the node has just joined, and no network plugin has set it up yet")
	}
	proofs := []func() *cause{
		f.missingProgram, f.missingImage, f.driversThatCannotWork, f.missingNetworkPrograms, f.networkNotReady,
		f.failureOfTheNode,
	}
	for _, proof := range proofs {
		if found := proof(); found != nil {
			r := fail("", finding.PodsCannotStart, found.message, f.thenWait(found.steps...)...)
			if !f.Runtime.Status.NetworkFault.IsEmpty() {
				r.Explains = []finding.Reason{finding.NodeNotReady}
			}
			return r
		}
	}
	if !f.kubeletRuns() || !f.Runtime.Status.NetworkFault.IsEmpty() {
		return finding.Result{}
	}
	r := pass(fmt.Sprintf("%d running", f.Pods.Running.Value))
	for _, suspicion := range []func() *cause{f.unprovenFailure, f.imageYetToBePulled, f.driversThatEndPods} {
		if found := suspicion(); found != nil {
			r.Warnings = append(r.Warnings, warn(finding.PodsCannotStart, found.message, found.steps...))
		}
	}
	var unread []string
	if err := f.Pods.Running.Err; err != nil {
		unread = append(unread, "the container runtime did not list its sandboxes: "+f.quoteErr(err))
	}
	if err := f.Pods.ImageErr; err != nil {
		unread = append(unread, "the container runtime did not say whether it has the sandbox image: "+f.quoteErr(err))
	}
	return f.unlessLogUnread(r, unread...)
}

// unlessLogUnread is unlessUnread for a check that also needs the kubelet's log.
func (f *Facts) unlessLogUnread(r finding.Result, unread ...string) finding.Result {
	if f.Log.Err == nil {
		return unlessUnread(r, unread...)
	}
	why := "the kubelet's log cannot be read: " + f.Log.Err.Error()
	if _, neverVisible := errors.AsType[notVisible](f.Log.Err); neverVisible {
		r.NotSeen = why
		return unlessUnread(r, unread...)
	}
	return unlessUnread(r, append(unread, why)...)
}

// failureWith returns the latest failure whose error holds the text, or nil.
func (f *Facts) failureWith(text string) *Failure {
	for _, failure := range f.Pods.Failures {
		if failure.Error.Contains(text) {
			return &failure
		}
	}
	return nil
}

// quoteFailure returns the end of a message, with the failure's error. It returns "" for nil.
func (f *Facts) quoteFailure(failure *Failure) string {
	if failure == nil {
		return ""
	}
	return fmt.Sprintf("; for the pod %s/%s, the kubelet says: %s", failure.Namespace, failure.Pod, f.quote(failure.Error))
}

func (f *Facts) missingProgram() *cause {
	program := f.Pods.MissingProgram
	if program == "" {
		return nil
	}
	message := fmt.Sprintf("%s runs every pod with %s, which is missing or may not be executed", f.Runtime.Name, program)
	return because(message+f.quoteFailure(f.failureWith(path.Base(program))),
		finding.OnNode(fmt.Sprintf("install %s again, and let it be executed", program), ""))
}

// missingImage needs a failed pull, since a runtime pulls the image for the first pod that needs it.
func (f *Facts) missingImage() *cause {
	image := f.Pods.MissingImage
	failure := f.failureWith(image)
	if image == "" || failure == nil {
		return nil
	}
	message := fmt.Sprintf("the sandbox image %s, which every pod needs, is not on the node and cannot be pulled", image)
	return because(message+f.quoteFailure(failure), f.stepsToGetImage()...)
}

func (f *Facts) imageYetToBePulled() *cause {
	if f.Pods.MissingImage == "" {
		return nil
	}
	message := fmt.Sprintf("the sandbox image %s is not on the node, so the next pod starts only if it can be pulled",
		f.Pods.MissingImage)
	return because(message, f.stepsToGetImage()...)
}

func (f *Facts) stepsToGetImage() []finding.Step {
	r, text := f.Runtime, "let the node reach that image's registry"
	if file := r.Config.Value.File; file != "" {
		text += fmt.Sprintf(", or name a sandbox image that it can pull in %s and restart %s", file, r.Name)
	}
	if r.Name == "containerd" && f.ifPresent("ctr") != "" {
		text += fmt.Sprintf(", or import the image from an archive with ctr -a %s -n k8s.io images import", r.Socket)
	}
	return []finding.Step{finding.OnNode(text, "")}
}
