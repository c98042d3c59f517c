package pods

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/check"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// checkKubeletAPI checks that nothing on the node keeps the API server from the kubelet. A node's credential cannot ask
// the API server to try, so the check goes by the kubelet's settings and its log.
func (f *Facts) checkKubeletAPI() report.Result {
	switch {
	case f.Kubelet.Config.Value == nil || f.Kubelet.ReadHung:
		return f.Kubelet.WithoutSettings()
	case !f.Kubelet.Runs():
		return report.Blocked()
	}
	r := report.Pass("")

	looks := []func() (*report.Finding, bool){f.serverOff, f.wrongAddress, f.wrongClientCA, f.listensElsewhere}
	for _, look := range looks {
		switch found, proven := look(); {
		case found != nil && proven:
			message := "kubectl logs and exec fail: " + found.Message
			return report.Fail("", report.KubeletUnreachable, message, f.thenStartPod(found.Steps)...)
		case found != nil:
			message := "kubectl logs and exec may fail: " + found.Message
			r.Warn(report.KubeletUnreachable, message, found.Steps...)
		}
	}
	var unread []string
	for _, err := range []error{f.Kubelet.ClientCA.Err, f.Kubelet.ServingFile.Err} {
		if err != nil {
			unread = append(unread, "a file that the kubelet needs at its next start cannot be read: "+err.Error())
		}
	}
	if f.Kubelet.Host.Addresses.Err != nil && f.Kubelet.Process.Value.NodeIP != "" {
		unread = append(unread, "this machine's addresses cannot be listed: "+f.Kubelet.Host.Addresses.Err.Error())
	}
	return f.Kubelet.UnlessLogUnread(r, unread...)
}

func (f *Facts) serverOff() (_ *report.Finding, proven bool) {
	k, setting := f.Kubelet, f.Kubelet.Config.Value.ServerOff
	if setting == "" {
		return nil, false
	}
	edit := fmt.Sprintf("unless that is on purpose, set %s to true", k.Config.Value.Place(setting))
	message := fmt.Sprintf("the kubelet has %s: false", setting)
	return report.Because(message, report.OnNode(edit, ""), k.RestartStep()), !k.ConfigIsNewer()
}

// wrongAddress proves nothing while the Node still has an address of this machine, or where a cloud's network or a
// distribution's tunnel may lead here.
func (f *Facts) wrongAddress() (_ *report.Finding, proven bool) {
	k, flags := f.Kubelet, f.Kubelet.Process.Value
	first, _, _ := strings.Cut(flags.NodeIP, ",")
	wanted, err := netip.ParseAddr(strings.TrimSpace(first))
	if err != nil || wanted.IsUnspecified() || k.Host.Addresses.Err != nil || k.Host.HasAddress(wanted.String()) {
		return nil, false
	}
	if flags.CloudProvider != "" || k.Distro().ServesLoopback {
		return nil, false
	}
	message := fmt.Sprintf("the kubelet's --node-ip, %s, is not assigned to any interface of this machine", wanted)
	edit := "set --node-ip to one of them in " + cmp.Or(flags.NodeIPFile, "the kubelet's unit")
	found := report.Because(message,
		report.OnNode("list this machine's addresses", k.Host.IfInstalled("ip -brief address")),
		report.OnNode(edit, ""), check.ReloadSystemd, k.RestartStep())
	registered := k.Credential.Authenticated() && k.Credential.Answer.Node.Known && k.HeartbeatIsLive()
	return found, registered && !slices.ContainsFunc(k.Credential.Node().Addresses, k.Host.HasAddress)
}

// listensElsewhere is never proven, since a tunnel may lead to that address.
func (f *Facts) listensElsewhere() (_ *report.Finding, proven bool) {
	address, err := netip.ParseAddr(f.Kubelet.Config.Value.Address)
	ofNode := f.Kubelet.Credential.Node().Addresses
	if err != nil || address.IsUnspecified() || f.Kubelet.Distro().ServesLoopback {
		return nil, false
	}
	if len(ofNode) == 0 || slices.Contains(ofNode, address.String()) {
		return nil, false
	}
	edit := "unless a tunnel leads there, remove " + f.Kubelet.Config.Value.Place("address")
	return report.Because(fmt.Sprintf("the kubelet listens only at %s, which is no address of its Node", address),
		report.OnNode(edit, ""), f.Kubelet.RestartStep()), false
}

// wrongClientCA needs a rejected caller for a proof, since the API server's certificate for kubelets may have a CA of
// its own.
func (f *Facts) wrongClientCA() (_ *report.Finding, proven bool) {
	file, files := f.Kubelet.Config.Value.ClientCAFile, f.Kubelet.Credential.Files
	if file == "" || f.Kubelet.ClientCA.Err != nil || !f.Kubelet.Credential.Authenticated() {
		return nil, false
	}
	trusted := kube.KeyIDs([]byte(f.Kubelet.ClientCA.Value))
	isTrusted := func(id string) bool { return slices.Contains(trusted, id) }
	ofCluster := kube.KeyIDs(files.Config.CAData)
	if len(ofCluster) == 0 || files.Distro().SeparateClientCA {
		return nil, false
	}
	message := fmt.Sprintf("the kubelet's clientCAFile, %s, lacks the cluster's CA", file)
	edit := fmt.Sprintf("add the CA of the API server's --kubelet-client-certificate to %s; "+
		"with kubeadm, that is %s of a control plane", file, distro.KubeadmCA)
	steps := []report.Step{report.OnNode(edit, ""), f.Kubelet.RestartStep()}
	for _, rejection := range f.Kubelet.Log.Value.Rejections {
		if slices.Contains(ofCluster, rejection.IssuerKeyID) && !isTrusted(rejection.IssuerKeyID) {
			proof := "; the kubelet has rejected a client certificate from that CA: " + f.Kubelet.Quote(rejection.Error)
			return report.Because(message+proof, steps...), true
		}
	}
	// Only kubeadm is known to use one CA for both directions.
	if file == string(distro.KubeadmCA) && !slices.ContainsFunc(ofCluster, isTrusted) {
		return report.Because(message, steps...), false
	}
	return nil, false
}
