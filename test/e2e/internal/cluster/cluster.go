//go:build e2e

// Package cluster starts a real control plane and a real kubelet for one test.
// Everything stops when that test ends, and any failure fails that test, so
// call the methods from its goroutine.
package cluster

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/sandbox"
)

const (
	// NodeName is the name of the cluster's one node, and the host name.
	NodeName = sandbox.Hostname
	// NodeIP is that node's address.
	NodeIP = sandbox.Address
)

// Options selects a control plane. The zero value is the current version, with
// a controller manager, where a joining node's request stays Pending.
type Options struct {
	// Old selects Kubernetes 1.25, which has no SelfSubjectReview.
	Old bool
	// SigningDuration is the lifetime of signed certificates, a year by default.
	// At 30 s a kubelet rotates about once a second.
	SigningDuration time.Duration
	// AutoApprove approves a node's first request. Renewals are always approved.
	AutoApprove bool
	// NoControllers leaves the controller manager stopped until StartControllers.
	NoControllers bool
	// Scheduler adds kube-scheduler, without which a DaemonSet's pods stay Pending.
	Scheduler bool
	// Guests lets a Guest join, with kubeadm and through LoadBalancerURL.
	Guests bool
	// Authorization replaces the API server's modes, Node,RBAC.
	Authorization string
	// APIServerArgs are further flags for kube-apiserver.
	APIServerArgs []string
}

// Cluster is a running control plane.
type Cluster struct {
	// URL is the API server's, on 127.0.0.1. Its certificate also names localhost.
	URL string
	// CA signs the server's certificate and the kubelet's.
	CA *testca.CA
	// ClientCA is a separate authority that the server trusts for clients only.
	ClientCA *testca.CA
	// NodeToken authenticates as the node.
	NodeToken string
	// BootstrapToken may ask for a node's certificate, as kubeadm's does.
	BootstrapToken string
	// Admin may do anything. It uses a token, so it outlives TrustClientCAs.
	Admin *kubernetes.Clientset
	// AdminKubeconfig is the path of a kubeconfig with Admin's credential.
	AdminKubeconfig string

	tb                           testing.TB
	opts                         Options
	dir, etcdURL                 string
	port                         int
	etcd, apiServer, controllers *daemon
}

// Start returns once the API server is ready.
func Start(tb testing.TB, opts Options) *Cluster {
	tb.Helper()
	return start(tb, opts, nextPort())
}

// Rebuild stops the cluster, and returns a new one at the same address.
func (c *Cluster) Rebuild() *Cluster {
	c.tb.Helper()
	for _, d := range []*daemon{c.controllers, c.apiServer, c.etcd} {
		d.kill()
	}
	return start(c.tb, c.opts, c.port)
}

func start(tb testing.TB, opts Options, port int) *Cluster {
	tb.Helper()
	if !sandbox.Inside() {
		tb.Fatal("a cluster runs only inside sandbox.Run")
	}
	c := &Cluster{
		CA:             testca.New("kubernetes"),
		ClientCA:       testca.New("kubernetes-clients"),
		NodeToken:      rand.Text(),
		BootstrapToken: strings.ToLower(rand.Text()[:6] + "." + rand.Text()[:16]),
		tb:             tb,
		opts:           opts,
		dir:            tb.TempDir(),
		port:           port,
	}
	c.URL = fmt.Sprintf("https://127.0.0.1:%d", c.port)
	c.writeCredentials()

	c.startEtcd()
	c.apiServer = newDaemon(tb, c.dir, "kube-apiserver")
	c.controllers = newDaemon(tb, c.dir, "kube-controller-manager")
	c.StartAPIServer()
	c.allowJoining()
	if !opts.NoControllers {
		c.StartControllers()
	}
	if opts.Scheduler {
		c.startScheduler()
	}
	return c
}

// Kubeconfig returns a kubeconfig for the cluster, with the CA embedded.
func (c *Cluster) Kubeconfig(user clientcmdapi.AuthInfo) []byte {
	c.tb.Helper()
	data, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"e2e": {Server: c.URL, CertificateAuthorityData: c.CA.Cert}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"e2e": &user},
		Contexts:       map[string]*clientcmdapi.Context{"e2e": {Cluster: "e2e", AuthInfo: "e2e"}},
		CurrentContext: "e2e",
	})
	check(c.tb, err)
	return data
}

// Kubectl runs kubectl as Admin and returns its standard output, trimmed.
func (c *Cluster) Kubectl(args ...string) string {
	c.tb.Helper()
	return Run(c.tb, Bin("kubectl"),
		append([]string{"--kubeconfig", c.AdminKubeconfig, "--cache-dir", c.path("kubectl")}, args...)...)
}

func (c *Cluster) writeCredentials() {
	c.tb.Helper()
	adminToken := rand.Text()
	serving := c.ServingPair(-time.Hour, 365*24*time.Hour)
	for name, data := range map[string][]byte{
		"to-kubelets.pem": toKubelets(c.CA),
		"ca.crt":          c.CA.Cert,
		"ca.key":          c.CA.Key,
		"client-cas.crt":  slices.Concat(c.CA.Cert, c.ClientCA.Cert),
		"serving.crt":     serving.Cert,
		"serving.key":     serving.Key,
		"accounts.key":    testca.New("service-accounts").Key,
		"admin.conf":      c.Kubeconfig(clientcmdapi.AuthInfo{Token: adminToken}),
		"tokens.csv": fmt.Appendf(nil, "%s,admin,admin,system:masters\n%s,system:node:%s,node,system:nodes\n",
			adminToken, c.NodeToken, NodeName),
	} {
		WriteFile(c.tb, c.path(name), data)
	}

	c.AdminKubeconfig = c.path("admin.conf")
	config, err := clientcmd.BuildConfigFromFlags("", c.AdminKubeconfig)
	check(c.tb, err)
	config.QPS, config.Burst = 1000, 1000
	c.Admin, err = kubernetes.NewForConfig(config)
	check(c.tb, err)
}

// ServingPair returns a certificate for the API server, with dates at the given distances from now.
func (c *Cluster) ServingPair(from, until time.Duration) testca.Pair {
	hosts := []string{"127.0.0.1", "localhost", controlPlaneIP, LoadBalancerIP}
	return c.CA.Issue(testca.Spec{Name: "kube-apiserver", Hosts: hosts}.Valid(from, until))
}

// toKubelets returns a certificate and a key with which the API server calls kubelets.
func toKubelets(ca *testca.CA) []byte {
	return ca.Issue(testca.Spec{Name: "kube-apiserver-kubelet-client", Groups: []string{"system:masters"}}).PEM()
}

func (c *Cluster) path(name string) string { return filepath.Join(c.dir, name) }

func (c *Cluster) bin(name string) string {
	if c.opts.Old {
		return filepath.Join(os.Getenv("E2E_OLD_BIN"), name)
	}
	return Bin(name)
}

var portsUsed atomic.Int32

// nextPort stays below the ephemeral range, so that no outgoing connection
// takes a server's port while that server is stopped.
func nextPort() int { return 16443 + int(portsUsed.Add(1)) }
