package doctor

import (
	"crypto/x509"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/controlplane"
	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/redact"
)

// A Fact is a value, or the error that kept it from being read.
type Fact[T any] struct {
	Value T
	Err   error
}

func fact[T any](value T, err error) Fact[T] { return Fact[T]{value, err} }

// Facts is all that the checks know of a node.
type Facts struct {
	// Skip names the checks to leave out.
	Skip []string
	// Hung is set if a read did not end. The facts that were being read with it are then zero.
	Hung *Hung

	// Credential is about the credential as the kubelet sends it, with the Node and its Lease.
	Credential credential.Evidence
	// HasRotatingCert is set if the rotating certificate exists, which is known even where the kubeconfig does not.
	HasRotatingCert bool
	// CertificateWritten is when the file of the certificate that is sent was written, or zero.
	CertificateWritten time.Time
	// BootID, MachineID and Addresses tell this machine from another that has reported as its Node.
	BootID, MachineID Fact[string]
	Addresses         Fact[[]string]
	// ServingRequests is read only where the kubelet lacks a serving certificate that it needs.
	ServingRequests Fact[[]apiserver.SigningRequest]

	// Kubelet is nil if none was seen, and the facts below it are then zero. Its error is a notVisible if this kind of
	// node never shows its kubelet.
	Kubelet Fact[*kubelet.Details]
	Config  Fact[*kubelet.Config]
	// LastError is the line of the kubelet's log that says why it exited, or why its Node or its Lease fails. It is
	// read only in those cases.
	LastError Fact[redact.Text]
	// Exit is read only if the kubelet has failed.
	Exit Exit
	// ClientCA is the file by which the kubelet knows the API server.
	ClientCA Fact[string]
	// ServingFile is the certificate in the kubelet's tlsCertFile, or nil.
	ServingFile Fact[*x509.Certificate]
	// KubeadmCA is the text of that file, or empty.
	KubeadmCA string
	// Join is read only on a node that has never joined.
	Join Join

	// ControlPlane is nil unless the machine has the files of a kubeadm control plane. OtherServers then holds the
	// addresses of the cluster's other API servers that are known to be up.
	ControlPlane *controlplane.ControlPlane
	OtherServers []string

	Services
	// Commands holds those of optionalCommands that the node has.
	Commands []string

	// awaitLog is for Gather alone, and returns what becomes Log.
	awaitLog func() Fact[kubelet.RecentLog]
}

// Services is what the kubelet needs to run a pod, beside the API server.
type Services struct {
	Dirs []Dir
	// Runtime is nil if its socket is not known.
	Runtime *Runtime
	// Pods is read only if the runtime answers.
	Pods Pods
	// StaticPods is read only then too, and only on a control plane. It has the runs of each pod, by its name.
	StaticPods Fact[map[string]Runs]
	// Log is read only if the kubelet runs.
	Log Fact[kubelet.RecentLog]
}

// Hung is a path that could not be read in time, and the mount that holds it, if that is known.
type Hung struct {
	Path  string
	Mount host.Mount
}

// notVisible says why there is no kubelet to look at, where that is no sign of trouble.
type notVisible string

func (why notVisible) Error() string { return string(why) }

// kubeletSearchFailed reports whether there may be a kubelet that systemd did not tell of.
func (f *Facts) kubeletSearchFailed() bool {
	_, neverVisible := errors.AsType[notVisible](f.Kubelet.Err)
	return f.Kubelet.Err != nil && !neverVisible
}

// withoutSettings returns the result of a check that has no facts, since only the kubelet's settings say where to look.
// If those should be there, the check of the kubelet says why they are not.
func (f *Facts) withoutSettings() finding.Result {
	switch {
	case f.Hung != nil || f.kubeletSearchFailed():
		return finding.Result{}
	case f.Kubelet.Err != nil:
		return skipped(f.Kubelet.Err.Error())
	case errors.Is(f.Config.Err, kubelet.ErrFlagsHidden):
		return skipped(f.describeConfigErr())
	}
	return finding.Result{}
}

func (f *Facts) describeConfigErr() string {
	return "the kubelet's configuration cannot be read: " + f.Config.Err.Error()
}

func (f *Facts) kubeletRuns() bool {
	return f.Kubelet.Value != nil && f.Kubelet.Value.State == kubelet.Running
}

// configIsNewer reports whether the running kubelet may hold other settings than its files do.
func (f *Facts) configIsNewer() bool {
	return f.kubeletRuns() && f.Config.Value.Changed.After(f.Credential.Now.Add(-f.Kubelet.Value.Age))
}

// Node returns what the server said of the Node, or zero.
func (f *Facts) Node() apiserver.Node {
	if !f.Credential.Authenticated() {
		return apiserver.Node{}
	}
	return f.Credential.Answer.Node.Node
}

func (f *Facts) distro() distro.Distribution { return f.Credential.Files.Distro() }

// restart returns the steps that restart the kubelet, and wait until the node works.
func (f *Facts) restart(text string) []finding.Step { return f.Credential.AdviceFacts().Restart(text) }

// thenRestart returns the steps, followed by those of restart.
func (f *Facts) thenRestart(steps ...finding.Step) []finding.Step {
	return append(steps, f.restart("restart the kubelet")...)
}

// thenWait returns the steps, followed by a wait that lasts until doctor is green. A Ready Node is not enough after the
// faults for which it is used.
func (f *Facts) thenWait(steps ...finding.Step) []finding.Step {
	return append(steps, f.Credential.AdviceFacts().WaitForDoctor("2m"))
}

func (f *Facts) stepToRestartKubelet() finding.Step {
	return finding.OnNode("restart the kubelet", f.distro().Restart)
}

// optionalCommands are those in steps that a node may lack.
var optionalCommands = []string{"ctr", "ip", "kubeadm", "pkill", "ps", "swapoff"}

// ifPresent returns a command if the node has the program that it begins with, and otherwise "".
func (f *Facts) ifPresent(command string) string {
	if program, _, _ := strings.Cut(command, " "); slices.Contains(f.Commands, program) {
		return command
	}
	return ""
}

// unitWord returns a service's name as a word of a command.
func unitWord(unit string) string { return advice.Quote(strings.TrimSuffix(unit, ".service")) }
