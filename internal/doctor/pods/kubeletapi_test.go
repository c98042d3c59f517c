package pods_test

import (
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	kubeletinfo "github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/given"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
)

func TestKubeletAPI(t *testing.T) {
	fails := func(says string, changes ...func(*doctor.Facts)) given.Case {
		return given.Case{Change: given.All(changes...), Status: report.StatusFailed, Reason: report.KubeletUnreachable,
			Says: says}
	}
	warns := func(changes ...func(*doctor.Facts)) given.Case {
		return given.Case{Change: given.All(changes...), Status: report.StatusOK, Says: "warning"}
	}
	passes := func(changes ...func(*doctor.Facts)) given.Case {
		return given.Case{Change: given.All(changes...), Status: report.StatusOK, Omits: "warning"}
	}
	ofCluster, other := testca.New("kubernetes").Cert, testca.New("kubernetes").Cert
	trusts := func(file string, ca []byte) func(*doctor.Facts) {
		return func(f *doctor.Facts) {
			k := &f.Kubelet
			k.Credential.Files.Config.CAData, k.Config.Value.ClientCAFile, k.ClientCA.Value = ofCluster, file, string(ca)
		}
	}
	rejected := func(ca []byte) func(*doctor.Facts) {
		return func(f *doctor.Facts) {
			f.Kubelet.Log.Value.Rejections = []kubeletinfo.Rejection{{IssuerKeyID: kube.KeyIDs(ca)[0]}}
		}
	}
	nodeIP := func(flag string, ofNode ...string) func(*doctor.Facts) {
		return func(f *doctor.Facts) {
			f.Kubelet.Host.Addresses.Value = []string{"10.0.0.1", "fd00::1"}
			f.Kubelet.Process.Value.NodeIP, f.Kubelet.Credential.Answer.Node.Addresses = flag, ofNode
		}
	}
	listens := func(address string) func(*doctor.Facts) {
		return func(f *doctor.Facts) { f.Kubelet.Config.Value.Address = address }
	}
	serverOff := func(f *doctor.Facts) { f.Kubelet.Config.Value.ServerOff = "enableServer" }
	inCloud := func(f *doctor.Facts) { f.Kubelet.Process.Value.CloudProvider = "external" }
	const kubeadm = string(distro.KubeadmCA)

	given.Run(t, "kubelet-api", map[string]given.Case{
		"healthy":       passes(trusts(kubeadm, ofCluster)),
		"never visible": {Change: given.KubeletUnseen, Status: report.StatusSkipped},
		"no kubelet":    {Change: given.Stopped, Status: report.StatusBlocked},

		"another CA, and a rejection":  fails("lacks the cluster's CA", trusts("/ca", other), rejected(ofCluster)),
		"another CA in kubeadm's file": warns(trusts(kubeadm, other)),
		"a second CA":                  passes(trusts("/ca", other)),
		"a stranger was rejected":      passes(trusts(kubeadm, ofCluster), rejected(other)),
		"the file has been repaired":   passes(trusts(kubeadm, ofCluster), rejected(ofCluster)),

		"an address in another spelling": passes(nodeIP("FD00:0::1,10.0.0.1")),
		"any address":                    passes(nodeIP("::")),
		"an address of no interface":     fails("10.0.0.9", nodeIP("10.0.0.9", "node-1")),
		"the Node keeps a good address":  warns(nodeIP("10.0.0.9", "10.0.0.1")),
		"a cloud's address":              passes(nodeIP("10.0.0.9"), inCloud),

		"it listens on loopback":   warns(nodeIP("", "10.0.0.1"), listens("127.0.0.1")),
		"it listens at the Node's": passes(nodeIP("", "10.0.0.1"), listens("10.0.0.1")),

		"the server is off":            fails("enableServer: false", serverOff),
		"the server is off from later": warns(serverOff, given.ConfigChanged),
	})
}
