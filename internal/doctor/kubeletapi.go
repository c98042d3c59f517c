package doctor

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

// checkKubeletAPI checks that nothing on the node keeps the API server from the kubelet. A node's credential cannot ask
// the API server to try, so the check goes by the kubelet's settings and its log.
func checkKubeletAPI(f *Facts) finding.Result {
	switch {
	case f.Config.Value == nil || f.Hung != nil:
		return f.withoutSettings()
	case !f.kubeletRuns():
		return finding.Result{}
	}
	r := pass("")

	for _, look := range []func() (*cause, bool){f.serverOff, f.wrongAddress, f.wrongClientCA, f.listensElsewhere} {
		switch found, proven := look(); {
		case found != nil && proven:
			message := "kubectl logs and exec fail: " + found.message
			return fail("", finding.KubeletUnreachable, message, f.thenWait(found.steps...)...)
		case found != nil:
			message := "kubectl logs and exec may fail: " + found.message
			r.Warnings = append(r.Warnings, warn(finding.KubeletUnreachable, message, found.steps...))
		}
	}
	var unread []string
	for _, err := range []error{f.ClientCA.Err, f.ServingFile.Err} {
		if err != nil {
			unread = append(unread, "a file that the kubelet needs at its next start cannot be read: "+err.Error())
		}
	}
	if f.Addresses.Err != nil && f.Kubelet.Value.NodeIP != "" {
		unread = append(unread, "this machine's addresses cannot be listed: "+f.Addresses.Err.Error())
	}
	return f.unlessLogUnread(r, unread...)
}

func (f *Facts) serverOff() (_ *cause, proven bool) {
	setting := f.Config.Value.ServerOff
	if setting == "" {
		return nil, false
	}
	edit := fmt.Sprintf("unless that is on purpose, set %s to true", f.Config.Value.Place(setting))
	return because(fmt.Sprintf("the kubelet has %s: false", setting), finding.OnNode(edit, ""), f.stepToRestartKubelet()),
		!f.configIsNewer()
}

// wrongAddress proves nothing while the Node still has an address of this machine, or where a cloud's network or a
// distribution's tunnel may lead here.
func (f *Facts) wrongAddress() (_ *cause, proven bool) {
	k := f.Kubelet.Value
	first, _, _ := strings.Cut(k.NodeIP, ",")
	wanted, err := netip.ParseAddr(strings.TrimSpace(first))
	if err != nil || wanted.IsUnspecified() || f.Addresses.Err != nil || f.isLocal(wanted.String()) {
		return nil, false
	}
	if k.CloudProvider != "" || f.distro().ServesLoopback {
		return nil, false
	}
	message := fmt.Sprintf("the kubelet's --node-ip, %s, is on no interface of this machine", wanted)
	edit := "set --node-ip to one of them in " + cmp.Or(k.NodeIPFile, "the kubelet's unit")
	found := because(message, finding.OnNode("list this machine's addresses", f.ifPresent("ip -brief address")),
		finding.OnNode(edit, ""), stepToReload, f.stepToRestartKubelet())
	registered := f.Credential.Authenticated() && f.Credential.Answer.Node.Known && f.heartbeatIsLive()
	return found, registered && !slices.ContainsFunc(f.Node().Addresses, f.isLocal)
}

// listensElsewhere is never proven, since a tunnel may lead to that address.
func (f *Facts) listensElsewhere() (_ *cause, proven bool) {
	address, err := netip.ParseAddr(f.Config.Value.Address)
	ofNode := f.Node().Addresses
	if err != nil || address.IsUnspecified() || f.distro().ServesLoopback {
		return nil, false
	}
	if len(ofNode) == 0 || slices.Contains(ofNode, address.String()) {
		return nil, false
	}
	edit := "unless a tunnel leads there, remove " + f.Config.Value.Place("address")
	return because(fmt.Sprintf("the kubelet listens only at %s, which is no address of its Node", address),
		finding.OnNode(edit, ""), f.stepToRestartKubelet()), false
}

// wrongClientCA needs a rejected caller for a proof, since the API server's certificate for kubelets may have a CA of
// its own.
func (f *Facts) wrongClientCA() (_ *cause, proven bool) {
	file, files := f.Config.Value.ClientCAFile, f.Credential.Files
	if file == "" || f.ClientCA.Err != nil || !f.Credential.Authenticated() {
		return nil, false
	}
	trusted := apiserver.KeyIDs([]byte(f.ClientCA.Value))
	isTrusted := func(id string) bool { return slices.Contains(trusted, id) }
	ofCluster := apiserver.KeyIDs(files.Config.CAData)
	if len(ofCluster) == 0 || files.Distro().SeparateClientCA {
		return nil, false
	}
	message := fmt.Sprintf("the kubelet's clientCAFile, %s, lacks the cluster's CA", file)
	edit := fmt.Sprintf("add the CA of the API server's --kubelet-client-certificate to %s; "+
		"with kubeadm, that is %s of a control plane", file, distro.KubeadmCA)
	steps := []finding.Step{finding.OnNode(edit, ""), f.stepToRestartKubelet()}
	for _, rejection := range f.Log.Value.Rejections {
		if slices.Contains(ofCluster, rejection.IssuerKeyID) && !isTrusted(rejection.IssuerKeyID) {
			return because(message+"; the kubelet has rejected a caller of that CA: "+f.quote(rejection.Error), steps...), true
		}
	}
	// Only kubeadm is known to use one CA for both directions.
	if file == string(distro.KubeadmCA) && !slices.ContainsFunc(ofCluster, isTrusted) {
		return because(message, steps...), false
	}
	return nil, false
}
