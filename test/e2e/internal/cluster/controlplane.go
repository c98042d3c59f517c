//go:build e2e

package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
)

func (c *Cluster) startEtcd() {
	c.tb.Helper()
	c.etcdURL = fmt.Sprintf("http://127.0.0.1:%d", nextPort())
	c.etcd = newDaemon(c.tb, c.dir, "etcd")
	c.etcd.start(Bin("etcd"),
		"--data-dir", c.path("etcd"),
		"--listen-client-urls", c.etcdURL,
		"--advertise-client-urls", c.etcdURL,
		"--listen-peer-urls", fmt.Sprintf("http://127.0.0.1:%d", nextPort()))
}

// StopEtcd kills etcd for good.
func (c *Cluster) StopEtcd() { c.etcd.kill() }

// StartAPIServer starts the stopped API server, on the same port and with the
// same data, and returns when it is ready.
func (c *Cluster) StartAPIServer() {
	c.tb.Helper()
	c.LaunchAPIServer()
	c.AwaitAPIServer()
}

// LaunchAPIServer is StartAPIServer without the wait.
func (c *Cluster) LaunchAPIServer() {
	c.tb.Helper()
	c.apiServer.start(c.bin("kube-apiserver"), c.apiServerArgs()...)
}

func (c *Cluster) apiServerArgs() []string {
	return append([]string{
		"--etcd-servers", c.etcdURL,
		"--bind-address", "0.0.0.0",
		"--advertise-address", "127.0.0.1",
		"--secure-port", strconv.Itoa(c.port),
		"--endpoint-reconciler-type", "none",
		"--service-cluster-ip-range", "10.96.0.0/24",
		"--tls-cert-file", c.path("serving.crt"),
		"--tls-private-key-file", c.path("serving.key"),
		"--client-ca-file", c.path("client-cas.crt"),
		"--kubelet-client-certificate", c.path("to-kubelets.pem"),
		"--kubelet-client-key", c.path("to-kubelets.pem"),
		"--kubelet-preferred-address-types", "InternalIP",
		"--token-auth-file", c.path("tokens.csv"),
		"--enable-bootstrap-token-auth",
		"--service-account-issuer", c.URL,
		"--service-account-key-file", c.path("accounts.key"),
		"--service-account-signing-key-file", c.path("accounts.key"),
		"--authorization-mode", cmp.Or(c.opts.Authorization, "Node,RBAC"),
		"--enable-admission-plugins", "NodeRestriction",
	}, c.opts.APIServerArgs...)
}

// AwaitAPIServer returns when the API server's /readyz passes.
func (c *Cluster) AwaitAPIServer() {
	c.tb.Helper()
	c.apiServer.await("the API server to be ready", func() bool {
		ctx, cancel := context.WithTimeout(c.tb.Context(), 5*time.Second)
		defer cancel()
		return c.Admin.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error() == nil
	})
}

// StopAPIServer kills the API server. Connections are refused once it returns.
func (c *Cluster) StopAPIServer() { c.apiServer.kill() }

// RestartAPIServerWith adds those variables and flags until its next start. Each flag replaces one of the same name.
func (c *Cluster) RestartAPIServerWith(environment []string, flags ...string) {
	c.tb.Helper()
	args := c.apiServerArgs()
	for _, flag := range flags {
		if name, _, _ := strings.Cut(flag, "="); slices.Contains(args, name) {
			args = slices.Delete(args, slices.Index(args, name), slices.Index(args, name)+2)
		}
	}
	c.StopAPIServer()
	c.apiServer.start("env", slices.Concat(environment, []string{c.bin("kube-apiserver")}, args, flags)...)
	c.AwaitAPIServer()
}

// TrustClientCAs restarts the API server so that it accepts client certificates
// from these authorities alone. TrustClientCAs(c.CA, c.ClientCA) undoes it.
func (c *Cluster) TrustClientCAs(first *testca.CA, more ...*testca.CA) {
	c.tb.Helper()
	var bundle []byte
	for _, ca := range append([]*testca.CA{first}, more...) {
		bundle = append(bundle, ca.Cert...)
	}
	c.StopAPIServer()
	WriteFile(c.tb, c.path("client-cas.crt"), bundle)
	c.StartAPIServer()
}

// ServeWith restarts the API server with another certificate, which Admin need not trust.
func (c *Cluster) ServeWith(pair testca.Pair) {
	c.tb.Helper()
	c.StopAPIServer()
	WriteFile(c.tb, c.path("serving.crt"), pair.Cert)
	WriteFile(c.tb, c.path("serving.key"), pair.Key)
	c.LaunchAPIServer()
	c.awaitReadyz(c.apiServer, c.URL)
}

// awaitReadyz does not verify the server's certificate.
func (c *Cluster) awaitReadyz(server *daemon, url string) {
	c.tb.Helper()
	client, err := kubernetes.NewForConfig(&rest.Config{
		Host: url, TLSClientConfig: rest.TLSClientConfig{Insecure: true}, QPS: -1, Timeout: 5 * time.Second,
	})
	check(c.tb, err)
	server.await("the API server to be ready", func() bool {
		return client.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(c.tb.Context()).Error() == nil
	})
}

// CallKubeletsWith restarts the API server so that it shows kubelets a certificate from that authority.
func (c *Cluster) CallKubeletsWith(ca *testca.CA) {
	c.tb.Helper()
	c.StopAPIServer()
	WriteFile(c.tb, c.path("to-kubelets.pem"), toKubelets(ca))
	c.StartAPIServer()
}

// StartControllers starts the stopped controller manager, which approves and
// signs requests. It does not wait: the controllers catch up by themselves.
func (c *Cluster) StartControllers() {
	c.tb.Helper()
	controllers := "csrsigning,csrapproving,serviceaccount,daemonset,garbagecollector"
	if c.opts.Guests {
		controllers += ",bootstrapsigner,nodelifecycle,root-ca-cert-publisher"
	}
	c.controllers.start(c.bin("kube-controller-manager"),
		"--kubeconfig", c.AdminKubeconfig,
		"--secure-port", "0",
		"--leader-elect=false",
		"--controllers", controllers,
		"--node-monitor-period", "1s",
		"--node-monitor-grace-period", "12s",
		"--root-ca-file", c.path("ca.crt"),
		"--cluster-signing-cert-file", c.path("ca.crt"),
		"--cluster-signing-key-file", c.path("ca.key"),
		"--cluster-signing-duration", cmp.Or(c.opts.SigningDuration, 365*24*time.Hour).String())
}

// StopControllers kills the controller manager, so that nothing is signed.
func (c *Cluster) StopControllers() { c.controllers.kill() }

func (c *Cluster) startScheduler() {
	c.tb.Helper()
	newDaemon(c.tb, c.dir, "kube-scheduler").start(c.bin("kube-scheduler"),
		"--kubeconfig", c.AdminKubeconfig,
		"--secure-port", "0",
		"--leader-elect=false")
}
