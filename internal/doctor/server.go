package doctor

import (
	"cmp"
	"fmt"

	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

// checkServer adds to the gate's check what is known of the kubelet's proxy, and how far the request got.
func checkServer(f *Facts) finding.Result {
	r := f.Credential.CheckServer()
	if r.Reason != finding.ServerUnreachable {
		return r
	}
	files, k := f.Credential.Files, f.Kubelet.Value
	proxy := f.Credential.Outage.Server.Proxy
	switch {
	case proxy != "" && k != nil:
		if k.ProxyFile != "" {
			r.Message += "; the kubelet's proxy is set in " + k.ProxyFile
		}
		r.Steps = f.stepsToEditUnit(fmt.Sprintf("repair the proxy %s, or go around it: add %s to NO_PROXY in %s",
			proxy, files.ServerHost(), cmp.Or(k.ProxyFile, "the kubelet's environment")))
	case proxy == "" && files.Config.Proxy != nil: // The kubeconfig names a proxy, and none was used.
		r.Message += "; a kubelet that rotates its certificate ignores the kubeconfig's proxy-url"
		r.Steps = f.stepsToEditUnit("set HTTPS_PROXY in the kubelet's unit to the kubeconfig's proxy-url")
	case proxy == "" && !f.Credential.Outage.Server.Refused:
		if found := f.whereRequestEnded(); found != nil {
			r.Message, r.Steps = r.Message+found.message, found.steps
			r.Steps = append(r.Steps, f.Credential.AdviceFacts().Wait())
		}
	}
	return r
}

// whereRequestEnded returns the end of a message that says how far a request to the server got, and where to look.
func (f *Facts) whereRequestEnded() *cause {
	name := f.Credential.Files.ServerHost()
	switch f.Credential.Outage.Server.Stage {
	case apiserver.Resolving:
		return because(fmt.Sprintf("; the name %s was not resolved", name),
			finding.OnNode("correct the name's record in DNS, or this node's /etc/resolv.conf or /etc/hosts", ""))
	case apiserver.Connecting:
		return because("; no TCP connection was made", finding.OnNode("check that the server's machine is up, "+
			"that this node has a route to it, and that no firewall here or on the way drops that port", ""))
	case apiserver.Handshaking:
		return because("; a TCP connection was made, but the TLS handshake did not end",
			finding.OnNode("look for a link that drops large packets: compare the MTU of this node's interfaces "+
				"with that of the way to the server", f.ifPresent("ip link")),
			finding.OnNode("if those fit, check that the load balancer at that address has an API server that works", ""))
	case apiserver.Asking:
		return because("; the TLS handshake worked, but the request got no answer",
			finding.OnControlPlane("check the API server's load and health, and any load balancer before it",
				"kubectl get --raw '/readyz?verbose'"))
	}
	return nil
}
