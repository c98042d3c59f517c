package advice

import (
	"fmt"
	"slices"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

// yamlValue matches, for sed -E, the end of a key and its value in YAML or JSON.
// Its second group is what stands between the two.
const yamlValue = `(-data)?("?: *"?)[^", }]+`

var createToken = onControlPlane("make a bootstrap token that lasts 15 minutes", "kubeadm token create --ttl 15m")

// withBootstrapToken lets the kubelet ask for a certificate as it did when it
// joined. The bootstrap kubeconfig is a copy of its own, because the kubelet
// takes the server's address from there, and must keep its load balancer.
func (f Facts) withBootstrapToken(makeRoom []step) []step {
	copyWithToken := fmt.Sprintf(`sed -E 's/client-certificate%s/token\2TOKEN/' %s | install -m 600 /dev/stdin %s`,
		yamlValue, Quote(f.Kubeconfig), Quote(f.BootstrapPlace))
	return slices.Concat(
		[]step{createToken, onNode("copy the kubeconfig for a bootstrap, with that token in place of TOKEN", copyWithToken)},
		makeRoom,
		[]step{
			Restart(f.Distribution),
			onNode("wait for the new certificate", "kubelet-ready wait --timeout=2m"),
			onNode("remove the copy", "rm "+Quote(f.BootstrapPlace)),
			onControlPlane("delete the token", "kubeadm token delete TOKEN"),
		})
}

// OldEmbeddedCA is the repair where kubeadm's CA file is right, and its copy in the kubeconfig is not.
func OldEmbeddedCA(f Facts) []finding.Step {
	embed := fmt.Sprintf(`sed -i.bak -E 's#certificate-authority%s#certificate-authority-data\2'"$(base64 -w0 %s)"'#' %s`,
		yamlValue, distro.KubeadmCA, Quote(f.Kubeconfig))
	text := fmt.Sprintf("put the CA from %s into the kubeconfig", distro.KubeadmCA)
	return []step{onNode(text, embed), Restart(f.Distribution)}
}

// useRotatingCert returns the step that makes the kubeconfig name the rotating certificate. It has no command where sed
// would find no certificate to replace, or would misread the path.
func (f Facts) useRotatingCert() step {
	text := fmt.Sprintf("point the kubeconfig at the link %s, as its client-certificate and its client-key",
		f.RotatingCert)
	if !f.HasCertificate || Quote(f.RotatingCert) != string(f.RotatingCert) {
		return onNode(text, "")
	}
	edit := fmt.Sprintf(`sed -i.bak -E 's#client-(certificate|key)%s#client-\1\3%s#g' %s`,
		yamlValue, f.RotatingCert, Quote(f.Kubeconfig))
	return onNode(text, edit)
}
