package report

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Place is the machine on which a step is taken.
type Place string

// The places. ControlPlane is any machine with an administrator's kubeconfig.
const (
	Node         Place = "node"
	ControlPlane Place = "control-plane"
)

// Step is one thing to do.
type Step struct {
	Text string `json:"text"`
	// Command, if there is one, can be pasted into a root shell.
	Command string `json:"command,omitempty"`
	On      Place  `json:"on"`
	// Waits marks a step that waits until the node works, or shows that it does.
	Waits bool `json:"-"`
}

// OnNode returns a step to take on the node. The command may be empty.
func OnNode(text, command string) Step { return Step{Text: text, Command: command, On: Node} }

// OnControlPlane returns a step that needs an administrator's kubeconfig. The command may be empty.
func OnControlPlane(text, command string) Step {
	return Step{Text: text, Command: command, On: ControlPlane}
}

// StartPodStep returns the step that settles whether a node works. It has no command if the node's name is not known.
func StartPodStep(node string) Step {
	step := Step{Text: "see whether a new pod starts on the node, and has a log", On: ControlPlane, Waits: true}
	if node != "" {
		step.Command = NodesCommand + " " + ShellQuote(node) + " --start-pod"
	}
	return step
}

// NodesCommand is how the command nodes is typed, unless it is kubectl's plugin.
const NodesCommand = "kubelet-ready nodes"

// Hint returns the steps as one line of text.
func Hint(steps []Step) string {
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

// ShellQuote returns text as one word of a shell command.
func ShellQuote[Text ~string](text Text) string {
	s := string(text)
	plain := func(r rune) bool {
		return r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("/:._-", r))
	}
	if s != "" && strings.TrimFunc(s, plain) == "" {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
