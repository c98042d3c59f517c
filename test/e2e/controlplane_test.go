//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/probe"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

const (
	day        = 24 * time.Hour
	expiryPage = "../../docs/expired-certificates.md"
	// asUser begins a script for a user with a home of their own, who needs no sudo.
	asUser              = `export HOME=/run/home; sudo() { "$@"; }; `
	copyAdminKubeconfig = "install -D " + cluster.AdminKubeconfigPath + " ~/.kube/config"
)

// A controlPlane is the native node after the real kubeadm init.
type controlPlane struct{ worker }

func newControlPlane(t *testing.T, externalEtcd bool) controlPlane {
	installBinary(t)
	c := controlPlane{worker{Worker: cluster.InitControlPlane(t, externalEtcd), t: t}}
	defer c.showStateOnFailure()
	c.wantClean(c.doctor())
	// An older kubeadm gave the kubelet this address. A repair must keep it, though this kubeadm would choose the other.
	c.replaceIn(cluster.KubeconfigPath, cluster.AdvertisedIP+":6443", cluster.SharedEndpoint)
	c.Run("systemctl restart kubelet")
	c.awaitAllWell()
	return c
}

// part runs a subtest that leaves the control plane working. A failure ends the whole test.
func (c controlPlane) part(t *testing.T, name string, run func(controlPlane)) {
	passed := t.Run(name, func(t *testing.T) {
		c := controlPlane{worker{Worker: c.In(t), t: t}}
		defer c.showStateOnFailure()
		run(c)
	})
	if !passed {
		t.FailNow()
	}
}

func TestControlPlane(t *testing.T) {
	c := newControlPlane(t, false)
	c.part(t, "a link under a host root", controlPlane.lookThroughLink)
	c.part(t, "15 days before the end", controlPlane.renewInTime)
	c.part(t, "past the end while running", controlPlane.expireWhileRunning)
	c.part(t, "renewed without a restart", controlPlane.renewWithoutRestart)
	c.part(t, "a boot after a year", controlPlane.bootAfterAYear)
	c.part(t, "the same after a token was tried", controlPlane.bootAndTryToken)
	c.part(t, "a boot with only the kubelet's certificate expired", controlPlane.bootWithExpiredKubelet)
	c.part(t, "bad flags of etcd and the API server", controlPlane.breakManifests)
	c.part(t, "a secret flag without its dashes", controlPlane.loseDashes)
	c.part(t, "another address", controlPlane.loseAddress)
	c.part(t, "old copy of the CA", controlPlane.keepOldCA)
	c.part(t, "a certificate of another CA", controlPlane.useAnotherCA)
	c.part(t, "a wrong key", controlPlane.replaceKey)
	c.part(t, "a copy of a manifest, whose file has no volume", controlPlane.leaveCopy)
	c.part(t, "a full etcd", controlPlane.fillEtcd)
	c.part(t, "by the page alone", controlPlane.followPage)
	c.part(t, "etcd's CA expires", controlPlane.expireEtcdCA)
	c.part(t, "expired tlsCertFile", controlPlane.expireServingFile)
}

func TestControlPlaneWithExternalEtcd(t *testing.T) {
	c := newControlPlane(t, true)
	c.part(t, "a boot after a year", controlPlane.bootAfterAYear)
	c.part(t, "without the CA's key", controlPlane.lackCAKey)
	c.part(t, "a dead scheduler, alone and beside another API server", controlPlane.breakScheduler)
}

func (c controlPlane) wantClean(r probe.Report) {
	c.t.Helper()
	last := r.Checks[len(r.Checks)-1]
	looked := last.Name == "control-plane" && last.Status == probe.StatusOK && last.Message == ""
	if r.Verdict != probe.VerdictWorks || len(r.Warnings) > 0 || !looked {
		c.t.Fatalf("got %s: %s, with %+v and %+v", r.Reason, r.Message, r.Warnings, last)
	}
}

// awaitAllWell requires all that a repair promises, without doctor, and then that doctor agrees.
func (c controlPlane) awaitAllWell() {
	c.t.Helper()
	admin, since := cluster.KubeadmAdmin(c.t), time.Now()
	oracle{c.t, admin, 20 * time.Second}.await(true)
	cluster.Eventually(c.t, "every Lease to be renewed", func() bool {
		list, _ := admin.Admin.CoordinationV1().Leases("").List(c.t.Context(), metav1.ListOptions{})
		var renewed int
		for _, lease := range list.Items {
			if lease.Spec.RenewTime.After(since) {
				renewed++
			}
		}
		return renewed >= 4 && renewed == len(list.Items) // The node and each of the three programs has one.
	})
	table := c.Run("kubeadm certs check-expiration")
	for line := range strings.Lines(table) {
		isLeaf := strings.Contains(line, " UTC ") && len(strings.Fields(line)) == 9
		if strings.Contains(line, "<invalid>") || (isLeaf && !strings.Contains(line, " 364d ")) {
			c.t.Errorf("kubeadm says:\n%s", table)
		}
	}
	fixture.Contains(c.t, table, " 364d ")
	r := c.doctor()
	c.wantClean(r)
	if r.Server != "https://"+cluster.SharedEndpoint || r.Certificate.Path != cluster.CurrentCertPath {
		c.t.Errorf("the kubelet uses %s and %+v", r.Server, r.Certificate)
	}
	c.Run("test ! -e /run/kubelet-renewal; test ! -e " + cluster.BootstrapKubeconfigPath)
}

// awaitFault returns the first report that has the reason and the texts, and requires that it has no other fault.
func (c controlPlane) awaitFault(reason probe.Reason, shows ...string) (r probe.Report) {
	c.t.Helper()
	defer func() { c.t.Logf("%s: %s\n%s", r.Reason, r.Message, r.Hint) }()
	cluster.Eventually(c.t, "doctor to name the fault", func() bool {
		r = c.doctor()
		return workerFault{reason: reason, shows: shows}.isNamedBy(faultsOf(r)[0])
	})
	if r.Verdict != probe.VerdictBroken || len(r.Also) > 0 {
		c.t.Fatalf("want one fault, got the verdict %s and also %+v", r.Verdict, r.Also)
	}
	c.wantNoCauseFromOutside(reason)
	return r
}

// wantNoCauseFromOutside requires that nodes blames the node for no other fault than the control plane's.
func (c controlPlane) wantNoCauseFromOutside(cause probe.Reason) {
	r := runNodes(c.t, cluster.AdminKubeconfigPath, "--request-timeout=2s")
	c.t.Logf("nodes: %s, with %+v and %+v", r.Verdict, r.Error, r.Nodes)
	for _, node := range r.Nodes {
		isRight := node.Reason == cause
		if node.Reason == probe.KubeletUnreachable {
			_, status := c.Try("kubectl --kubeconfig " + cluster.AdminKubeconfigPath +
				" --request-timeout=3s logs -n kube-system kube-scheduler-" + cluster.NodeName)
			isRight = status != 0
		}
		if node.Verdict == probe.VerdictBroken && !isRight && !strings.Contains(node.Message, "cannot tell") {
			c.t.Errorf("nodes says %s: %s", node.Reason, node.Message)
		}
	}
}

// wantWarning returns the steps of the one warning of a node that works.
func (c controlPlane) wantWarning(reason probe.Reason, shows string) []probe.Step {
	c.t.Helper()
	r := c.doctor()
	if r.Verdict != probe.VerdictWorks || len(r.Warnings) != 1 || r.Warnings[0].Reason != reason {
		c.t.Fatalf("got %s: %s, with %+v", r.Reason, r.Message, r.Warnings)
	}
	c.t.Logf("%s\n%s", r.Warnings[0].Message, r.Warnings[0].Hint)
	fixture.Contains(c.t, r.Warnings[0].Message, shows)
	return r.WarningSteps[reason]
}

func (c controlPlane) repair(steps []probe.Step) {
	c.t.Helper()
	fixture.Must(c.t, c.follow(steps, nil))
	c.awaitAllWell()
}

func (c controlPlane) repairTwice(steps []probe.Step) {
	c.t.Helper()
	c.repair(steps)
	c.repair(steps)
}

func (c controlPlane) renewInTime() {
	cluster.AgeControlPlane(c.t, time.Now().Add(15*day+time.Hour))
	steps := c.wantWarning(probe.ExpiresSoon, "expire in 15d")
	c.repair(steps)
	c.Run("touch /etc/kubernetes/*.conf /etc/kubernetes/pki/*.crt")
	c.wantClean(c.doctor())
	c.Run("kubeadm certs renew all")
	c.wantWarning(probe.ExpiresSoon, "still use the old ones: kube-apiserver, kube-controller-manager")
	c.repair(steps)
}

// runPastTheEnd starts the programs with certificates that soon end, and returns once they have.
func (c controlPlane) runPastTheEnd() {
	end := time.Now().Add(time.Minute)
	cluster.AgeControlPlane(c.t, end)
	c.Reboot(func() {})
	cluster.Eventually(c.t, "the certificates to end", func() bool { return time.Since(end) > time.Second })
	c.Run(asUser + copyAdminKubeconfig)
	c.wantKubectlError("x509: certificate has expired or is not yet valid")
}

// wantKubectlError requires a user's kubectl to fail with words that the page shows.
func (c controlPlane) wantKubectlError(words string) {
	c.t.Helper()
	output, _ := c.Try(asUser + "kubectl get nodes")
	fixture.Contains(c.t, output, words)
	fixture.Contains(c.t, codeBlock(c.t, expiryPage, "# Expired certificates"), words)
}

func (c controlPlane) expireWhileRunning() {
	c.runPastTheEnd()
	r := c.awaitFault(probe.ControlPlaneCertificateExpired, "certificates of this control plane expired")
	var expired []string
	for _, certificate := range r.ControlPlaneCertificates {
		if certificate.NotAfter.Before(time.Now()) {
			expired = append(expired, certificate.Path)
		}
	}
	fixture.Contains(c.t, fmt.Sprint(expired), "/pki/apiserver.crt", "/scheduler.conf", "/etcd/server.crt")
	c.repair(r.Steps)
	c.wantKubectlError("error: You must be logged in to the server")
	c.Run(asUser + codeBlock(c.t, expiryPage, "## Give kubectl the new credential") + "test -s ~/.kube/config.~1~")
}

func (c controlPlane) renewWithoutRestart() {
	c.runPastTheEnd()
	c.Run("kubeadm certs renew all")
	r := c.awaitFault(probe.ControlPlaneCertificateExpired, "started before its certificate was renewed")
	c.repair(r.Steps)
}

func (c controlPlane) expireKubeletsCertificates() {
	for path := range strings.FieldsSeq(c.Run("ls " + cluster.CertDir + "/kubelet-client-2*.pem")) {
		cluster.AgeFile(c.t, path, time.Now().Add(-2*day))
	}
}

func (c controlPlane) expireAll() {
	cluster.AgeControlPlane(c.t, time.Now().Add(-3*day))
	c.expireKubeletsCertificates()
}

func (c controlPlane) bootAfterAYear() {
	c.Reboot(c.expireAll)
	c.Run(asUser + copyAdminKubeconfig)
	c.wantKubectlError(":6443 was refused - did you specify the right host or port?")
	r := c.awaitFault(probe.ControlPlaneCertificateExpired, "expired 3d ago", "the kubelet needs a new one too")
	c.repairTwice(r.Steps)
}

// bootAndTryToken does what a worker would need. The kubelet then runs, has never reached its server, and has started
// static pods with the old certificates.
func (c controlPlane) bootAndTryToken() {
	c.Reboot(c.expireAll)
	c.Run(fmt.Sprintf(`install -m 600 /dev/null %[1]s
		kubelet-ready edit-kubeconfig %[2]s --token made-up >%[1]s
		systemctl restart kubelet`, cluster.BootstrapKubeconfigPath, cluster.KubeconfigPath))
	cluster.Eventually(c.t, "the controller manager to run", func() bool {
		_, status := c.Try("pgrep -x kube-controller")
		return status == 0
	})
	c.repair(c.awaitFault(probe.ControlPlaneCertificateExpired).Steps)
}

func (c controlPlane) bootWithExpiredKubelet() {
	c.Reboot(c.expireKubeletsCertificates)
	c.repair(c.awaitFault(probe.CertificateExpired, "this machine's CA key").Steps)
}

// keepOldCA is for a cluster whose CA has been signed again, and a kubeconfig that has not been told.
func (c controlPlane) keepOldCA() {
	embedCA := func(end time.Time) {
		config, err := clientcmd.LoadFromFile(cluster.KubeconfigPath)
		fixture.Must(c.t, err)
		for _, server := range config.Clusters {
			server.CertificateAuthorityData = cluster.Aged(c.t, server.CertificateAuthorityData, end)
		}
		fixture.Must(c.t, clientcmd.WriteToFile(*config, cluster.KubeconfigPath))
	}
	embedCA(time.Now().Add(2*day + time.Hour))
	c.repair(c.wantWarning(probe.ExpiresSoon, `the CA "kubernetes" of `+cluster.KubeconfigPath+" expires in 2d"))
	embedCA(time.Now().Add(-day))
	steps := c.awaitFault(probe.ServerUntrusted, "this node's own copy of the CA").Steps
	// This machine has no D-Bus, without which timedatectl cannot show the clock.
	c.repairTwice(slices.DeleteFunc(steps, func(s probe.Step) bool { return s.Command == "timedatectl" }))
}

func (c controlPlane) expireServingFile() {
	const file = "/etc/kubernetes/serving.crt"
	c.Run("cp /etc/kubernetes/pki/apiserver.crt " + file)
	cluster.AgeFile(c.t, file, time.Now().Add(-day))
	c.Write(cluster.ExtraArgsPath, []byte("KUBELET_EXTRA_ARGS=--tls-cert-file="+file+
		" --tls-private-key-file=/etc/kubernetes/pki/apiserver.key\n"))
	c.Run("systemctl restart kubelet")
	oracle{c.t, cluster.KubeadmAdmin(c.t), 20 * time.Second}.await(true)
	steps := c.wantWarning(probe.ExpiresSoon, "the kubelet's tlsCertFile, "+file+", expired")
	fixture.Must(c.t, c.follow(steps, func(w worker) { w.Run("cp /etc/kubernetes/pki/apiserver.crt " + file) }))
	c.awaitAllWell()
}

// lackCAKey holds doctor to kubeadm, which renews nothing without that key.
func (c controlPlane) lackCAKey() {
	// The controller manager loads the key only after it has taken its Lease, and exits if the key is gone by then.
	cluster.Eventually(c.t, "the controller manager to start its last signer", func() bool {
		_, status := c.Try(`log=$(ls -t /var/log/pods/kube-system_kube-controller-manager-*/*/*.log | head -n 1)
			grep -q csrsigning-legacy-unknown "$log"`)
		return status == 0
	})
	cluster.AgeControlPlane(c.t, time.Now().Add(15*day+time.Hour))
	c.Run("mv /etc/kubernetes/pki/ca.key /run/ca.key; kubeadm certs renew all")
	steps := c.wantWarning(probe.ExpiresSoon, "expire in 15d")
	text := fmt.Sprint(steps)
	fixture.Contains(c.t, text, "/pki/apiserver.crt")
	if !strings.Contains(text, "lacks /etc/kubernetes/pki/ca.key") || strings.Contains(text, "kubeadm certs renew") {
		c.t.Errorf("got the steps %s", text)
	}
	issue := func(w worker) { w.Run("mv /run/ca.key /etc/kubernetes/pki; kubeadm certs renew all") }
	fixture.Must(c.t, c.follow(steps, issue))
	c.awaitAllWell()
}

// followPage runs the commands of the page, and none of doctor's.
func (c controlPlane) followPage() {
	c.Run("ln -s " + os.Getenv("E2E_CRICTL") + " /usr/bin")
	defer c.Run("rm /usr/bin/crictl")
	c.Reboot(func() { cluster.AgeControlPlane(c.t, time.Now().Add(-day)) })
	c.awaitFault(probe.ControlPlaneCertificateExpired)
	for range 2 {
		c.Run(asUser + codeBlock(c.t, expiryPage, "## Without kubelet-ready"))
		c.awaitAllWell()
	}
}

func (c controlPlane) expireEtcdCA() {
	const ca = "/etc/kubernetes/pki/etcd/ca"
	c.Reboot(func() {
		cluster.AgeControlPlane(c.t, time.Now().Add(-day))
		cluster.AgeFile(c.t, ca+".crt", time.Now().Add(-day))
	})
	steps := c.awaitFault(probe.ControlPlaneCertificateExpired, "have "+ca+".crt signed again", "stop etcd too").Steps
	for range 2 {
		c.Run(strings.Replace(codeBlock(c.t, expiryPage, "## If a CA expires"), "/pki/ca", "/pki/etcd/ca", 1))
		c.repair(steps)
	}
}
