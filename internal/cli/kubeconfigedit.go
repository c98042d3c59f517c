//go:build linux

package cli

import (
	"errors"
	"fmt"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
)

// This file makes the changes of edit-kubeconfig. It parses the file as client-go does, so the file's spelling does not
// matter. Comments and anchors are not kept.

// A kubeconfigEdit changes the user or the cluster of a kubeconfig's current context. That file is in dir.
type kubeconfigEdit func(user *api.AuthInfo, cluster *api.Cluster, dir string) error

// applyEdit returns the kubeconfig at path after the edit. No error quotes a file, or even its path, since a token may
// have been typed in its place.
func applyEdit(path host.Path, edit kubeconfigEdit) ([]byte, error) {
	data, err := readRegularFile(path)
	if err == nil {
		err = kube.CheckYAMLSize(data)
	}
	if err != nil {
		return nil, fmt.Errorf("FILE %w", err)
	}
	config, err := clientcmd.Load(data)
	if err != nil {
		problem, _ := kube.ExplainLoadError(data, err)
		return nil, errors.New("FILE " + problem)
	}
	current := config.Contexts[config.CurrentContext]
	if current == nil || config.AuthInfos[current.AuthInfo] == nil || config.Clusters[current.Cluster] == nil {
		return nil, errors.New("FILE has no current context with a user and a cluster")
	}
	if err := edit(config.AuthInfos[current.AuthInfo], config.Clusters[current.Cluster], string(path.Dir())); err != nil {
		return nil, err
	}
	if data, err = clientcmd.Write(*config); err != nil {
		return nil, errors.New("FILE holds a value that client-go cannot write")
	}
	return data, nil
}

// useToken makes the token the user's only credential. The result may be kept in another directory.
func useToken(token string) kubeconfigEdit {
	return func(user *api.AuthInfo, cluster *api.Cluster, dir string) error {
		*user = api.AuthInfo{Token: token}
		return clientcmd.ResolvePaths(clientcmd.GetClusterFileReferences(cluster), dir)
	}
}

// useCertificate makes the user read both its certificate and its key from path, which need not exist yet.
func useCertificate(path host.Path) kubeconfigEdit {
	return func(user *api.AuthInfo, _ *api.Cluster, _ string) error {
		user.ClientCertificate, user.ClientCertificateData = string(path), nil
		user.ClientKey, user.ClientKeyData = string(path), nil
		return nil
	}
}

// useServer gives the cluster another address.
func useServer(url string) kubeconfigEdit {
	return func(_ *api.AuthInfo, cluster *api.Cluster, _ string) error {
		cluster.Server = url
		return nil
	}
}

// embedCA makes the cluster trust the certificates in the file at path, and no others. It embeds nothing else that the
// file holds, such as a key.
func embedCA(path host.Path) kubeconfigEdit {
	return func(_ *api.AuthInfo, cluster *api.Cluster, _ string) error {
		data, err := readRegularFile(path)
		if err != nil {
			return fmt.Errorf("the file of --ca %w", err)
		}
		certificates, err := cert.ParseCertsPEM(data)
		if err != nil {
			return errors.New("the file of --ca holds no certificate, or a damaged one")
		}
		cluster.CertificateAuthority = ""
		cluster.CertificateAuthorityData, err = cert.EncodeCertificates(certificates...)
		return err
	}
}

// readRegularFile returns an error that is written to follow the file's name.
func readRegularFile(path host.Path) ([]byte, error) {
	text, err := host.Local.ReadFile(string(path))
	if unread, failed := errors.AsType[*host.Error](err); failed {
		return nil, fmt.Errorf("cannot be read: %w", unread.Kind)
	}
	return []byte(text), nil
}
