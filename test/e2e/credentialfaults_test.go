//go:build e2e

package e2e

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/probe"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

const (
	link = cluster.CurrentCertPath
	// Older certificates are dropped, or doctor would link to one of those.
	dropSpares = "find " + cluster.CertDir + " -name 'kubelet-client-2*' ! -samefile $(readlink -f " + link + ") -delete"
	// listKeys prints a hash of each file in the pki directory.
	listKeys      = "find " + cluster.CertDir + " -type f -exec sha256sum {} + | cut -d' ' -f1 | sort -u"
	rejectedToken = "abcdef.0000000000000000"
)

// An issuer makes a certificate for the node of that name.
type issuer func(c *cluster.Cluster, name string) testca.Pair

func goodPair(c *cluster.Cluster, name string) testca.Pair { return c.CA.Issue(testca.Node(name)) }

func expiredPair(c *cluster.Cluster, name string) testca.Pair {
	return c.CA.Issue(testca.Node(name).Valid(-2*time.Hour, -time.Hour))
}

func foreignPair(_ *cluster.Cluster, name string) testca.Pair {
	return testca.New("kubernetes").Issue(testca.Node(name))
}

func emptyPair(*cluster.Cluster, string) testca.Pair { return testca.Pair{} }

// rotating overwrites the link's target.
func rotating(issue issuer) func(worker) {
	return func(w worker) {
		w.Write(link, issue(w.cluster, cluster.NodeName).PEM())
		w.Run(dropSpares)
	}
}

func embedded(issue issuer) func(worker) {
	return func(w worker) {
		pair := issue(w.cluster, cluster.NodeName)
		w.embed("client-certificate", pair.Cert)
		w.embed("client-key", pair.Key)
	}
}

// embed replaces one line of the kubeconfig by a -data field.
func (w worker) embed(field string, data []byte) {
	encoded := base64.StdEncoding.EncodeToString(data)
	w.Run(fmt.Sprintf("sed -i 's|%s.*|%[1]s-data: %s|' %s", field, encoded, cluster.KubeconfigPath))
}

// whileStopped makes the changes as a node that is switched off would meet them.
func whileStopped(changes ...func(worker)) func(worker) {
	return each(shell("systemctl stop kubelet"), each(changes...), shell("systemctl start kubelet"))
}

func writeRejectedToken(w worker) {
	w.Write(cluster.BootstrapKubeconfigPath, w.cluster.BalancedKubeconfig(rejectedToken))
}

func doctorNamesTheToken(w worker) {
	cluster.Eventually(w.t, "doctor to name the bootstrap credential", func() bool {
		screen, _ := w.Try("kubelet-ready doctor")
		return strings.Contains(screen, "the bootstrap credential does not work")
	})
}

func checkWarnsOfTheStore(w worker) {
	fixture.Contains(w.t, w.Run("kubelet-ready check"),
		"CREDENTIAL OK", "Warning: StoreCertificateRejected", "numbered "+link)
}

// nameTheLinkAgain follows the warning that remains after a repair which keeps an embedded certificate.
func nameTheLinkAgain(w worker) {
	w.Run("until test -e " + link + "; do sleep 0.1; done")
	fixture.Must(w.t, w.follow(w.doctor().WarningSteps[probe.NotRotating], nil))
}

var credentialFaults = []workerFault{
	{
		name:   "expired certificate and rejected token",
		cause:  each(whileStopped(rotating(expiredPair), writeRejectedToken), doctorNamesTheToken),
		reason: probe.CertificateExpired,
		shows:  []string{"kubeadm token create"},
	},
	{name: "empty", cause: whileStopped(rotating(emptyPair)), reason: probe.CertificateInvalid},
	{
		name:   "link lost",
		cause:  whileStopped(shell("rm " + link)),
		reason: probe.CertificateMissing,
		shows:  []string{"ln -sfn"},
	},
	{
		name:   "old embedded CA",
		cause:  whileStopped(func(w worker) { w.embed("certificate-authority", testca.New("kubernetes").Cert) }),
		reason: probe.ServerUntrusted,
		hides:  "join",
	},
	{
		name:   "embedded beside an empty store",
		cause:  each(whileStopped(embedded(goodPair), rotating(emptyPair)), checkWarnsOfTheStore),
		reason: probe.CertificateInvalid,
		hides:  "token",
		tidy:   nameTheLinkAgain,
	},
	{
		name:   "embedded beside a foreign store",
		cause:  each(whileStopped(embedded(goodPair), rotating(foreignPair)), checkWarnsOfTheStore),
		reason: probe.Unauthorized,
		hides:  "token",
		tidy:   nameTheLinkAgain,
	},
	{
		name:   "embedded expired beside a good store",
		cause:  whileStopped(embedded(expiredPair), rotating(goodPair)),
		reason: probe.CertificateExpired,
		shows:  []string{"point the kubeconfig at the symlink"},
	},
	{
		name:   "embedded expired beside a foreign store",
		cause:  whileStopped(embedded(expiredPair), rotating(foreignPair)),
		reason: probe.CertificateExpired,
		shows:  []string{"numbered " + link},
	},
	{
		name:   "embedded foreign beside a foreign store",
		cause:  whileStopped(embedded(foreignPair), rotating(foreignPair)),
		reason: probe.Unauthorized,
		shows:  []string{"--certificate " + link},
	},
}

// repairCleanly runs a repair on the node whose shell is run. It requires that no key is lost, that the server's
// address is kept, and that no token or stray file is left.
func repairCleanly(t testing.TB, c *cluster.Cluster, run func(string) string, repair func()) {
	t.Helper()
	const listTokens = "kubectl -n kube-system get secrets -o name"
	tokens := c.Shell(listTokens)
	run(listKeys + " >/run/keys")
	repair()
	if lost := run(listKeys + " | comm -13 - /run/keys; rm /run/keys"); lost != "" {
		t.Error("a file of the pki directory has lost its contents")
	}
	if stray := run("find /etc/kubernetes -maxdepth 1 -type f -empty -o -name '*.edit'"); stray != "" {
		t.Errorf("these are left: %s", stray)
	}
	run(fmt.Sprintf("grep -qF 'server: %s' %s; test ! -e %s",
		c.LoadBalancerURL(), cluster.KubeconfigPath, cluster.BootstrapKubeconfigPath))
	if left := run("grep -rl token: /etc/kubernetes || true"); left != "" || c.Shell(listTokens) != tokens {
		t.Errorf("a token is left, in the cluster or in %q", left)
	}
}
