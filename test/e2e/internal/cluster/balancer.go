//go:build e2e

package cluster

import (
	"fmt"
	"net"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
)

// A Backend is one more API server of a cluster.
type Backend struct {
	URL    string
	daemon *daemon
}

// StartBackend returns once an API server with that certificate is ready.
func (c *Cluster) StartBackend(serving testca.Pair) Backend {
	c.tb.Helper()
	dir, port := c.tb.TempDir(), nextPort()
	b := Backend{fmt.Sprintf("https://127.0.0.1:%d", port), newDaemon(c.tb, dir, "kube-apiserver")}
	pair := WriteFile(c.tb, dir+"/serving.pem", serving.PEM())
	b.daemon.start(c.bin("kube-apiserver"), append(c.apiServerArgs(),
		"--secure-port", fmt.Sprint(port), "--tls-cert-file", pair, "--tls-private-key-file", pair)...)
	c.awaitReadyz(b.daemon, b.URL)
	return b
}

// Stop kills the server for good.
func (b Backend) Stop() { b.daemon.kill() }

// balancerConfig has no health checks and no second try, so a bad backend gets its share of the connections.
const balancerConfig = `listen servers
	bind %s
	mode tcp
	balance roundrobin
	retries 0
	timeout connect 5s
	timeout client 1h
	timeout server 1h
`

// StartBalancer returns the URL of a real HAProxy in front of the servers.
func (c *Cluster) StartBalancer(servers ...string) string {
	c.tb.Helper()
	address := fmt.Sprintf("127.0.0.1:%d", nextPort())
	config := fmt.Appendf(nil, balancerConfig, address)
	for i, server := range servers {
		config = fmt.Appendf(config, "\tserver backend%d %s\n", i, strings.TrimPrefix(server, "https://"))
	}
	dir := c.tb.TempDir()
	d := newDaemon(c.tb, dir, "haproxy")
	d.start("haproxy", "-db", "-n", "100", "-f", WriteFile(c.tb, dir+"/haproxy.cfg", config))
	d.await("the balancer to listen", func() bool {
		conn, err := new(net.Dialer).DialContext(c.tb.Context(), "tcp", address)
		return err == nil && conn.Close() == nil
	})
	return "https://" + address
}

// DistrustClientCA has every running API server stop accepting ClientCA, which each does soon after.
func (c *Cluster) DistrustClientCA() {
	c.tb.Helper()
	WriteFile(c.tb, c.path("client-cas.crt"), c.CA.Cert)
}
