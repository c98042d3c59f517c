package doctor

import (
	"cmp"
	"fmt"

	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

// checkServer adds to the gate's check what is known of the kubelet's proxy.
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
	}
	return r
}
