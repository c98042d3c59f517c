package fleet

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/plugin/pkg/client/auth/exec"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
)

// pluginPolicy returns which credential plugins the user's kuberc allows. client-go enforces that policy, but leaves
// it to kubectl to read. A file that cannot be understood allows none, since it may have been meant to forbid them.
func pluginPolicy() (policy clientcmdapi.PluginPolicy, _ error) {
	named := os.Getenv("KUBERC")
	if named == "off" || os.Getenv("KUBECTL_KUBERC") == "false" {
		return policy, nil
	}
	file := cmp.Or(named, filepath.Join(clientcmd.RecommendedConfigDir, "kuberc"))
	const consequence = ", so no credential plugin is run"
	data, err := os.ReadFile(file)
	switch {
	case errors.Is(err, fs.ErrNotExist) && named == "":
		return policy, nil
	case err != nil:
		return policy, invalid("your kuberc, "+file+",", "cannot be read"+consequence)
	}

	// The file may hold a document for each version of kubectl, and the older versions have no policy.
	documents := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(data), len(data))
	for policy.PolicyType == "" && policy.Allowlist == nil {
		var preference struct {
			CredentialPluginPolicy    clientcmdapi.PolicyType
			CredentialPluginAllowlist []struct{ Command, Name string }
		}
		if err := documents.Decode(&preference); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return policy, invalid("your kuberc, "+file+",", "cannot be parsed"+kube.ParseErrorPlace(data, err)+consequence)
		}
		policy.PolicyType = preference.CredentialPluginPolicy
		for _, entry := range preference.CredentialPluginAllowlist {
			// kubectl 1.35 calls the command its name.
			policy.Allowlist = append(policy.Allowlist, clientcmdapi.AllowlistEntry{Command: cmp.Or(entry.Command, entry.Name)})
		}
	}
	if exec.ValidatePluginPolicy(policy) != nil {
		const problem = "needs the credentialPluginPolicy AllowAll, DenyAll, or Allowlist with at least one command"
		return policy, invalid("your kuberc, "+file+",", problem+consequence)
	}
	return policy, nil
}
