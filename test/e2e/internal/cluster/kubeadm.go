//go:build e2e

package cluster

import (
	"bytes"
	"fmt"
	"os"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// The API server listens on both of these addresses of the guest's network.
const (
	controlPlaneIP = "198.51.100.1"
	// LoadBalancerIP stands for a load balancer.
	LoadBalancerIP = "198.51.100.100"
)

// LoadBalancerURL is the server that a guest's kubeconfig names.
func (c *Cluster) LoadBalancerURL() string {
	return fmt.Sprintf("https://%s:%d", LoadBalancerIP, c.port)
}

// BalancedKubeconfig returns a kubeconfig with a token, for the server at LoadBalancerURL.
func (c *Cluster) BalancedKubeconfig(token string) []byte {
	return bytes.Replace(c.Kubeconfig(clientcmdapi.AuthInfo{Token: token}), []byte(c.URL), []byte(c.LoadBalancerURL()), 1)
}

// initConfig has the version that kubeadm 1.30 takes too.
const initConfig = `apiVersion: kubeadm.k8s.io/v1beta3
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: %[1]s, bindPort: %[3]d}
nodeRegistration: {name: init, criSocket: "unix://` + containerdSocket + `"}
---
apiVersion: kubeadm.k8s.io/v1beta3
kind: ClusterConfiguration
kubernetesVersion: %[4]s
controlPlaneEndpoint: %[2]s:%[3]d
imageRepository: localhost
networking: {serviceSubnet: 10.96.0.0/24}
etcd: {external: {endpoints: [%[5]q]}}
---
%[6]s`

const guestsKubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
resolvConf: ""
nodeLeaseDurationSeconds: 16
`

const joinConfig = `apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
discovery:
  bootstrapToken: {apiServerEndpoint: %q, token: %q, unsafeSkipCAVerification: true}
nodeRegistration: {criSocket: "unix://` + containerdSocket + `", ignorePreflightErrors: [all]}
`

// prepareForKubeadm stores in the cluster what kubeadm init would, and returns
// the configuration for a kubeadm join.
func (c *Cluster) prepareForKubeadm(ofKubelet string) []byte {
	c.tb.Helper()
	admin, err := os.ReadFile(c.AdminKubeconfig)
	check(c.tb, err)
	// kubeadm publishes this file's server as the one to join.
	balanced := WriteFile(c.tb, c.path("balanced.conf"),
		bytes.ReplaceAll(admin, []byte(c.URL), []byte(c.LoadBalancerURL())))
	version := Run(c.tb, Bin("kubeadm"), "version", "--output=short")
	config := WriteFile(c.tb, c.path("init.yaml"),
		fmt.Appendf(nil, initConfig, controlPlaneIP, LoadBalancerIP, c.port, version, c.etcdURL, ofKubelet))
	// kubeadm 1.30 annotates the Node on which it runs.
	const node = "apiVersion: v1\nkind: Node\nmetadata: {name: init, labels: {kubernetes.io/hostname: init}}"
	c.Kubectl("create", "--filename", WriteFile(c.tb, c.path("node.yaml"), []byte(node)))
	defer c.Kubectl("delete", "node", "init")
	// kubeadm must not take the files of a worker on this machine for a control plane's.
	const script = `test ! -d /etc/kubernetes || mount -t tmpfs tmpfs /etc/kubernetes
		"$0" init phase $1 --config "$2" --kubeconfig "$3"`
	for _, phase := range []string{"upload-config all", "bootstrap-token"} {
		Run(c.tb, "unshare", "--mount", "sh", "-ec", script, Bin("kubeadm"), phase, config, balanced)
	}
	token := Run(c.tb, Bin("kubeadm"), "token", "create", "--kubeconfig", c.AdminKubeconfig)
	return fmt.Appendf(nil, joinConfig, strings.TrimPrefix(c.LoadBalancerURL(), "https://"), token)
}

// Shell runs a command as an administrator would on a control plane, and returns its output.
func (c *Cluster) Shell(command string) string {
	c.tb.Helper()
	return Run(c.tb, "env", "KUBECONFIG="+c.AdminKubeconfig, "HOME="+c.dir, "PATH="+Bin("")+":"+os.Getenv("PATH"),
		"sh", "-ec", command)
}
