package pods

import (
	"cmp"
	"fmt"
	"path"

	kubeletinfo "github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// checkPods checks that nothing of the node's own keeps a new pod from its sandbox.
func (f *Facts) checkPods() report.Result {
	switch {
	case f.Runtime == nil:
		return f.withoutRuntime()
	case f.Runtime.Err != nil:
		return report.Blocked()
	case f.awaitsNetworkPlugin():
		return f.Kubelet.Starting("the node has just joined, and no network plugin has set it up yet")
	}
	proofs := []func() *report.Finding{
		f.missingProgram, f.missingImage, f.driversThatCannotWork, f.missingNetworkPrograms, f.networkNotReady,
		f.missingFile, f.failureOfTheNode,
	}
	for _, proof := range proofs {
		if found := proof(); found != nil {
			return report.Fail("", report.PodsCannotStart, found.Message, f.thenStartPod(found.Steps)...)
		}
	}
	if !f.Kubelet.Runs() || !f.Runtime.Status.NetworkFault.IsEmpty() {
		return report.Blocked()
	}
	r := report.Pass(fmt.Sprintf("%d running", f.Sandboxes.Running.Value))
	suspicions := []func() *report.Finding{f.slowPlugin, f.unprovenFailure, f.imageYetToBePulled, f.driversThatEndPods}
	for _, suspicion := range suspicions {
		if found := suspicion(); found != nil {
			r.Warn(report.PodsCannotStart, found.Message, found.Steps...)
		}
	}
	var unread []string
	if err := f.Sandboxes.Running.Err; err != nil {
		unread = append(unread, "the container runtime did not list its sandboxes: "+f.Kubelet.QuoteRuntimeError(err))
	}
	if err := f.Sandboxes.ImageErr; err != nil {
		unread = append(unread, "the container runtime did not say whether it has the sandbox image: "+
			f.Kubelet.QuoteRuntimeError(err))
	}
	if len(f.stuckPods()) > 0 && f.Specs.Err != nil {
		unread = append(unread, "the pods that get no sandbox cannot be read: "+f.Specs.Err.Error())
	}
	return f.Kubelet.UnlessLogUnread(r, unread...)
}

// thenStartPod ends a repair with a real pod, since doctor is also green once the stuck pods have merely gone.
func (f *Facts) thenStartPod(steps []report.Step) []report.Step {
	return append(f.Kubelet.ThenWaitForDoctor(steps...), f.startPodStep())
}

// startPodStep names the sandbox image, since a Node lists only its largest images, and those late.
func (f *Facts) startPodStep() report.Step {
	name := f.Kubelet.Credential.Files.Sent.NodeName
	if e := f.Kubelet.Credential; e.Authenticated() {
		name = e.Answer.NodeName()
	}
	step := report.StartPodStep(name)
	if image := f.imageThatIsMeant(); image != "" && name != "" {
		step.Command += " --image " + report.ShellQuote(image)
		if image == f.Sandboxes.MissingImage {
			step.Text += "; if you have named another image, put that here"
		}
	}
	return step
}

// imageThatIsMeant returns the sandbox image, unless that is missing and the runtime's files name another in vain.
func (f *Facts) imageThatIsMeant() string {
	if f.Sandboxes.MissingImage == "" {
		return f.Sandboxes.Image
	}
	return cmp.Or(f.Runtime.Config.Value.IgnoredImage, f.Sandboxes.Image)
}

// failureWith returns the latest failure of a plain pod whose error holds the text, or nil.
func (f *Facts) failureWith(text string) *kubeletinfo.SandboxFailure {
	for _, failure := range f.plainFailures() {
		if failure.Error.Contains(text) {
			return &failure
		}
	}
	return nil
}

// quoteFailure returns the end of a message, with the failure's error. It returns "" for nil.
func (f *Facts) quoteFailure(failure *kubeletinfo.SandboxFailure) string {
	if failure == nil {
		return ""
	}
	said := f.Kubelet.Quote(failure.Error)
	return fmt.Sprintf("; for the pod %s/%s, the kubelet says: %s", failure.Namespace, failure.Pod, said)
}

func (f *Facts) missingProgram() *report.Finding {
	program := f.Sandboxes.MissingProgram
	if program == "" {
		return nil
	}
	message := fmt.Sprintf("%s runs every pod with %s, which is missing or not executable", f.Runtime.Name, program)
	return report.Because(message+f.quoteFailure(f.failureWith(path.Base(program))),
		report.OnNode(fmt.Sprintf("reinstall %s, and make it executable", program), ""))
}

// missingImage needs a failed pull, since a runtime pulls the image for the first pod that needs it.
func (f *Facts) missingImage() *report.Finding {
	image := f.Sandboxes.MissingImage
	failure := f.failureWith(image)
	for _, stuck := range f.Sandboxes.Failures {
		if failure == nil && matches(stuck, imageStage) {
			failure = &stuck
		}
	}
	if image == "" || failure == nil {
		return nil
	}
	message := "the sandbox (pause) image " + image + ", which every pod needs, is not on the node and cannot be pulled"
	return report.Because(message+f.quoteFailure(failure), f.stepsToGetImage()...)
}

// missingFile needs an error that names the file, since the kubelet may see other files than this process does.
func (f *Facts) missingFile() *report.Finding {
	for _, file := range f.Sandboxes.MissingFiles {
		for _, failure := range f.stuckPods() {
			switch {
			case !failure.Error.Contains(file):
			case file == hostsFile:
				return report.Because(hostsFile+" does not exist"+f.quoteFailure(&failure),
					report.OnNode("restore "+hostsFile+", which the runtime copies into every pod", ""))
			default:
				text := fmt.Sprintf("start the service that writes %s, or set %s to a file that exists and restart the kubelet",
					file, f.Kubelet.Config.Value.Place("resolvConf"))
				return report.Because(fmt.Sprintf("the kubelet's resolvConf, %s, does not exist", file)+f.quoteFailure(&failure),
					report.OnNode(text, ""))
			}
		}
	}
	return nil
}

func (f *Facts) imageYetToBePulled() *report.Finding {
	if f.Sandboxes.MissingImage == "" {
		return nil
	}
	message := fmt.Sprintf("the sandbox (pause) image %s is not on the node, "+
		"so the next pod starts only if it can be pulled", f.Sandboxes.MissingImage)
	return report.Because(message, f.stepsToGetImage()...)
}

func (f *Facts) stepsToGetImage() []report.Step {
	r, text := f.Runtime, "let the node reach that image's registry"
	if meant := f.imageThatIsMeant(); meant != f.Sandboxes.Image {
		text = fmt.Sprintf("containerd ignores sandbox_image in a file of version 3, so set sandbox = %q in the table "+
			`plugins."io.containerd.cri.v1.images".pinned_images of %s`, meant, r.placeOf(r.Config.Value.File))
		return []report.Step{report.OnNode(text, ""), r.stepToRestart()}
	}
	if file := r.placeOf(r.Config.Value.File); file != "" {
		text += fmt.Sprintf(", or name a sandbox image that it can pull in %s and restart %s", file, r.Name)
	}
	if r.Name == "containerd" && f.Kubelet.Host.IfInstalled("ctr") != "" {
		text += fmt.Sprintf(", or import the image from an archive with ctr -a %s -n k8s.io images import", r.Socket)
	}
	return []report.Step{report.OnNode(text, "")}
}
