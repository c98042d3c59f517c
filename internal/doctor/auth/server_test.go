package auth_test

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/doctor"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/given"
)

func TestServer(t *testing.T) {
	throughProxy := func(f *doctor.Facts) { f.Kubelet.Credential.Outage.Server.Proxy = "http://proxy:3128" }
	proxyInFile := func(f *doctor.Facts) { f.Kubelet.Process.Value.ProxyFile = "/proxy.conf" }
	proxyURL := func(f *doctor.Facts) {
		f.Kubelet.Credential.Files.Config.Proxy = http.ProxyURL(&url.URL{Host: "proxy"})
	}
	given.Run(t, "server", map[string]given.Case{
		"healthy":         {Status: report.StatusOK, Says: "https://api:6443"},
		"nothing to send": {Change: given.CertificateExpired, Status: report.StatusBlocked},
		"down": {
			Change: given.ServerDown,
			Status: report.StatusFailed, Reason: report.ServerUnreachable,
			Says: "firewall", Omits: "proxy",
		},
		"the kubelet's proxy": {
			Change: given.All(given.ServerDown, throughProxy, proxyInFile),
			Status: report.StatusFailed, Reason: report.ServerUnreachable,
			Says: "add api to NO_PROXY in /proxy.conf",
		},
		"this process's proxy": {
			Change: given.All(given.ServerDown, throughProxy, given.KubeletUnseen),
			Status: report.StatusFailed, Reason: report.ServerUnreachable,
			Says: "check the proxy", Omits: "systemctl",
		},
		"an ignored proxy-url": {
			Change: given.All(given.ServerDown, proxyURL),
			Status: report.StatusFailed, Reason: report.ServerUnreachable,
			Says: "set HTTPS_PROXY",
		},
		"a proxy-url that was used": {
			Change: given.All(given.ServerDown, proxyURL, throughProxy, given.KubeletUnseen),
			Status: report.StatusFailed, Reason: report.ServerUnreachable,
			Omits: "ignores",
		},
	})
}

func TestServerSaysHowFarTheRequestGot(t *testing.T) {
	at := func(stage kube.Stage, says string) given.Case {
		change := given.All(given.ServerDown, func(f *doctor.Facts) { f.Kubelet.Credential.Outage.Server.Stage = stage })
		return given.Case{Change: change, Status: report.StatusFailed, Reason: report.ServerUnreachable, Says: says}
	}
	given.Run(t, "server", map[string]given.Case{
		"name":       at(kube.Resolving, "the name api was not resolved"),
		"connection": at(kube.Connecting, "firewall"),
		"handshake":  at(kube.Handshaking, "MTU"),
		"answer":     at(kube.Asking, "got no answer"),
	})
}
