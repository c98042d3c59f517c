package fleet

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"

	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// explainListError says why the Nodes could not be listed. Its reason is about the user's own access, and not a node's.
func (s *cluster) explainListError() report.Finding {
	err := s.listErr
	said := s.quoteErr(err)
	result := func(reason report.Reason, message, step, command string) report.Finding {
		if len(s.machines) > 0 {
			message = fmt.Sprintf("the list of Nodes was cut short after %d: %s", len(s.machines), message)
		}
		return report.Finding{Reason: reason, Message: message, Steps: []report.Step{report.OnControlPlane(step, command)}}
	}
	const onControlPlane = "on a control plane, run: sudo kubelet-ready doctor"
	invalid, _ := errors.AsType[x509.CertificateInvalidError](err)
	refused, isRefusal := errors.AsType[*refusal](err)
	switch config, isConfigs := errors.AsType[configError](err); {
	case isConfigs:
		return result(config.reason, config.message, config.step, config.command)
	case is[loginError](err):
		return result(report.CredentialPluginFailed, "your login has failed: "+err.Error(),
			"log in, as you do for kubectl", "")
	case isBusy(err):
		return result(report.ServerError, "the API server is busy, and keeps rejecting the request: "+said,
			"try again later, or see which priority level is full",
			"kubectl get --raw /debug/api_priority_and_fairness/dump_priority_levels")
	case invalid.Cert != nil && invalid.Reason == x509.Expired:
		return result(report.ServerUntrusted, "the API server's certificate is out of date: "+said,
			"if this machine's clock is right, then "+onControlPlane, "")
	case is[*tls.CertificateVerificationError](err):
		return result(report.ServerUntrusted, "the API server's certificate is not trusted: "+said,
			"get a new kubeconfig from the cluster's administrator", "")
	case isRefusal && refused.code == http.StatusUnauthorized:
		return result(report.Unauthorized, "the API server rejects your own credential",
			"log in again, or get a new kubeconfig; if this one is a copy of admin.conf, then "+onControlPlane, "")
	case isForbidden(err):
		return result(report.PermissionDenied, "you may not list Nodes: "+said,
			"ask an administrator for the role in deploy/kubernetes/nodes-role.yaml", "")
	case is[badAnswer](err), isRefusal && !refused.isStatus:
		return result(report.ServerError, "the answer is not an API server's whole list of Nodes: "+said,
			"check the server's address, and any proxy, load balancer or login page before it", "")
	case isRefusal:
		return result(report.ServerError, "the API server does not list Nodes: "+said,
			"check the API server and etcd", "kubectl get --raw '/readyz?verbose'")
	}
	return result(report.ServerUnreachable, "the API server does not answer: "+said,
		"check the context, and your network, VPN or proxy; if the server is down, then "+onControlPlane, "")
}

func (s *cluster) quoteErr(err error) string {
	return quote(redact.Quote(err.Error()).Without(s.secrets))
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
