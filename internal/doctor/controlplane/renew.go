package controlplane

import (
	"crypto/ecdsa"
	"crypto/rsa"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// This file writes the command kubeadm certs renew.

// kubeadm's certificates are like this unless its configuration says otherwise.
const (
	defaultAlgorithm = "RSA-2048"
	defaultValidity  = 365 * 24 * time.Hour
)

// kubeadmRenewStep names each certificate where a CA's key is elsewhere, as that of an external etcd is. A kubeadm that
// cannot ask the cluster takes etcd for a local one, and "all" then ends at the first certificate that it cannot sign.
func (f *Facts) kubeadmRenewStep() report.Step {
	lacksKey := func(c Certificate) bool { return c.MissingKey != "" }
	if f.hasEtcd() && !slices.ContainsFunc(f.Files.Certificates, lacksKey) {
		command, terms := f.renewCommand("all")
		return report.OnNode("renew the certificates"+terms+", which needs no API server", command)
	}
	command, terms := f.renewCommand("$name")
	return report.OnNode("renew each certificate that this machine can sign"+terms+", which needs no API server",
		fmt.Sprintf("for name in %s; do %s; done", strings.Join(f.Files.RenewableNames(), " "), command))
}

// renewCommand gives kubeadm the key type and the lifetime of the old certificates, unless those are its defaults. It
// would silently fall back to the defaults whenever it cannot read the cluster's configuration. terms names what it is
// given, as a part of a sentence.
func (f *Facts) renewCommand(name string) (command, terms string) {
	command = "kubeadm certs renew " + name
	algorithm, validity := f.termsOfOldCertificates()
	const firstWithTheseSettings = 31
	areDefaults := algorithm == defaultAlgorithm && validity == defaultValidity
	if areDefaults || f.Files.Pod(APIServer).MinorVersion < firstWithTheseSettings {
		return command + f.certDirFlag(), ""
	}
	command = fmt.Sprintf(`printf '%%s\n' 'apiVersion: kubeadm.k8s.io/v1beta4' 'kind: ClusterConfiguration' `+
		`"kubernetesVersion: $(kubeadm version -o short)" %s 'encryptionAlgorithm: %s' 'certificateValidityPeriod: %dh' | `+
		"%s --config /dev/stdin",
		report.ShellQuote("certificatesDir: "+f.Files.CertDir), algorithm, int(validity.Hours()), command)
	return command, fmt.Sprintf(", with %s keys and for %s", algorithm, duration.HumanDuration(validity))
}

// termsOfOldCertificates returns the settings with which kubeadm has issued the first that it can renew. A lifetime of
// under a week is not kept, since such a renewal would be no repair.
func (f *Facts) termsOfOldCertificates() (algorithm string, validity time.Duration) {
	algorithm, validity = defaultAlgorithm, defaultValidity
	i := slices.IndexFunc(f.Files.Certificates, func(c Certificate) bool { return c.Renewable && !c.IsCA })
	if i < 0 {
		return algorithm, validity
	}
	old := f.Files.Certificates[i]
	switch key := old.PublicKey.(type) {
	case *rsa.PublicKey:
		if bits := key.N.BitLen(); bits == 3072 || bits == 4096 {
			algorithm = fmt.Sprint("RSA-", bits)
		}
	case *ecdsa.PublicKey:
		if bits := key.Params().BitSize; bits == 256 || bits == 384 {
			algorithm = fmt.Sprint("ECDSA-P", bits)
		}
	}
	start := old.NotBefore
	if slices.ContainsFunc(f.Files.Certificates, func(c Certificate) bool { return c.IsCA && c.NotBefore.Equal(start) }) {
		start = issued(old)
	}
	if lifetime := old.NotAfter.Sub(start).Round(time.Hour); lifetime >= 7*24*time.Hour {
		validity = lifetime
	}
	return algorithm, validity
}

func (f *Facts) certDirFlag() string {
	if dir := f.Files.CertDir; dir != CertDir {
		return " --cert-dir " + report.ShellQuote(dir)
	}
	return ""
}
