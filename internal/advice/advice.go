// Package advice turns a problem and plain facts about a node into the steps
// that repair it. It reads nothing.
package advice

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/hostfs"
)

// Place is the machine on which a step is taken.
type Place string

// The places. ControlPlane is any machine with an administrator's kubeconfig.
const (
	Node         Place = "node"
	ControlPlane Place = "control-plane"
)

// Step is one thing to do. Its text has not been escaped.
type Step struct {
	Text string
	// Command, if there is one, can be pasted into a root shell.
	Command string
	On      Place
}

// Facts is what is known of the node. Fields that are not known are zero.
type Facts struct {
	Distribution distro.Distribution
	NodeName     string
	Kubeconfig   hostfs.Path
	// Bootstrap is the bootstrap kubeconfig, if one exists. BootstrapPlace is
	// where the kubelet looks for one, if it does.
	Bootstrap, BootstrapPlace hostfs.Path
	// Link is the kubelet's rotating link, and HasLink says that it exists.
	Link hostfs.Path

	HasLink bool
	// HasCertificate is set if the kubeconfig names a client certificate.
	HasCertificate bool
	// UsesLink is set if that certificate is Link.
	UsesLink bool
	// LinkWorks is set if Link is unused, and there is reason to think that the
	// server accepts it.
	LinkWorks bool
	// WorksWithoutLink is set if the kubelet prefers Link to another certificate,
	// which the kubeconfig names and which is good.
	WorksWithoutLink bool
	// Spare is an older certificate to which Link could point.
	Spare hostfs.Path

	// Request is the name of the node's only pending signing request, and
	// Requester the user who made it.
	Request, Requester string
	// BootstrapGroup is the narrowest group of the bootstrap credential.
	BootstrapGroup string

	Clock Clock
	// ServerHost is the server's name or address, and Proxy that of a proxy before it.
	ServerHost, Proxy string

	// Diagnosing is set in doctor's own advice. Kubelet is known only then.
	Diagnosing bool
	Kubelet    Kubelet
}

// Kubelet is what was seen of the kubelet and its unit.
type Kubelet struct {
	Unit   string
	Masked bool
	// NameOverridden is set if it has --hostname-override.
	NameOverridden bool
	// NameFile and ProxyFile are where that flag and HTTPS_PROXY are set.
	NameFile, ProxyFile string
	// DeadRuntime is the container runtime's socket, if nothing listens there.
	DeadRuntime string
}

// Clock is how this node's clock compares with the server's.
type Clock int

// The results of that comparison.
const (
	ClockUnchecked Clock = iota
	ClockRight
	ClockWrong
)

// For returns the steps for a problem. It returns none for a problem that it
// does not know: no repair is safe by default.
func For(problem Problem, facts Facts) []Step {
	if steps, ok := table[problem]; ok {
		return steps(facts)
	}
	return nil
}

// Line returns the steps as one line of text.
func Line(steps []Step) string {
	var parts []string
	for i, step := range steps {
		text := step.Text
		if step.On == ControlPlane {
			text = "on a control plane, " + text
		}
		if step.Command != "" {
			text += ": " + step.Command
		}
		if len(steps) > 1 {
			text = fmt.Sprintf("(%d) %s", i+1, text)
		}
		parts = append(parts, text)
	}
	return strings.Join(parts, " ")
}

func onNode(text, command string) Step         { return Step{text, command, Node} }
func onControlPlane(text, command string) Step { return Step{text, command, ControlPlane} }

// quote returns s as one word of a shell command.
func quote[Text ~string](text Text) string {
	s := string(text)
	plain := func(r rune) bool {
		return r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("/:._-", r))
	}
	if s != "" && strings.TrimFunc(s, plain) == "" {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
