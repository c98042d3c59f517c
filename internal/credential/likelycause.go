package credential

import (
	"context"
	"fmt"
	"net"
	"slices"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kubelet-ready/kubelet-ready/internal/credential/repair"
	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// signedTokenSkew is the largest error in this node's clock at which a plugin's token is sure to work. A plugin may
// sign the time into its token, as AWS's do.
const signedTokenSkew = 5 * time.Minute

// explainRejection returns the likeliest reason why the server answered 401. An issuer other than the kubeconfig's CA
// is no fault by itself, since that CA is for the server's certificate and not for clients.
func (f Files) explainRejection(rejection *Fault, sent *rest.Config, a *Answer) *Fault {
	if early := f.PairFault(f.Sent.Certificate, a.VerifiedAt); early.Is(report.CertificateNotYetValid) {
		early.causedByClock = a.Clock.wrongFor(f.Sent.Certificate.Leaf, a.VerifiedAt)
		return early
	}
	if f.sendsOtherCertificate() {
		rejection.Message += fmt.Sprintf("; it is %s, which the kubelet prefers to the kubeconfig's certificate",
			f.Sent.Certificate.CertPath)
	}
	leaf := kube.Leaf(sent.CertData)
	shouldChain := leaf != nil && len(sent.CAData) > 0 && !f.Distro().SeparateClientCA
	switch {
	case shouldChain && !kube.ChainsTo(sent.CAData, sent.CertData):
		rejection.Message += fmt.Sprintf("; the certificate, issued by %q, does not chain to the kubeconfig's CA: "+
			"it is from an earlier cluster, or lacks an intermediate", leaf.Issuer.String())
	case leaf != nil:
		rejection.causedByClock = a.Clock.wrongFor(leaf, a.VerifiedAt)
	case f.Sent.Config.ExecProvider != nil:
		rejection.causedByClock = a.Clock.Skew.Abs() > signedTokenSkew
	}
	return rejection
}

// explainDistrust adds the likeliest cause to a fault of the server's certificate.
func (t *Attempt) explainDistrust(ctx context.Context, found *Fault, a *Answer) {
	f, shown := t.Files, found.Server.Certificate
	text, _ := f.Options.Machine().ReadFile(string(distro.KubeadmCA))
	kubeadmCA := []byte(text)
	switch found.Server.Kind {
	case kube.OutOfDate:
		a.Clock = f.askClock(ctx, t.Now())
		found.causedByClock = a.Clock.wrongFor(shown, t.Now())
		if shown.IsCA && t.Now().After(shown.NotAfter) && kube.Holds(f.Config.CAData, shown) {
			found.Message += fmt.Sprintf("; that is this node's own copy of the CA, from %s", f.Path)
			isNewer := kube.Succeeds(kubeadmCA, shown, t.Now())
			found.repair = repair.ClockFirst(repair.ExpiringCA(isNewer))
		}
	case kube.UnknownAuthority:
		_, verifies := kube.IssuedBy(kubeadmCA, shown)
		sameName, _ := kube.IssuedBy(f.Config.CAData, shown)
		switch d := f.Distro(); {
		case len(f.Config.CAData) == 0:
		case verifies && d.Renewal == distro.ByKubeadm:
			found.repair = repair.OldEmbeddedCA
			found.Message += fmt.Sprintf(", but it does to %s", distro.KubeadmCA)
			// Distributions with a separate client CA put a date into each CA's name.
		case sameName || d.SeparateClientCA || kube.IsAPIServerCertificate(shown):
			found.Message += ", so the cluster's CA has changed"
			found.repair = repair.ChangedCA
			found.mayHoldEtcd = slices.ContainsFunc(controlPlaneFiles, f.Options.Machine().IsFile)
		default:
			found.repair = repair.OtherIssuer
		}
	default:
	}
}

// explainOutage returns the outage, with another repair if the address that refuses connections is on this node.
func (f Files) explainOutage(outage *Fault) *Fault {
	address := f.ServerHost()
	onThisNode := address == "localhost" || net.ParseIP(address).IsLoopback()
	if onThisNode && outage.Server.Refused && outage.Server.Proxy == "" {
		return &Fault{Reason: outage.Reason, Message: outage.Message, repair: repair.LoopbackRefused}
	}
	return outage
}

// controlPlaneFiles are those of which a kubeadm control plane has at least one, and a worker none.
var controlPlaneFiles = []string{
	"/etc/kubernetes/manifests/etcd.yaml", "/etc/kubernetes/manifests/kube-apiserver.yaml",
	"/etc/kubernetes/pki/apiserver.crt", "/etc/kubernetes/pki/etcd/server.crt", "/var/lib/etcd/member/snap/db",
}
