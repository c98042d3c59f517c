// Package kubeedit makes the changes to a kubeconfig that repairs need. It parses the file as client-go does, so the
// file's spelling does not matter. Comments and anchors are not kept.
package kubeedit

import (
	"crypto/x509"
	"fmt"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-ready/kubelet-ready/internal/hostfs"
	"github.com/kubelet-ready/kubelet-ready/internal/yamllimit"
)

// An Edit changes the user or the cluster of a kubeconfig's current context. The kubeconfig is in the directory dir.
type Edit func(user *api.AuthInfo, cluster *api.Cluster, dir string) error

// Apply returns the kubeconfig at path after the edit. No error quotes the file.
func Apply(path hostfs.Path, edit Edit) ([]byte, error) {
	data, err := read(path)
	if err != nil {
		return nil, err
	}
	if err := yamllimit.Check(data); err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	config, err := clientcmd.Load(data)
	if err != nil {
		return nil, fmt.Errorf("%s is not a valid kubeconfig", path)
	}
	current := config.Contexts[config.CurrentContext]
	if current == nil || config.AuthInfos[current.AuthInfo] == nil || config.Clusters[current.Cluster] == nil {
		return nil, fmt.Errorf("%s has no current context with a user and a cluster", path)
	}
	if err := edit(config.AuthInfos[current.AuthInfo], config.Clusters[current.Cluster], string(path.Dir())); err != nil {
		return nil, err
	}
	return clientcmd.Write(*config)
}

// UseToken makes the token the user's only credential. The result may be kept in another directory.
func UseToken(token string) Edit {
	return func(user *api.AuthInfo, cluster *api.Cluster, dir string) error {
		*user = api.AuthInfo{Token: token}
		return clientcmd.ResolvePaths(clientcmd.GetClusterFileReferences(cluster), dir)
	}
}

// UseCertificate makes the user read both its certificate and its key from path, which need not exist yet.
func UseCertificate(path hostfs.Path) Edit {
	return func(user *api.AuthInfo, _ *api.Cluster, _ string) error {
		user.ClientCertificate, user.ClientCertificateData = string(path), nil
		user.ClientKey, user.ClientKeyData = string(path), nil
		return nil
	}
}

// UseServer gives the cluster another address.
func UseServer(url string) Edit {
	return func(_ *api.AuthInfo, cluster *api.Cluster, _ string) error {
		cluster.Server = url
		return nil
	}
}

// EmbedCA makes the cluster trust the certificates in the file at path, and no others.
func EmbedCA(path hostfs.Path) Edit {
	return func(_ *api.AuthInfo, cluster *api.Cluster, _ string) error {
		data, err := read(path)
		if err != nil {
			return err
		}
		if !x509.NewCertPool().AppendCertsFromPEM(data) {
			return fmt.Errorf("%s holds no certificate", path)
		}
		cluster.CertificateAuthority, cluster.CertificateAuthorityData = "", data
		return nil
	}
}

func read(path hostfs.Path) ([]byte, error) {
	reader := hostfs.NewReader("/")
	defer reader.Close()
	file, err := reader.ReadFile(path)
	return file.Data, err
}
