package doctor

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

func TestServer(t *testing.T) {
	throughProxy := func(f *Facts) { f.Credential.Outage.Server.Proxy = "http://proxy:3128" }
	proxyInFile := func(f *Facts) { f.Kubelet.Value.ProxyFile = "/proxy.conf" }
	proxyURL := func(f *Facts) { f.Credential.Files.Config.Proxy = http.ProxyURL(&url.URL{Host: "proxy"}) }
	testCheck(t, checkServer, map[string]testCase{
		"healthy":         {status: finding.Passed, says: "https://api:6443"},
		"nothing to send": {change: certificateExpired, status: finding.Unknown},
		"down": {
			change: serverDown,
			status: finding.Failed, reason: finding.ServerUnreachable,
			says: "firewall", omits: "proxy",
		},
		"the kubelet's proxy": {
			change: all(serverDown, throughProxy, proxyInFile),
			status: finding.Failed, reason: finding.ServerUnreachable,
			says: "add api to NO_PROXY in /proxy.conf",
		},
		"this process's proxy": {
			change: all(serverDown, throughProxy, kubeletUnseen),
			status: finding.Failed, reason: finding.ServerUnreachable,
			says: "check the proxy", omits: "systemctl",
		},
		"an ignored proxy-url": {
			change: all(serverDown, proxyURL),
			status: finding.Failed, reason: finding.ServerUnreachable,
			says: "set HTTPS_PROXY",
		},
		"a proxy-url that was used": {
			change: all(serverDown, proxyURL, throughProxy, kubeletUnseen),
			status: finding.Failed, reason: finding.ServerUnreachable,
			omits: "ignores",
		},
	})
}

func TestServerSaysHowFarTheRequestGot(t *testing.T) {
	at := func(stage apiserver.Stage, says string) testCase {
		change := all(serverDown, func(f *Facts) { f.Credential.Outage.Server.Stage = stage })
		return testCase{change: change, status: finding.Failed, reason: finding.ServerUnreachable, says: says}
	}
	testCheck(t, checkServer, map[string]testCase{
		"name":       at(apiserver.Resolving, "the name api was not resolved"),
		"connection": at(apiserver.Connecting, "firewall"),
		"handshake":  at(apiserver.Handshaking, "MTU"),
		"answer":     at(apiserver.Asking, "got no answer"),
	})
}
