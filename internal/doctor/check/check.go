// Package check holds what all subjects of doctor share: the form of a check and of a fact, and the few facts of the
// machine that several of them need.
package check

import (
	"slices"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// A Check judges one part of a node.
type Check struct {
	// Name is empty for a check that can only warn. A report does not list such a check.
	Name string
	// Run reads nothing and changes nothing.
	Run func() report.Result
	// Needs names an earlier check that must pass, or else this one is reported as blocked.
	Needs string
	// Applies is set for a check that a report lists only on some nodes.
	Applies func() bool
}

// A Fact is a value, or the error that kept it from being read.
type Fact[T any] struct {
	Value T
	Err   error
}

// Read returns the results of a read as a Fact.
func Read[T any](value T, err error) Fact[T] { return Fact[T]{value, err} }

const (
	// AnswerTime is how long a file system, the runtime or the journal may take. Each needs milliseconds.
	AnswerTime = 3 * time.Second
	// SlowStartTime is how long the runtime or a static pod may take to start on a slow machine, without any fault.
	SlowStartTime = kube.KubeletStartUpTime
)

// Host holds the facts of the machine that several subjects need.
type Host struct {
	Addresses Fact[[]string]
	// Commands holds those of optionalCommands that the node has.
	Commands []string
}

// optionalCommands are those in steps that a node may lack.
var optionalCommands = []string{"crictl", "ctr", "ip", "kubeadm", "ps", "swapoff"}

// ReadHost reads those facts. Only on the node itself does this process's PATH tell which commands it has.
func ReadHost(onNode bool) Host {
	h := Host{Addresses: Read(host.Addresses())}
	for _, name := range optionalCommands {
		if onNode && host.HasCommand(name) {
			h.Commands = append(h.Commands, name)
		}
	}
	return h
}

// HasAddress reports whether an interface of this machine has that IP address.
func (h Host) HasAddress(address string) bool { return slices.Contains(h.Addresses.Value, address) }

// IfInstalled returns a command if the node has the program that it begins with, and otherwise "".
func (h Host) IfInstalled(command string) string {
	if program, _, _ := strings.Cut(command, " "); slices.Contains(h.Commands, program) {
		return command
	}
	return ""
}

// ReloadSystemd is the step after a change to a unit.
var ReloadSystemd = report.OnNode("reload systemd's units", "systemctl daemon-reload")

// UnitWord returns a service's name as a word of a command.
func UnitWord(unit string) string { return report.ShellQuote(strings.TrimSuffix(unit, ".service")) }
