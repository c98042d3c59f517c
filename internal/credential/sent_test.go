package credential

import (
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
)

// The hosts are only named: the client makes no request.
func TestProxyIsChosenByTheGivenVariables(t *testing.T) {
	const direct, proxied = "https://api.invalid", "https://api.invalid (through the proxy http://a.invalid)"
	for env, want := range map[string]string{
		"HTTPS_PROXY=http://a.invalid":                              proxied,
		"https_proxy=http://a.invalid":                              proxied,
		"HTTPS_PROXY=http://a.invalid https_proxy=http://b.invalid": proxied,
		"HTTPS_PROXY=http://a.invalid no_proxy=api.invalid":         direct,
		"HTTP_PROXY=http://a.invalid":                               direct,
	} {
		client, err := kube.NewClient(WithProxyOf(&rest.Config{Host: direct}, strings.Fields(env)))
		fixture.Must(t, err)
		client.Close()
		if got := client.String(); got != want {
			t.Errorf("%s: got %s, want %s", env, got, want)
		}
	}
}
