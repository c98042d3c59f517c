package doctor

import (
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
)

func TestKubeletAPI(t *testing.T) {
	fails := func(says string, changes ...func(*Facts)) testCase {
		return testCase{change: all(changes...), status: finding.Failed, reason: finding.KubeletUnreachable, says: says}
	}
	warns := func(changes ...func(*Facts)) testCase {
		return testCase{change: all(changes...), status: finding.Passed, says: "warning"}
	}
	passes := func(changes ...func(*Facts)) testCase {
		return testCase{change: all(changes...), status: finding.Passed, omits: "warning"}
	}
	ofCluster, other := testca.New("kubernetes").Cert, testca.New("kubernetes").Cert
	trusts := func(file string, ca []byte) func(*Facts) {
		return func(f *Facts) {
			f.Credential.Files.Config.CAData, f.Config.Value.ClientCAFile, f.ClientCA.Value = ofCluster, file, string(ca)
		}
	}
	rejected := func(ca []byte) func(*Facts) {
		return func(f *Facts) { f.Log.Value.Rejections = []kubelet.Rejection{{IssuerKeyID: apiserver.KeyIDs(ca)[0]}} }
	}
	nodeIP := func(flag string, ofNode ...string) func(*Facts) {
		return func(f *Facts) {
			f.Addresses.Value = []string{"10.0.0.1", "fd00::1"}
			f.Kubelet.Value.NodeIP, f.Credential.Answer.Node.Addresses = flag, ofNode
		}
	}
	listens := func(address string) func(*Facts) { return func(f *Facts) { f.Config.Value.Address = address } }
	serverOff := func(f *Facts) { f.Config.Value.ServerOff = "enableServer" }
	inCloud := func(f *Facts) { f.Kubelet.Value.CloudProvider = "external" }
	const kubeadm = string(distro.KubeadmCA)

	testCheck(t, checkKubeletAPI, map[string]testCase{
		"healthy":       passes(trusts(kubeadm, ofCluster)),
		"never visible": {change: kubeletUnseen, status: finding.Skipped},
		"no kubelet":    {change: stopped, status: finding.Unknown},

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
		"the server is off from later": warns(serverOff, configChanged),
	})
}
