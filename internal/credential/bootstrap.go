package credential

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential/repair"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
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
	// CSR is the node's newest one, if it has any.
	CSR *kube.CSR

	// repair is set if the next step follows from the state.
	repair repair.Func
	clock  Clock
}

// IsHopeless reports whether a kubelet that runs would still get no certificate. It is false for nil.
func (s *BootstrapStatus) IsHopeless() bool {
	return s != nil && (s.State == credentialRejected || s.State == requestForbidden)
}

// WasAnswered reports whether the server has listed the node's requests. It is false for nil.
func (s *BootstrapStatus) WasAnswered() bool {
	return s != nil && (s.State == noRequest || s.CSR != nil)
}

// AskBootstrap asks the server about a certificate that is missing or expired.
func (f Files) AskBootstrap(ctx context.Context, now time.Time) *BootstrapStatus {
	ctx, cancel := context.WithTimeout(ctx, ExtrasTimeout)
	defer cancel()
	var clock Clock
	if f.PairFault(f.Sent.Certificate, now).Is(report.CertificateExpired) && !f.Options.Offline {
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
		return BootstrapStatus{State: noBootstrapKubeconfig, Message: f.noBootstrapMessage(), repair: repair.JoinGaveUp}
	case bootstrap.Path == "":
		return BootstrapStatus{State: noBootstrapKubeconfig, Message: f.noBootstrapMessage()}
	case f.Options.Offline:
		return cannotTell("the server was not asked")
	}
	if failed := cmp.Or(fileFault(bootstrap.Err), bootstrap.PairFault(bootstrap.Client, now)); failed != nil {
		return bootstrapFailed(failed)
	}
	client, failed := bootstrap.connect(ctx, new(PluginCache))
	if failed != nil {
		return bootstrapFailed(failed)
	}
	defer client.Close()

	var override string
	if f.Kubelet != nil {
		override = f.Kubelet.HostnameOverride
	}
	node := cmp.Or(f.Options.NodeName, override, nodeOf(f.Sent.Certificate), host.Name())
	csrs, err := client.CSRs(ctx, kube.ClientSigner, kube.NodePrefix+node)
	switch {
	case kube.KindOf(err) == kube.Forbidden && client.MayNotCreateCSRs(ctx, ""):
		who, _ := client.Identify(ctx)
		return bootstrapForbidden(who)
	case kube.KindOf(err) == kube.Rejected && bootstrap.Sent.Kind() == "token":
		status := bootstrapFailed(serverFault(err))
		status.repair = repair.BootstrapTokenRejected
		return status
	case err != nil:
		return bootstrapFailed(serverFault(err))
	}
	status := bootstrapStatusOf(node, csrs)
	// kube-controller-manager approves a first request if its requester may create this subresource.
	isFirst := status.State == requestPending && status.CSR.Requester != kube.NodePrefix+node
	if isFirst && client.MayNotCreateCSRs(ctx, "nodeclient") {
		who, _ := client.Identify(ctx)
		status.Message += "; no ClusterRoleBinding auto-approves the CSRs of this bootstrap credential, " +
			"so the next node will wait too, unless the cluster has an approver of its own"
		status.repair = repair.ThenApproveAll(status.repair, bootstrapGroup(who))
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
		return "waiting will help only while " + d.Name + " is starting: the kubelet itself requests no certificate here"
	}
	if f.mayStillBeJoining() {
		return "waiting will help only if the CSR that this kubelet may have made is approved: " +
			"it runs and has never had a certificate, and its bootstrap kubeconfig is gone, as after a kubeadm join that gave up"
	}
	what := strings.TrimSpace("bootstrap kubeconfig " + f.Options.BootstrapKubeconfig)
	return fmt.Sprintf("waiting will not help: there is no %s with which the kubelet could request a certificate", what)
}

func cannotTell(why string) BootstrapStatus {
	return BootstrapStatus{State: bootstrapUnknown, Message: "cannot tell whether waiting will help: " + why}
}

func bootstrapFailed(failed *Fault) BootstrapStatus {
	if failed.Is(report.CertificateExpired) || failed.Is(report.Unauthorized) || failed.Is(report.Anonymous) {
		message := "waiting will not help: the bootstrap credential does not work: " + failed.Message
		return BootstrapStatus{State: credentialRejected, Message: message, repair: repair.BootstrapRejected}
	}
	return cannotTell(failed.Message)
}

func bootstrapForbidden(who kube.Identity) BootstrapStatus {
	const message = "waiting will not help: the bootstrap credential is accepted, " +
		"but lacks the role system:node-bootstrapper, so it may not create a CSR"
	bind := repair.RequestForbidden(bootstrapGroup(who))
	return BootstrapStatus{State: requestForbidden, Message: message, repair: bind}
}

// bootstrapGroup returns the narrowest of a bootstrap token's groups, or "".
func bootstrapGroup(who kube.Identity) (narrowest string) {
	for _, group := range who.Groups {
		if strings.HasPrefix(group, "system:bootstrappers") && len(group) > len(narrowest) {
			narrowest = group
		}
	}
	return narrowest
}

// bootstrapStatusOf says whether a node's CSRs will bring it a certificate.
func bootstrapStatusOf(node string, csrs []kube.CSR) BootstrapStatus {
	if len(csrs) == 0 {
		message := "waiting will help only if the kubelet is about to start: there is no CSR for " + kube.NodePrefix + node
		return BootstrapStatus{State: noRequest, Message: message, repair: repair.NoRequest}
	}
	newest, pending := kube.NewestCSR(csrs)
	s := BootstrapStatus{CSR: &newest, repair: repair.Always(newest.NextStep(node, pending))}
	state := fmt.Sprintf("the CSR %s %s", newest.Name, newest.DescribeState())
	switch newest.State {
	case kube.CSRPending:
		s.State, s.Message = requestPending, "waiting will help once someone approves the CSR "+newest.Name
	case kube.CSRDenied:
		s.State, s.Message = requestDenied, "waiting will not help: "+state
	case kube.CSRFailed:
		s.State, s.Message = requestNotSigned, "waiting will not help: "+state
	case kube.CSRUnsigned:
		s.State, s.Message = requestNotSigned, "waiting will help only if the signer is running: "+state
	case kube.CSRIssued:
		s.State, s.repair = noRequest, repair.NoRequest
		s.Message = fmt.Sprintf("waiting will help only if the kubelet is running: no CSR is open for %s%s, and %s",
			kube.NodePrefix, node, state)
	}
	return s
}
