package credential

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/execplugin"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// BootstrapState is how far a kubelet's request for a certificate has come. The table of reasons explains each.
type BootstrapState string

const (
	noBootstrapKubeconfig BootstrapState = "NoBootstrapKubeconfig"
	credentialRejected    BootstrapState = "CredentialRejected"
	requestForbidden      BootstrapState = "RequestForbidden"
	noRequest             BootstrapState = "NoRequest"
	requestPending        BootstrapState = "RequestPending"
	requestDenied         BootstrapState = "RequestDenied"
	requestNotSigned      BootstrapState = "RequestNotSigned"
	bootstrapUnknown      BootstrapState = "Unknown"
)

// A BootstrapStatus says whether waiting will bring a certificate, where there is none or it has expired.
type BootstrapStatus struct {
	// State is empty if the certificate has expired by this node's clock alone, so that no new one is needed.
	State   BootstrapState
	Message string
	// Request is the node's newest signing request, if it has one.
	Request *apiserver.SigningRequest

	// repair is set if the next step follows from the state.
	repair advice.Repair
	clock  Clock
}

// IsHopeless reports whether a kubelet that runs would still get no certificate. It is false for nil.
func (s *BootstrapStatus) IsHopeless() bool {
	return s != nil && (s.State == credentialRejected || s.State == requestForbidden)
}

// WasAnswered reports whether the server has listed the node's requests. It is false for nil.
func (s *BootstrapStatus) WasAnswered() bool {
	return s != nil && (s.State == noRequest || s.Request != nil)
}

// AskBootstrap asks the server about a certificate that is missing or expired.
func (f Files) AskBootstrap(ctx context.Context, now time.Time) *BootstrapStatus {
	ctx, cancel := context.WithTimeout(ctx, ExtrasTimeout)
	defer cancel()
	var clock Clock
	if f.PairFault(f.Sent.Certificate, now).Is(finding.CertificateExpired) && !f.Options.Offline {
		clock = f.askClock(ctx, now)
	}
	var status BootstrapStatus
	if !f.expiredByOwnClockOnly(clock, now) {
		status = f.askForRequests(ctx, f.BootstrapFiles(), now)
	}
	status.clock = clock
	return &status
}

// AskForFirstCertificate is for a kubelet that sends only a certificate, and whose kubeconfig has a token or a plugin
// with which to ask for one. It makes the certificate check fail, with the state of that request.
func (e *Evidence) AskForFirstCertificate(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, ExtrasTimeout)
	defer cancel()
	requester := e.Files
	if requester.Bootstrap != "" {
		requester = requester.BootstrapFiles()
	}
	status := e.Files.askForRequests(ctx, requester, e.Now)
	e.Bootstrap = &status
}

// BootstrapFiles reads the bootstrap kubeconfig. Its snapshot is empty if there is none.
func (f Files) BootstrapFiles() Files {
	snapshot := &kubeconfig.Snapshot{}
	if f.Bootstrap != "" {
		loader := kubeconfig.Loader{HostRoot: f.Options.HostRoot, Kubeconfig: string(f.Bootstrap), CertDir: string(f.CertDir)}
		snapshot = loader.Load()
	}
	return Files{Snapshot: snapshot, Options: f.Options, Sent: asWritten(snapshot).WithEnvironment(f.Sent.environment)}
}

// askForRequests lists this node's signing requests with the bootstrap credential.
func (f Files) askForRequests(ctx context.Context, bootstrap Files, now time.Time) BootstrapStatus {
	switch {
	case bootstrap.Path == "" && f.mayStillBeJoining():
		return BootstrapStatus{State: noBootstrapKubeconfig, Message: f.noBootstrapMessage(), repair: advice.JoinGaveUp}
	case bootstrap.Path == "":
		return BootstrapStatus{State: noBootstrapKubeconfig, Message: f.noBootstrapMessage()}
	case f.Options.Offline:
		return cannotTell("the server was not asked")
	}
	if failed := cmp.Or(fileFault(bootstrap.Err), bootstrap.PairFault(bootstrap.Client, now)); failed != nil {
		return bootstrapFailed(failed)
	}
	client, failed := bootstrap.connect(ctx, new(execplugin.Cache))
	if failed != nil {
		return bootstrapFailed(failed)
	}
	defer client.Close()

	var override string
	if f.Kubelet != nil {
		override = f.Kubelet.HostnameOverride
	}
	subject := apiserver.NodePrefix + cmp.Or(f.Options.NodeName, override, nodeOf(f.Sent.Certificate), host.Name())
	requests, err := client.SigningRequests(ctx, apiserver.ClientSigner, subject)
	switch {
	case apiserver.KindOf(err) == apiserver.Forbidden && client.MayNotCreateRequests(ctx, ""):
		who, _ := client.Identify(ctx)
		return bootstrapForbidden(who)
	case apiserver.KindOf(err) == apiserver.Rejected && bootstrap.Sent.Kind() == "token":
		status := bootstrapFailed(serverFault(err))
		status.repair = advice.BootstrapTokenRejected
		return status
	case err != nil:
		return bootstrapFailed(serverFault(err))
	}
	status := judgeRequests(subject, requests)
	// kube-controller-manager approves a first request if its requester may create this subresource.
	isFirst := status.State == requestPending && status.Request.Requester != subject
	if isFirst && client.MayNotCreateRequests(ctx, "nodeclient") {
		who, _ := client.Identify(ctx)
		status.Message += "; no binding approves a request of this bootstrap credential, so the next node will wait too, " +
			"unless the cluster has an approver of its own"
		status.repair = advice.ThenApproveAll(status.repair, bootstrapGroup(who))
	}
	return status
}

// mayStillBeJoining reports whether the kubelet may hold a bootstrap credential whose file has been removed.
func (f Files) mayStillBeJoining() bool {
	k := f.Kubelet
	neverHadOne := f.Client != nil && errors.Is(f.Client.Err, kubeconfig.ErrCertificateMissing) && f.Spare == nil
	return neverHadOne && k != nil && k.State == kubelet.Running && k.Bootstrap != ""
}

func (f Files) noBootstrapMessage() string {
	if d := f.Distro(); d.IssuesCertificates() {
		return "waiting will help only while " + d.Name + " is starting: the kubelet itself asks for no certificate here"
	}
	if f.mayStillBeJoining() {
		return "waiting will help only if the request that this kubelet may have made is approved: " +
			"it runs and has never had a certificate, and its bootstrap kubeconfig is gone, as after a kubeadm join that gave up"
	}
	what := strings.TrimSpace("bootstrap kubeconfig " + f.Options.BootstrapKubeconfig)
	return fmt.Sprintf("waiting will not help: there is no %s with which the kubelet could ask for a certificate", what)
}

func cannotTell(why string) BootstrapStatus {
	return BootstrapStatus{State: bootstrapUnknown, Message: "cannot tell whether waiting will help: " + why}
}

func bootstrapFailed(failed *Fault) BootstrapStatus {
	if failed.Is(finding.CertificateExpired) || failed.Is(finding.Unauthorized) || failed.Is(finding.Anonymous) {
		message := "waiting will not help: the bootstrap credential does not work: " + failed.Message
		return BootstrapStatus{State: credentialRejected, Message: message, repair: advice.BootstrapRejected}
	}
	return cannotTell(failed.Message)
}

func bootstrapForbidden(who apiserver.Identity) BootstrapStatus {
	const message = "waiting will not help: the bootstrap credential is accepted, " +
		"but lacks the role system:node-bootstrapper, so it may not ask for a certificate"
	repair := advice.RequestForbidden(bootstrapGroup(who))
	return BootstrapStatus{State: requestForbidden, Message: message, repair: repair}
}

// bootstrapGroup returns the narrowest of a bootstrap token's groups, or "".
func bootstrapGroup(who apiserver.Identity) (narrowest string) {
	for _, group := range who.Groups {
		if strings.HasPrefix(group, "system:bootstrappers") && len(group) > len(narrowest) {
			narrowest = group
		}
	}
	return narrowest
}

// judgeRequests goes by the newest request, which is the one that a kubelet waits on.
func judgeRequests(subject string, requests []apiserver.SigningRequest) BootstrapStatus {
	if len(requests) == 0 {
		message := "waiting will help only if the kubelet is about to start: there is no signing request for " + subject
		return BootstrapStatus{State: noRequest, Message: message, repair: advice.NoRequest}
	}
	newest, pending := apiserver.Newest(requests)
	s := BootstrapStatus{Request: &newest}
	switch {
	case newest.Denied:
		s.State, s.repair = requestDenied, advice.RequestDenied
		s.Message = fmt.Sprintf("waiting will not help: the request %s was denied", newest.Name)
	case newest.Failed:
		s.State, s.repair = requestNotSigned, advice.SignerFailed
		s.Message = fmt.Sprintf("waiting will not help: the signer failed on the request %s", newest.Name)
	case newest.Pending():
		s.State, s.repair = requestPending, advice.RequestPending(newest.Name, newest.Requester, pending)
		s.Message = fmt.Sprintf("waiting will help once someone approves the request %s", newest.Name)
	case !newest.Signed:
		s.State, s.repair = requestNotSigned, advice.RequestNotSigned
		s.Message = fmt.Sprintf("waiting will help only if the signer is at work: "+
			"the request %s is approved but not signed", newest.Name)
	default:
		s.State, s.repair = noRequest, advice.NoRequest
		s.Message = fmt.Sprintf("waiting will help only if the kubelet is running: "+
			"no request is open for %s, and the last one, %s, has been signed", subject, newest.Name)
	}
	return s
}
