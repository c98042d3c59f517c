package kube

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// ProxyProblem says what is wrong with a cluster's proxy-url, or returns "". It does not quote the URL.
func ProxyProblem(cluster *clientcmdapi.Cluster) string {
	if cluster.ProxyURL == "" {
		return ""
	}
	proxy, err := url.Parse(cluster.ProxyURL)
	if err != nil || !slices.Contains([]string{"http", "https", "socks5"}, proxy.Scheme) {
		return "has a proxy-url that is not a valid http://, https:// or socks5:// URL"
	}
	if problem := HostProblem(cluster.ProxyURL); problem != "" {
		return "has a proxy-url " + problem
	}
	return ""
}

// HostProblem says what is wrong with the host and port of a URL that has a scheme.
func HostProblem(address string) string {
	_, rest, _ := strings.Cut(address, "://")
	authority, _, _ := strings.Cut(rest, "/")
	hostAndPort := authority[strings.LastIndex(authority, "@")+1:]
	isIPv6 := strings.Count(hostAndPort, ":") > 1 && !strings.Contains(hostAndPort, ".")
	parsed, err := url.Parse(address)
	switch {
	case isIPv6 && !strings.HasPrefix(hostAndPort, "["):
		return "whose IPv6 address needs brackets, as in https://[2001:db8::1]:6443"
	case err != nil || redact.IsMalformed(parsed):
		return "that is not a valid URL"
	case parsed.Hostname() == "":
		return "URL with no host"
	}
	if port, err := strconv.ParseUint(cmp.Or(parsed.Port(), "443"), 10, 16); err != nil || port == 0 {
		return "whose port is not between 1 and 65535"
	}
	return ""
}

// LooksLikeData spots PEM, plain or in base64, and JSON web tokens, so that a
// secret in the wrong field is not printed as a path.
func LooksLikeData(name string) bool {
	return strings.Contains(name, "-----BEGIN") || strings.Contains(name, "LS0tLS1CRUdJT") ||
		strings.Contains(name, "eyJhbGci") || strings.Contains(name, "\n") || len(name) > 1024
}
