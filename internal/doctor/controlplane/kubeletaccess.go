package controlplane

import (
	"context"
	"crypto/x509"
	"fmt"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// This file is about the settings of the API server that keep it from the kubelets' API.

// kubeletClient returns the certificate that the API server shows to kubelets, or nil.
func (f *Facts) kubeletClient() *x509.Certificate {
	for _, c := range f.Files.Certificates {
		if c.File == f.Files.Pod(APIServer).fileOf("kubelet-client-certificate") {
			return c.Certificate
		}
	}
	return nil
}

// askKubeletRole fills in LacksKubeletRole. It puts the question that the kubelet does for each log.
func (f *Facts) askKubeletRole(ctx context.Context, client *kube.Client) {
	if cert := f.kubeletClient(); cert != nil {
		allowed, err := client.MayCallKubelet(ctx, cert, f.nodeName())
		f.LacksKubeletRole = err == nil && !allowed
	}
}

// warnOfKubeletAccess proves nothing, since other API servers and other kubelets may be set up in another way.
func (f *Facts) warnOfKubeletAccess(r *report.Result) {
	const mayFail = "kubectl logs and exec may fail: "
	server, config := f.Files.Pod(APIServer), f.Kubelet.Config.Value
	isSelfSigned := config != nil && !config.ServerTLSBootstrap && config.TLSCertFile == ""
	if isSelfSigned && server.Flags["kubelet-certificate-authority"] != "" {
		r.Warn(report.KubeletUnreachable, fmt.Sprintf("%s%s has --kubelet-certificate-authority, and this kubelet signs its "+
			"own serving certificate", mayFail, server.Manifest),
			report.OnNode(fmt.Sprintf("take that flag out; or else set %s to true on each node, restart its kubelet, and "+
				"approve its CSR", config.Place("serverTLSBootstrap")), ""))
	}
	if f.LacksKubeletRole {
		user := f.kubeletClient().Subject.CommonName
		r.Warn(report.KubeletUnreachable, fmt.Sprintf("%sthe API server calls kubelets as %s, which may not get nodes/proxy",
			mayFail, user),
			report.OnNode("give it the role for the kubelets' API", f.kubectl()+" create clusterrolebinding "+
				"kube-apiserver-kubelet-api --clusterrole system:kubelet-api-admin --user "+report.ShellQuote(user)))
	}
}
