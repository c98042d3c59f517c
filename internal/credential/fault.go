package credential

import (
	"errors"
	"io/fs"
	"syscall"

	"github.com/kubelet-ready/kubelet-ready/internal/credential/repair"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// A Fault is something that is wrong, before it has been given its steps. A nil one means that nothing is.
type Fault struct {
	Reason  report.Reason
	Message string
	// Server is the error of the request that failed, if one did.
	Server kube.Error

	// repair is set if the reason's usual steps would not do.
	repair repair.Func
	// inconclusive is set if the fault may lie only in what this process can see, though its reason does not say so.
	inconclusive bool
	// causedByClock is set if the difference between this node's clock and the server's explains the fault.
	causedByClock bool
	// mayHoldEtcd is set if the repair could reset this machine, and it is a control plane.
	mayHoldEtcd bool
}

// Is reports whether f is a fault with that reason.
func (f *Fault) Is(reason report.Reason) bool { return f != nil && f.Reason == reason }

func (f *Fault) has(trait report.Traits) bool { return f != nil && f.Reason.Has(trait) }

// ownShortage returns a fault if err says that this process has run out of descriptors, memory or processes. That tells
// nothing about the node.
func ownShortage(err error) *Fault {
	for _, errno := range []syscall.Errno{syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.EAGAIN} {
		if errors.Is(err, errno) {
			message := "kubelet-ready itself is short of resources: " + err.Error()
			return &Fault{Reason: report.Starting, Message: message, repair: repair.OwnShortage}
		}
	}
	return nil
}

var serverFaults = map[kube.Kind]Fault{
	kube.BadConfig:         {Reason: report.KubeconfigInvalid},
	kube.Unreachable:       {Reason: report.ServerUnreachable},
	kube.BadAnswer:         {Reason: report.ServerError},
	kube.NotFound:          {Reason: report.ServerError},
	kube.Forbidden:         {Reason: report.ServerError},
	kube.TooMany:           {Reason: report.ServerError},
	kube.UnknownAuthority:  {Reason: report.ServerUntrusted},
	kube.WrongName:         {Reason: report.ServerUntrusted, repair: repair.ServerMisnamed},
	kube.OutOfDate:         {Reason: report.ServerUntrusted, repair: repair.ServerCertificateExpired},
	kube.Rejected:          {Reason: report.Unauthorized},
	kube.Anonymous:         {Reason: report.Anonymous},
	kube.OtherCertificate:  {Reason: report.IdentityMismatch, repair: repair.ProxyShowsOwnCertificate},
	kube.ProofForbidden:    {Reason: report.IdentityUnverified},
	kube.ProofInconclusive: {Reason: report.IdentityUnverified},
}

// serverFault returns the fault behind an error from the package kube. Only a nil error gives nil, since that
// means that the server accepted the credential.
func serverFault(err error) *Fault {
	if err == nil {
		return nil
	}
	if shortage := ownShortage(err); shortage != nil {
		return shortage
	}
	f := Fault{Reason: report.ServerError}
	if failure, ok := errors.AsType[*kube.Error](err); ok {
		f = serverFaults[failure.Kind]
		f.Server = *failure
	}
	f.Message = err.Error()
	return &f
}

var fileReasons = []struct {
	kind   error
	reason report.Reason
}{
	{kubeconfig.ErrMissing, report.KubeconfigMissing},
	{kubeconfig.ErrInvalid, report.KubeconfigInvalid},
	{kubeconfig.ErrNoCredentials, report.NoCredentials},
	{kubeconfig.ErrCAInvalid, report.CAInvalid},
	{kubeconfig.ErrCertificateMissing, report.CertificateMissing},
	{kubeconfig.ErrCertificateInvalid, report.CertificateInvalid},
	{kubeconfig.ErrKeyMismatch, report.KeyMismatch},
	{kubeconfig.ErrKeyUnsupported, report.KeyUnsupported},
	{fs.ErrPermission, report.PermissionDenied},
	{kubeconfig.ErrNotAFile, report.NotAFile},
	{kubeconfig.ErrTooLarge, report.FileTooLarge},
	{kubeconfig.ErrBrokenLink, report.SymlinkBroken},
	{kubeconfig.ErrStaleMount, report.StaleMount},
}

// fileFault returns the fault behind an error in a snapshot, or nil for a nil error.
func fileFault(err error) *Fault {
	if err == nil {
		return nil
	}
	if shortage := ownShortage(err); shortage != nil {
		return shortage
	}
	f := &Fault{Reason: report.FileUnreadable, Message: err.Error(), inconclusive: errors.Is(err, host.ErrNoRoot)}
	for _, r := range fileReasons {
		if errors.Is(err, r.kind) {
			f.Reason = r.reason
			break
		}
	}

	switch unread, ok := errors.AsType[*host.Error](err); {
	case !ok:
	case unread.Misplaced:
		f.repair, f.inconclusive = repair.LinkMountedElsewhere, true
	case unread.OnTheWay && f.Is(report.CertificateMissing):
		f.Message += "; in a container, it may not be mounted"
		f.repair = repair.CertDirMissing
	case unread.OnTheWay && f.Is(report.SymlinkBroken):
		f.repair = repair.LinkTargetMissing
	}
	return f
}
