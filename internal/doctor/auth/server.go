package auth

import (
	"cmp"
	"fmt"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// checkServer adds to the gate's check what is known of the kubelet's proxy, and how far the request got.
func (f *Facts) checkServer() report.Result {
	r := f.Kubelet.Credential.CheckServer()
	if r.Reason != report.ServerUnreachable {
		return r
	}
	files, k := f.Kubelet.Credential.Files, f.Kubelet.Process.Value
	proxy := f.Kubelet.Credential.Outage.Server.Proxy
	switch {
	case proxy != "" && k != nil:
		if k.ProxyFile != "" {
			r.Message += "; the kubelet's proxy is set in " + k.ProxyFile
		}
		r.Steps = f.Kubelet.EditUnit(fmt.Sprintf("repair the proxy %s, or go around it: add %s to NO_PROXY in %s",
			proxy, files.ServerHost(), cmp.Or(k.ProxyFile, "the kubelet's environment")))
	case proxy == "" && files.Config.Proxy != nil: // The kubeconfig names a proxy, and none was used.
		r.Message += "; a kubelet that rotates its certificate ignores the kubeconfig's proxy-url"
		r.Steps = f.Kubelet.EditUnit("set HTTPS_PROXY in the kubelet's unit to the kubeconfig's proxy-url")
	case proxy == "" && !f.Kubelet.Credential.Outage.Server.Refused:
		if found := f.whereRequestEnded(); found != nil {
			r.Message, r.Steps = r.Message+found.Message, found.Steps
			r.Steps = append(r.Steps, f.Kubelet.WaitStep())
		}
	}
	return r
}

// whereRequestEnded returns the end of a message that says how far a request to the server got, and where to look.
func (f *Facts) whereRequestEnded() *report.Finding {
	name := f.Kubelet.Credential.Files.ServerHost()
	failure := f.Kubelet.Credential.Outage.Server
	if failure.Stage == kube.Handshaking && failure.Closed {
		return report.Because("; that is what a load balancer does when it has no API server that works",
			report.OnControlPlane("find out why its API server does not work", "kubelet-ready doctor"),
			report.OnNode("if that does work, check the load balancer's backends and health checks, "+
				"and any firewall on the way that inspects TLS", ""))
	}
	switch failure.Stage {
	case kube.Resolving:
		return report.Because(fmt.Sprintf("; the name %s was not resolved", name),
			report.OnNode("correct the name's record in DNS, or this node's /etc/resolv.conf or /etc/hosts", ""))
	case kube.Connecting:
		return report.Because("; no TCP connection was made", report.OnNode("check that the server's machine is up, "+
			"that this node has a route to it, and that no firewall here or on the way drops that port", ""))
	case kube.Handshaking:
		return report.Because("; a TCP connection was made, but the TLS handshake did not finish",
			report.OnNode("look for a link that drops large packets: compare the MTU of this node's interfaces "+
				"with the path MTU to the server", f.Kubelet.Host.IfInstalled("ip link")),
			report.OnNode("if those fit, check that the load balancer at that address has an API server that works", ""))
	case kube.Asking:
		return report.Because("; the TLS handshake worked, but the request got no answer",
			report.OnControlPlane("check the API server's load and health, and any load balancer before it",
				"kubectl get --raw '/readyz?verbose'"))
	}
	return nil
}
