package probe

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// A prospect is a Bootstrap before escaping, with the next step if that
// follows from it.
type prospect struct {
	state         BootstrapState
	message, hint string
	request       *signingRequest
}

// explainBootstrap adds to r whether waiting will bring a certificate. The
// loop never calls it: thousands of nodes may be joining at once.
func (e evidence) explainBootstrap(ctx context.Context, r *Report) {
	f := e.files
	// Without rotation, a kubelet writes its kubeconfig after its certificate.
	if r.Reason != CertificateMissing && r.Reason != CertificateExpired && (r.Reason != KubeconfigMissing || f.Bootstrap == "") {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, sideTimeout)
	defer cancel()
	p := f.prospect(ctx, e.now)
	r.Bootstrap = &Bootstrap{State: p.state, Message: printable(p.message), Kubeconfig: printable(string(f.Bootstrap))}
	if s := p.request; s != nil {
		r.Bootstrap.Request = &SigningRequest{printable(s.Metadata.Name), printable(s.Spec.Username), s.Metadata.CreationTimestamp}
	}
	// The files' own hint is better where a good certificate is already at
	// hand, or where a restart would make the missing request.
	restartHelps := p.state == NoRequest && r.Reason == CertificateExpired
	if p.hint != "" && e.repoint() == "" && !restartHelps {
		r.Hint = printable(p.hint)
	}
}

func (f files) prospect(ctx context.Context, now time.Time) prospect {
	unknown := func(why string) prospect {
		return prospect{state: BootstrapUnknown, message: "cannot tell whether waiting will help: " + why}
	}
	rejected := func(why string) prospect {
		return prospect{
			state:   CredentialRejected,
			message: "waiting will not help: the bootstrap credential does not work: " + why,
			hint:    fmt.Sprintf("put a new bootstrap token into %s (kubeadm token create makes one), and restart the kubelet (%s)", f.Bootstrap, f.distribution().restart),
		}
	}
	switch {
	case f.Bootstrap == "" && f.distribution().renew != "":
		return prospect{state: NoBootstrapKubeconfig, message: fmt.Sprintf("waiting will help only while %s is starting: the kubelet itself asks for no certificate here", f.Distribution)}
	case f.Bootstrap == "":
		what := strings.TrimSpace("bootstrap kubeconfig " + f.opts.BootstrapKubeconfig)
		return prospect{state: NoBootstrapKubeconfig, message: "waiting will not help: there is no " + what + " with which the kubelet could ask for a certificate"}
	case f.opts.Offline:
		return unknown("the server was not asked")
	}

	loader := kubeconfig.Loader{HostRoot: f.opts.HostRoot, Kubeconfig: string(f.Bootstrap)}
	boot := files{loader.Load(), f.opts}
	if failed := cmp.Or(fileFault(boot.Err), boot.pairFault(boot.Client, now)); failed.is(CertificateExpired) {
		return rejected(failed.message)
	} else if failed != nil {
		return unknown(failed.message)
	}
	host, _ := os.Hostname()
	subject := nodePrefix + cmp.Or(f.claimedNode(), strings.ToLower(host))
	requests, complete, failed := boot.listRequests(ctx, subject)
	switch {
	case failed.is(Unauthorized) || failed.is(Anonymous):
		return rejected(failed.message)
	case failed != nil:
		return unknown(failed.message)
	case !complete: // a later page may hold a newer request, or a rival
		return unknown("the cluster has too many signing requests to read them all")
	}
	return f.explainRequests(subject, requests)
}

// explainRequests goes by the newest request, the one that a kubelet waits on.
func (f files) explainRequests(subject string, requests []signingRequest) prospect {
	askAgain := fmt.Sprintf("check that the kubelet is running under that name, and read its log (%s)", f.distribution().log)
	if len(requests) == 0 {
		return prospect{state: NoRequest, hint: askAgain, message: "waiting will help only if the kubelet is about to start: there is no signing request for " + subject}
	}
	newest, pending := requests[0], 0
	for _, request := range requests {
		if request.pending() {
			pending++
		}
		// The times are in whole seconds, and a pending request follows a closed one.
		if order := request.Metadata.CreationTimestamp.Compare(newest.Metadata.CreationTimestamp); order > 0 || order == 0 && request.pending() {
			newest = request
		}
	}

	name := newest.Metadata.Name
	p := prospect{request: &newest}
	switch {
	case newest.has("Denied"):
		p.state, p.message = RequestDenied, fmt.Sprintf("waiting will not help: the request %s was denied", name)
		p.hint = "find out who denied it and why (kubectl describe csr), since the kubelet's next request will meet the same fate"
	case newest.has("Failed"):
		p.state, p.message = RequestNotSigned, fmt.Sprintf("waiting will not help: the signer failed on the request %s", name)
		p.hint = "read the signer's reason (kubectl describe csr) and kube-controller-manager's log"
	case newest.pending():
		p.state, p.message = RequestPending, fmt.Sprintf("waiting will help once someone approves the request %s", name)
		p.hint = "anyone with a token can claim a node's name, and the requests for this one are several or oddly named: find the kubelet's own (kubectl get csr) first"
		if pending == 1 && shellWord(name) == name && !strings.HasPrefix(name, "-") {
			p.hint = fmt.Sprintf("if %s is this node's requester, approve it: kubectl certificate approve %s", newest.Spec.Username, name)
		}
	case len(newest.Status.Certificate) == 0:
		p.state, p.message = RequestNotSigned, fmt.Sprintf("waiting will help only if the signer is at work: the request %s is approved but not signed", name)
		p.hint = "check that kube-controller-manager is running, with its csrsigning controller and the cluster's signing key"
	default:
		p.state, p.hint = NoRequest, askAgain
		p.message = fmt.Sprintf("waiting will help only if the kubelet is running: no request is open for %s, and the last one, %s, has been signed", subject, name)
	}
	return p
}
