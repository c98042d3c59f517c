package repair

import (
	"fmt"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// Every command in this file can be run twice, or after another has failed, and loses nothing: backups are numbered,
// and a file is replaced only by a whole new one. Only a token that the server has rejected is not kept.

// ReadLog returns the step that shows the kubelet's log.
func ReadLog(d distro.Distribution) report.Step { return onNode("read the kubelet's log", d.Log) }

// Restart returns the usual last steps of a repair. The text is that of the step which restarts the kubelet.
func (f Facts) Restart(text string) []report.Step {
	return []step{onNode(text, f.Distribution.Restart), f.Wait()}
}

// ThenRestart returns the steps, followed by those of Restart.
func (f Facts) ThenRestart(steps ...report.Step) []report.Step {
	return append(steps, f.Restart("restart the kubelet")...)
}

// Wait returns the step that waits until the node has a heartbeat and is Ready.
func (f Facts) Wait() report.Step {
	switch {
	case f.Distribution.SharedIdentity:
		return onNode("wait until the credential works", f.ownCommand("wait --timeout=2m"))
	case f.KubeletDiffers:
		return f.WaitForDoctor("2m")
	}
	return f.waitWith(f.ownCommand("wait --require=heartbeat,node-ready --timeout=2m"))
}

// WaitForDoctor is Wait after a fault that only doctor sees. The limit is a duration as the command timeout takes it.
func (f Facts) WaitForDoctor(limit string) report.Step {
	loop := fmt.Sprintf("until %s; do sleep 5; done", f.ownCommand("doctor --output=line"))
	return f.waitWith(fmt.Sprintf("timeout %s sh -c %s", limit, report.ShellQuote(loop)))
}

func (f Facts) waitWith(command string) report.Step {
	if f.Distribution.NoShell {
		command = ""
	}
	return step{Text: "wait until the node works", Command: command, On: report.Node, Waits: true}
}

// ownCommand returns a command of this program that looks at the same kubeconfig.
func (f Facts) ownCommand(arguments string) string {
	if f.NamedByFlag {
		arguments += " --kubeconfig=" + report.ShellQuote(f.Kubeconfig)
	}
	return "kubelet-ready " + arguments
}

func moveAway(path host.Path) string {
	return fmt.Sprintf("mv -f --backup=numbered %s %s", report.ShellQuote(path), report.ShellQuote(path+".bak"))
}

// editInPlace returns a command that gives those flags to edit-kubeconfig. The old file is kept as PATH.~1~.
func editInPlace(path host.Path, flags string) string {
	const command = "cp -p %[1]s %[2]s && kubelet-ready edit-kubeconfig %[1]s %[3]s >|%[2]s && " +
		"mv -fT --backup=numbered %[2]s %[1]s || { rm -f %[2]s; false; }"
	return fmt.Sprintf(command, report.ShellQuote(path), report.ShellQuote(path+".edit"), flags)
}

// copyWithToken returns a command that makes target a copy of the kubeconfig source, with TOKEN as its credential.
func copyWithToken(source, target host.Path) string {
	const command = "install -m 600 /dev/null %[3]s && kubelet-ready edit-kubeconfig %[1]s --token TOKEN >|%[3]s && " +
		"mv -fT %[3]s %[2]s || { rm -f %[3]s; false; }"
	return fmt.Sprintf(command, report.ShellQuote(source), report.ShellQuote(target), report.ShellQuote(target+".edit"))
}
