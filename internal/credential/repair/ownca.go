package repair

import (
	"fmt"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// KubeletRequest says which certificate the kubelet of a kubeadm control plane needs.
type KubeletRequest struct {
	// NodeName and Server are empty if they are not known. kubeadm then chooses them.
	NodeName, Server string
	// KubeadmFlags are further flags for kubeadm, each with a space before it.
	KubeadmFlags string
	// Rotates is set if the kubelet rotates its certificate.
	Rotates bool
	// RotatingCertIsDamaged is set if the kubelet cannot start with the file that it has.
	RotatingCertIsDamaged bool
}

// scratchDir does not outlast a boot, so neither does a credential that a failed repair leaves in it.
const scratchDir host.Path = "/run/kubelet-renewal"

// FromOwnCA returns the steps that give a kubelet a certificate from the CA on its own machine, with no server. The
// kubelet has to be restarted between the two lists.
//
// That certificate serves only as a bootstrap credential, with which the kubelet starts its static pods and then asks
// for a rotating one. A kubelet without rotation would start nothing before the answer, so it gets to keep the first.
func (f Facts) FromOwnCA(r KubeletRequest) (before, after []report.Step) {
	// Without a version, kubeadm would look one up on the internet.
	issue := fmt.Sprintf(`kubeadm init phase kubeconfig kubelet --kubeconfig-dir %s%s `+
		`--kubernetes-version "$(kubeadm version -o short)"`, scratchDir, r.KubeadmFlags)
	if r.NodeName != "" {
		issue += " --node-name " + report.ShellQuote(r.NodeName)
	}
	before = []step{onNode("issue a certificate for the kubelet with this machine's CA key", issue)}

	issued, wait := scratchDir.Join("kubelet.conf"), f.ownCommand("wait --timeout=5m")
	target, overwrite := f.BootstrapPlace, ""
	text := "make that the kubelet's bootstrap kubeconfig"
	after = []step{onNode("wait for the kubelet's rotating certificate, and then remove the one that was issued",
		fmt.Sprintf("%s && rm -rf %s %s", wait, scratchDir, report.ShellQuote(target)))}
	if !r.Rotates || target == "" {
		target, overwrite = f.Kubeconfig, " --backup=numbered"
		text = "make that the kubelet's kubeconfig"
		after = []step{onNode("remove the other copy", "rm -rf "+string(scratchDir))}
	}
	install := fmt.Sprintf("install -m 600%s %s %s", overwrite, issued, report.ShellQuote(target))
	if r.Server != "" {
		// kubeadm may name another address than the kubelet has used so far.
		edited := scratchDir.Join("edited.conf")
		text += ", with the same server as before"
		install = fmt.Sprintf("install -m 600 /dev/null %[1]s && kubelet-ready edit-kubeconfig %[2]s --server %[3]s "+
			">|%[1]s && install -m 600%[4]s %[1]s %[5]s",
			edited, issued, report.ShellQuote(r.Server), overwrite, report.ShellQuote(target))
	}
	if r.RotatingCertIsDamaged {
		text += ", and move " + f.RotatingCert.Base() + " away"
		install += " && " + moveAway(f.RotatingCert)
	}
	return append(before, onNode(text, install)), after
}
