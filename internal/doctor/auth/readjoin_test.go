package auth

import (
	"strings"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

func TestErrorOfAJoinIsTheLastAndHasNoToken(t *testing.T) {
	const (
		failed  = "error execution phase preflight: no JWS\n"
		newBoot = "Cloud-init v. 22.4.2 running 'init-local' at Tue\n"
		newJoin = "[preflight] Running pre-flight checks\n"
	)
	for log, want := range map[string]string{
		failed:                             "error execution phase preflight: no JWS",
		"error: " + failed + "To see":      "error execution phase preflight: no JWS",
		failed + newBoot:                   "",
		failed + "\t[ERROR Swap]: on\nbye": "error execution phase preflight: no JWS [ERROR Swap]: on",
		`discovery.bootstrapToken.token: Invalid value: "abcdef.short"`: "discovery.bootstrapToken.token: " +
			`Invalid value: [parser's message left out]`,
		"\t[ERROR Swap]: on\nerror: " + failed:    "error execution phase preflight: no JWS [ERROR Swap]: on",
		"\t[ERROR Swap]: on\n" + newJoin + failed: "error execution phase preflight: no JWS",
	} {
		if got := redact.Quote(kubeadmsError(strings.Split(log, "\n"))).String(); got != want {
			t.Errorf("%q: want %q, got %q", log, want, got)
		}
	}
	lines := []string{
		"level=fatal msg=old", `time="now" level=error msg=bad K10abc::server:hunter2`, "level=info msg=fine",
	}
	if got := redact.Quote(kubelet.SupervisorError(lines)).String(); got != "bad [redacted]" {
		t.Errorf("got %q", got)
	}
}

func TestEndpointOfAJoin(t *testing.T) {
	const config = "kind: Other\n---\ndiscovery: {bootstrapToken: {apiServerEndpoint: 'lb:6443', token: a}}\n"
	for line, want := range map[string]string{
		"kubeadm join 192.0.2.1:6443 --token abcdef.0123456789abcdef":              "192.0.2.1:6443",
		"kubeadm join --control-plane [2001:db8::1]:443":                           "[2001:db8::1]:443",
		"kubeadm join --discovery-token-ca-cert-hash sha256:123456 --v 5 api:6443": "api:6443",
		"kubeadm join --config join.yaml":                                          "lb:6443",
		"kubeadm join --discovery-file https://host:8443/d.conf":                   "",
	} {
		readFile := func(name string) string { return map[string]string{"join.yaml": config}[name] }
		if got := endpointOfJoin(strings.Fields(line), readFile); got != want {
			t.Errorf("%s: got %q", line, got)
		}
	}
}
