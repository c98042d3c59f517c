package advice

import (
	"fmt"
	"slices"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
)

// yamlValue matches, for sed -E, the end of a key and its value in YAML or JSON.
// Its second group is what stands between the two.
const yamlValue = `(-data)?("?: *"?)[^", }]+`

var createToken = onControlPlane("make a bootstrap token that lasts 15 minutes", "kubeadm token create --ttl 15m")

// withBootstrapToken lets the kubelet ask for a certificate as it did when it
// joined. The bootstrap kubeconfig is a copy of its own, because the kubelet
// takes the server's address from there, and must keep its load balancer.
func (f Facts) withBootstrapToken(makeRoom []Step) []Step {
	copyWithToken := fmt.Sprintf(`sed -E 's/client-certificate%s/token\2TOKEN/' %s | install -m 600 /dev/stdin %s`,
		yamlValue, quote(f.Kubeconfig), quote(f.BootstrapPlace))
	return slices.Concat(
		[]Step{createToken, onNode("copy the kubeconfig for a bootstrap, with that token in place of TOKEN", copyWithToken)},
		makeRoom,
		[]Step{
			f.restart(),
			onNode("wait for the new certificate", "kubelet-ready wait --timeout=2m"),
			onNode("remove the copy", "rm "+quote(f.BootstrapPlace)),
			onControlPlane("delete the token", "kubeadm token delete TOKEN"),
		})
}

func rejectedBootstrap(f Facts) []Step {
	replace := onNode(fmt.Sprintf("put a new bootstrap token into %s, in place of the old one", f.Bootstrap), "")
	if f.Distribution.Renewal == distro.ByKubeadm {
		return []Step{createToken, replace, f.restart()}
	}
	return []Step{replace, f.restart()}
}

func oldEmbeddedCA(f Facts) []Step {
	embed := fmt.Sprintf(`sed -i.bak -E 's#certificate-authority%s#certificate-authority-data\2'"$(base64 -w0 %s)"'#' %s`,
		yamlValue, distro.KubeadmCA, quote(f.Kubeconfig))
	return []Step{onNode(fmt.Sprintf("put the CA from %s into the kubeconfig", distro.KubeadmCA), embed), f.restart()}
}

// pointAtLink gives no command where sed would find no certificate to replace, or
// would misread the path.
func (f Facts) pointAtLink() Step {
	text := fmt.Sprintf("point the kubeconfig at the link %s, as its client-certificate and its client-key", f.Link)
	if !f.HasCertificate || quote(f.Link) != string(f.Link) {
		return onNode(text, "")
	}
	return onNode(text, fmt.Sprintf(`sed -i.bak -E 's#client-(certificate|key)%s#client-\1\3%s#g' %s`, yamlValue, f.Link, quote(f.Kubeconfig)))
}
