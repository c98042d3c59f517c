package redact

import (
	"net/url"
	"strings"
	"testing"

	"golang.org/x/net/http/httpproxy"
)

func TestProxyHidesAPasswordHoweverItIsParsed(t *testing.T) {
	for _, login := range []string{"bob:s3cr", "bob:s3cr/x", "bob:s3cr#x", "bob:s3cr?x", "bob:s3cr@x", "bob:123/s3cr"} {
		for _, scheme := range []string{"http://", ""} {
			config := httpproxy.Config{HTTPSProxy: scheme + login + "@proxy:3128"}
			proxy, _ := config.ProxyFunc()(&url.URL{Scheme: "https", Host: "server"})
			if proxy == nil {
				continue // Go ignores it
			}
			shown := Proxy(proxy)
			showsPassword := strings.Contains(shown, "s3cr") || strings.Contains(shown, "123")
			if showsPassword || (login == "bob:s3cr" && shown != "http://proxy:3128") {
				t.Errorf("%s is shown as %s", config.HTTPSProxy, shown)
			}
		}
	}
}
