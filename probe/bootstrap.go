package probe

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/execplugin"
	"github.com/kubelet-ready/kubelet-ready/internal/redact"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// A bootstrapStatus says whether waiting will bring a certificate. Its text has
// not been escaped yet.
type bootstrapStatus struct {
	state   BootstrapState
	message string
	// problem is set if the next step follows from the state.
	problem advice.Problem
	request *apiserver.SigningRequest // the newest
	pending int                       // how many requests are
}

func (e evidence) describeBootstrap(s bootstrapStatus, r *Report) {
	r.Bootstrap = &Bootstrap{State: s.state, Message: redact.Printable(s.message), Kubeconfig: redact.Printable(e.files.Bootstrap)}
	facts := e.facts(r.Reason)
	if request := s.request; request != nil {
		r.Bootstrap.Request = &SigningRequest{redact.Printable(request.Name), redact.Printable(request.Requester), request.Created}
		if s.pending == 1 {
			facts.Request, facts.Requester = request.Name, request.Requester
		}
	}
	// The reason's own advice is better where a good certificate is already at
	// hand, or where a restart would make the missing request.
	restartHelps := s.state == NoRequest && r.Reason == CertificateExpired
	if s.problem != "" && !facts.LinkWorks && !restartHelps {
		r.Hint = hint(advice.For(s.problem, facts))
	}
}

// askBootstrap lists this node's signing requests with the bootstrap credential.
func (f files) askBootstrap(ctx context.Context, now time.Time) bootstrapStatus {
	switch {
	case f.Bootstrap == "":
		return bootstrapStatus{state: NoBootstrapKubeconfig, message: f.withoutBootstrap()}
	case f.opts.Offline:
		return bootstrapUnknown("the server was not asked")
	}
	subject := apiserver.NodePrefix + cmp.Or(f.opts.NodeName, f.kubeletName(), f.claimedNode(), hostName())
	requests, failed := f.bootstrapFiles().signingRequests(ctx, subject, now)
	switch {
	case failed.is(CertificateExpired), failed.is(Unauthorized), failed.is(Anonymous):
		return bootstrapStatus{
			state:   CredentialRejected,
			message: "waiting will not help: the bootstrap credential does not work: " + failed.message,
			problem: advice.BootstrapRejected,
		}
	case failed != nil:
		return bootstrapUnknown(failed.message)
	}
	return judgeRequests(subject, requests)
}

// bootstrapFiles reads the bootstrap kubeconfig. Its snapshot is empty if there is none.
func (f files) bootstrapFiles() files {
	if f.Bootstrap == "" {
		return files{Snapshot: &kubeconfig.Snapshot{}}
	}
	loader := kubeconfig.Loader{HostRoot: f.opts.HostRoot, Kubeconfig: string(f.Bootstrap), CertDir: string(f.CertDir)}
	return files{Snapshot: loader.Load(), opts: f.opts}
}

func bootstrapUnknown(why string) bootstrapStatus {
	return bootstrapStatus{state: BootstrapUnknown, message: "cannot tell whether waiting will help: " + why}
}

func (f files) withoutBootstrap() string {
	if d := f.distribution(); d.IssuesCertificates() {
		return fmt.Sprintf("waiting will help only while %s is starting: the kubelet itself asks for no certificate here", d.Name)
	}
	what := strings.TrimSpace("bootstrap kubeconfig " + f.opts.BootstrapKubeconfig)
	return fmt.Sprintf("waiting will not help: there is no %s with which the kubelet could ask for a certificate", what)
}

// signingRequests lists the requests for subject with f's credential.
func (f files) signingRequests(ctx context.Context, subject string, now time.Time) ([]apiserver.SigningRequest, *fault) {
	if failed := cmp.Or(fileFault(f.Err), f.pairFault(f.Client, now)); failed != nil {
		return nil, failed
	}
	ctx, cancel := context.WithTimeout(ctx, extrasTimeout)
	defer cancel()
	config, _, failed := f.credential(ctx, new(execplugin.Cache))
	if failed != nil {
		return nil, failed
	}
	client, err := apiserver.New(config)
	if err != nil {
		return nil, serverFault(err)
	}
	defer client.Close()
	requests, err := client.SigningRequests(ctx, apiserver.ClientSigner, subject)
	return requests, serverFault(err)
}

// judgeRequests goes by the newest request, the one that a kubelet waits on.
func judgeRequests(subject string, requests []apiserver.SigningRequest) bootstrapStatus {
	if len(requests) == 0 {
		return bootstrapStatus{
			state:   NoRequest,
			message: "waiting will help only if the kubelet is about to start: there is no signing request for " + subject,
			problem: advice.NoRequest,
		}
	}
	newest, pending := newestRequest(requests)
	s := bootstrapStatus{request: &newest, pending: pending}
	switch {
	case newest.Denied:
		s.state, s.problem = RequestDenied, advice.RequestDenied
		s.message = fmt.Sprintf("waiting will not help: the request %s was denied", newest.Name)
	case newest.Failed:
		s.state, s.problem = RequestNotSigned, advice.SignerFailed
		s.message = fmt.Sprintf("waiting will not help: the signer failed on the request %s", newest.Name)
	case newest.Pending():
		s.state, s.problem = RequestPending, advice.RequestPending
		s.message = fmt.Sprintf("waiting will help once someone approves the request %s", newest.Name)
	case !newest.Signed:
		s.state, s.problem = RequestNotSigned, advice.RequestNotSigned
		s.message = fmt.Sprintf("waiting will help only if the signer is at work: the request %s is approved but not signed", newest.Name)
	default:
		s.state, s.problem = NoRequest, advice.NoRequest
		s.message = fmt.Sprintf("waiting will help only if the kubelet is running: no request is open for %s, and the last one, %s, has been signed", subject, newest.Name)
	}
	return s
}

// newestRequest also counts the pending requests. Of two made in the same
// second, the pending one is the newer: a kubelet asks again only after a decision.
func newestRequest(requests []apiserver.SigningRequest) (newest apiserver.SigningRequest, pending int) {
	newest = requests[0]
	for _, request := range requests {
		if request.Pending() {
			pending++
		}
		if request.Created.After(newest.Created) || request.Created.Equal(newest.Created) && request.Pending() {
			newest = request
		}
	}
	return newest, pending
}
