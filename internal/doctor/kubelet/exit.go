package kubelet

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/check"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// Exit holds the facts of the host that confirm what a failing kubelet says. Each is zero unless its error is about it.
type Exit struct {
	Swaps []string
	// CgroupV1 is set if the kubelet refuses that, and the machine has it.
	CgroupV1 bool
	Port     *TakenPort
	// Flag is one that the kubelet does not take, and FlagFile the unit's file that has it.
	Flag, FlagFile string
	// MissingProgram is the unit's, if it cannot be run.
	MissingProgram string
}

func (f *Facts) readExit(ctx context.Context) (e Exit) {
	k, lastError := f.Process.Value, f.LastError.Value
	if lastError.Matches(regexp.MustCompile(swapIsOn)) {
		e.Swaps = host.Local.Swaps()
	}
	e.CgroupV1 = lastError.Contains(refusesCgroupV1) && host.Local.Lacks("/sys/fs/cgroup/cgroup.controllers")
	// If the port has been freed, the kubelet's next run has it.
	if port := ReadTakenPort(ctx, lastError); port != nil && host.Local.ServiceOf(port.Owner.PID) != k.Unit {
		e.Port = port
	}
	if flag := lastError.Names(regexp.MustCompile(badFlag)); flag != nil {
		e.Flag, e.FlagFile = flag[0], k.PlaceOfFlag(host.Local, flag[0])
	}
	if program := k.ProgramNotRun; strings.HasPrefix(program, "/") && host.Local.LacksProgram(program, nil) {
		e.MissingProgram = program
	}
	return e
}

// ExitCause returns why the kubelet fails, if a fact of the host confirms that. Its steps leave out the restart.
func (f *Facts) ExitCause() *report.Finding {
	// Until a node has joined, its kubelet fails for want of the files that the join writes.
	if !f.Fails() || (f.NeverJoined() && f.Exit.MissingProgram == "") {
		return nil
	}
	switch e := f.Exit; {
	case e.MissingProgram != "" && f.Supervisor() != nil:
		return report.Because(fmt.Sprintf("%s is missing or not executable", e.MissingProgram),
			report.OnNode("reinstall "+f.Distro().Name, ""))
	case e.MissingProgram != "":
		return report.Because(fmt.Sprintf("its binary, %s, is missing or not executable", e.MissingProgram),
			report.OnNode("reinstall the kubelet, or correct its path in the unit's ExecStart", ""), check.ReloadSystemd)
	case len(e.Swaps) > 0:
		return report.Because("swap is on: "+strings.Join(e.Swaps, ", "),
			report.OnNode("turn swap off", f.Host.IfInstalled("swapoff -a")),
			report.OnNode("keep it off after a boot: remove it from /etc/fstab, or from whatever turns it on", ""))
	case e.CgroupV1 && f.Config.Value != nil:
		return report.Because("this machine has cgroup v1, which a kubelet refuses by default from 1.35 on",
			report.OnNode("boot it with cgroup v2, by systemd.unified_cgroup_hierarchy=1 on the kernel's command line; "+
				"or, until then, set "+f.Config.Value.Place("failCgroupV1")+" to false", ""))
	case e.Port != nil:
		return e.Port.Conflict("the kubelet")
	case e.FlagFile != "":
		return report.Because(fmt.Sprintf("the flag %s is set in %s", e.Flag, e.FlagFile),
			report.OnNode(fmt.Sprintf("remove or correct %s in %s", e.Flag, e.FlagFile), ""), check.ReloadSystemd)
	case f.Supervisor() != nil: // It writes the files that the cases below are about.
	case f.Config.Value == nil && f.Process.Value.Kubeconfig != "":
		return f.configIsUnusable()
	case errors.Is(f.ClientCA.Err, fs.ErrNotExist) && f.LastError.Value.Contains(f.Config.Value.ClientCAFile):
		file := f.Config.Value.ClientCAFile
		return report.Because(fmt.Sprintf("its clientCAFile, %s, does not exist", file),
			report.OnNode(fmt.Sprintf("copy %s from a working node", file), ""))
	}
	return f.kubeconfigFlagIsLost()
}

// kubeadmsConfig is where kubeadm writes the kubelet's configuration.
const kubeadmsConfig = "/var/lib/kubelet/config.yaml"

func (f *Facts) configIsUnusable() *report.Finding {
	err, file := f.Config.Err, f.Process.Value.ConfigFile
	lost := errors.Is(err, fs.ErrNotExist) || errors.Is(err, kubelet.ErrEmptyConfig)
	// kubeadm reads the cluster's copy with the kubelet's credential, and fails unless there is a file to replace.
	byKubeadm := f.Distro().Renewal == distro.ByKubeadm && file == kubeadmsConfig && f.Credential.Authenticated()
	const fetch = "kubeadm upgrade node phase kubelet-config"
	switch {
	case lost && byKubeadm && f.Host.IfInstalled(fetch) != "":
		const text = "get the cluster's kubelet configuration again, without any change that was made on this node alone"
		return report.Because(err.Error(), report.OnNode(text, "touch "+report.ShellQuote(file)+" && "+fetch))
	case lost:
		text := fmt.Sprintf("restore %s from a backup or from a working node", file)
		return report.Because(err.Error(), report.OnNode(text, ""))
	case errors.Is(err, kubelet.ErrBadConfig):
		return report.Because(err.Error(), report.OnNode("correct that file, or restore it from a working node; "+
			"the kubelet's log has more", f.Distro().Log))
	}
	return nil
}

// kubeconfigFlagIsLost is about a kubelet without a cluster. That may exit, or run and never report.
func (f *Facts) kubeconfigFlagIsLost() *report.Finding {
	k, files := f.Process.Value, f.Credential.Files
	if k == nil || !k.LackKubeconfig() || files.Err != nil {
		return nil
	}
	const message = "the kubelet's flags have no --kubeconfig"
	if k.KubeconfigLostIn == "" {
		edit := fmt.Sprintf("restore the drop-in of %s that gives it --kubeconfig=%s", k.Unit, files.Path)
		return report.Because(message, report.OnNode(edit, ""), check.ReloadSystemd)
	}
	edit := fmt.Sprintf("change %s so that it adds to the kubelet's flags and does not replace them, or remove it",
		k.KubeconfigLostIn)
	return report.Because(fmt.Sprintf("%s, since %s overrides them", message, k.KubeconfigLostIn),
		report.OnNode(edit, ""), check.ReloadSystemd)
}
