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
	group   string                    // the narrowest of the bootstrap credential, if it may not ask
}

func (s *bootstrapStatus) describe(kubeconfig kubeconfig.Path) *Bootstrap {
	b := &Bootstrap{State: s.state, Message: redact.Printable(s.message), Kubeconfig: redact.Printable(kubeconfig)}
	if request := s.request; request != nil {
		b.Request = &SigningRequest{redact.Printable(request.Name), redact.Printable(request.Requester), request.Created}
	}
	return b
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
	client, failed := f.bootstrapFiles().connect(ctx, now)
	if failed != nil {
		return bootstrapFailed(failed)
	}
	defer client.Close()
	requests, err := client.SigningRequests(ctx, apiserver.ClientSigner, subject)
	switch {
	case apiserver.KindOf(err) == apiserver.Forbidden && client.MayNotRequestCertificates(ctx):
		who, _ := client.Identify(ctx)
		return bootstrapForbidden(who)
	case err != nil:
		return bootstrapFailed(serverFault(err))
	}
	return judgeRequests(subject, requests)
}

func bootstrapFailed(failed *fault) bootstrapStatus {
	if failed.is(CertificateExpired) || failed.is(Unauthorized) || failed.is(Anonymous) {
		return bootstrapStatus{
			state:   CredentialRejected,
			message: "waiting will not help: the bootstrap credential does not work: " + failed.message,
			problem: advice.BootstrapRejected,
		}
	}
	return bootstrapUnknown(failed.message)
}

func bootstrapForbidden(who apiserver.Identity) bootstrapStatus {
	s := bootstrapStatus{
		state:   RequestForbidden,
		message: "waiting will not help: the bootstrap credential is accepted, but lacks the role system:node-bootstrapper, so it may not ask for a certificate",
		problem: advice.RequestForbidden,
	}
	for _, group := range who.Groups {
		if strings.HasPrefix(group, "system:bootstrappers") && len(group) > len(s.group) {
			s.group = group
		}
	}
	return s
}

// bootstrapFiles reads the bootstrap kubeconfig. Its snapshot is empty if there is none.
func (f files) bootstrapFiles() files {
	if f.Bootstrap == "" {
		return files{Snapshot: &kubeconfig.Snapshot{}}
	}
	loader := kubeconfig.Loader{HostRoot: f.opts.HostRoot, Kubeconfig: string(f.Bootstrap), CertDir: string(f.CertDir)}
	return files{Snapshot: loader.Load(), opts: f.opts, doctor: f.doctor}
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

// connect returns a client with f's credential.
func (f files) connect(ctx context.Context, now time.Time) (*apiserver.Client, *fault) {
	if failed := cmp.Or(fileFault(f.Err), f.pairFault(f.Client, now)); failed != nil {
		return nil, failed
	}
	config, _, failed := f.credential(ctx, new(execplugin.Cache))
	if failed != nil {
		return nil, failed
	}
	if k := f.doctor.seen(); k != nil && config.Proxy == nil {
		config = apiserver.WithProxyOf(config, k.Environment)
	}
	client, err := apiserver.New(config)
	return client, serverFault(err)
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
