//go:build e2e

package cluster

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	// SiteBalancerIP is the test's own address on a Site's network.
	SiteBalancerIP = "203.0.113.100"
	// SiteEndpoint is the cluster's controlPlaneEndpoint.
	SiteEndpoint = SiteBalancerIP + ":6443"

	bridge = "site"
)

// The phases that are left out need images of their own.
const siteInitConfig = `apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
nodeRegistration: {ignorePreflightErrors: [all]}
skipPhases: [preflight, addon, show-join-command]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: %s
controlPlaneEndpoint: ` + SiteEndpoint + `
imageRepository: localhost
etcd: {local: {imageTag: 3.5.16}}
encryptionAlgorithm: ECDSA-P256
certificateValidityPeriod: 17520h
---
`

// siteBalancerConfig checks its servers as balancers commonly do, without a look at their certificates.
const siteBalancerConfig = `listen servers
	bind ` + SiteEndpoint + `
	mode tcp
	balance roundrobin
	option httpchk GET /readyz
	option redispatch
	default-server check check-ssl verify none inter 1s fall 2 rise 1
	timeout connect 1s
	timeout check 3s
	timeout client 1h
	timeout server 1h
`

// A Site is a kubeadm cluster of several machines on one network, behind a real HAProxy. Its certificates last two
// years, and have ECDSA keys.
type Site struct {
	ControlPlanes, Workers []*Machine
	// Cluster has only Admin and AdminKubeconfig, which go through the balancer with the first admin.conf.
	*Cluster

	prepare  func(*Machine)
	images   string
	balancer *daemon
}

// StartSite returns once kubeadm has joined three control planes and two workers. prepare is first run for each.
func StartSite(tb testing.TB, prepare func(*Machine)) *Site {
	tb.Helper()
	Run(tb, "ip", "link", "add", bridge, "up", "type", "bridge")
	tb.Cleanup(func() { Run(tb, "ip", "link", "delete", bridge) })
	Run(tb, "ip", "address", "add", SiteBalancerIP+"/24", "dev", bridge)
	s := &Site{Cluster: &Cluster{tb: tb, dir: tb.TempDir()}, prepare: prepare}
	s.balancer = newDaemon(tb, s.dir, "haproxy")
	s.StartBalancer()

	version := Run(tb, Bin("kubeadm"), "version", "--output=short")
	config := WriteFile(tb, s.path("init.yaml"), []byte(fmt.Sprintf(siteInitConfig, version)+nativeKubeletConfig))
	s.images = writeControlPlaneImages(tb, config, os.Getenv("E2E_TRIXIE_BIN"))
	first := s.NewControlPlane(1)
	first.Run("kubeadm init --config " + config)
	s.ControlPlanes = []*Machine{first}
	s.connectAdmin(first)
	for _, number := range []int{2, 3} {
		m := s.NewControlPlane(number)
		m.Run(s.JoinCommand(first, true))
		s.ControlPlanes = append(s.ControlPlanes, m)
	}
	for _, number := range []int{1, 2} {
		m := startMachine(tb, fmt.Sprint("worker-", number), fmt.Sprint("203.0.113.2", number))
		prepare(m)
		m.Run(s.JoinCommand(first, false))
		s.Workers = append(s.Workers, m)
	}
	return s
}

func controlPlaneAddress(number int) string { return fmt.Sprint("203.0.113.1", number) }

// NewControlPlane returns a machine with the images of a control plane, which is in no cluster. The number is 1 to 4.
func (s *Site) NewControlPlane(number int) *Machine {
	s.tb.Helper()
	m := startMachine(s.tb, fmt.Sprint("cp-", number), controlPlaneAddress(number))
	s.prepare(m)
	m.Run("ctr -n k8s.io images import " + s.images)
	return m
}

// JoinCommand has kubeadm on a working control plane print one. The native node fails several of kubeadm's checks.
func (s *Site) JoinCommand(from *Machine, asControlPlane bool) string {
	from.tb.Helper()
	script := "kubeadm token create --print-join-command"
	if asControlPlane {
		script += ` --certificate-key "$(kubeadm init phase upload-certs --upload-certs | tail -n 1)"`
	}
	lines := strings.Split(from.Run("export KUBECONFIG="+AdminKubeconfigPath+"; "+script), "\n")
	return lines[len(lines)-1] + " --ignore-preflight-errors=all"
}

func (s *Site) connectAdmin(first *Machine) {
	s.tb.Helper()
	s.AdminKubeconfig = WriteFile(s.tb, s.path("admin.conf"), readFile(s.tb, first.Path(AdminKubeconfigPath)))
	config, err := clientcmd.BuildConfigFromFlags("", s.AdminKubeconfig)
	check(s.tb, err)
	config.QPS, config.Timeout = -1, 10*time.Second
	s.Admin, err = kubernetes.NewForConfig(config)
	check(s.tb, err)
}

// StartBalancer starts the stopped balancer, which knows all four addresses that a control plane can have.
func (s *Site) StartBalancer() {
	s.tb.Helper()
	config := []byte(siteBalancerConfig)
	for number := 1; number <= 4; number++ {
		config = fmt.Appendf(config, "\tserver cp-%d %s:6443\n", number, controlPlaneAddress(number))
	}
	s.balancer.start("haproxy", "-db", "-n", "500", "-f", WriteFile(s.tb, filepath.Join(s.dir, "haproxy.cfg"), config))
	s.balancer.await("the balancer to listen", func() bool {
		conn, err := new(net.Dialer).DialContext(s.tb.Context(), "tcp", SiteEndpoint)
		return err == nil && conn.Close() == nil
	})
}

// StopBalancer kills the balancer.
func (s *Site) StopBalancer() { s.balancer.kill() }
