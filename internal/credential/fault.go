package credential

import (
	"errors"
	"io/fs"
	"syscall"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/hostfs"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// A Fault is something that is wrong, before it has been given its steps. A nil one means that nothing is.
type Fault struct {
	Reason  finding.Reason
	Message string
	// Server is the error of the request that failed, if one did.
	Server apiserver.Error

	// repair is set if the reason's usual steps would not do.
	repair advice.Repair
	// inconclusive is set if the fault may lie only in what this process can see, though its reason does not say so.
	inconclusive bool
	// causedByClock is set if the difference between this node's clock and the server's explains the fault.
	causedByClock bool
	// mayHoldEtcd is set if the repair could reset this machine, and it is a control plane.
	mayHoldEtcd bool
}

// Is reports whether f is a fault with that reason.
func (f *Fault) Is(reason finding.Reason) bool { return f != nil && f.Reason == reason }

func (f *Fault) has(trait finding.Traits) bool { return f != nil && f.Reason.Has(trait) }

// ownShortage returns a fault if err says that this process has run out of descriptors, memory or processes. That tells
// nothing about the node.
func ownShortage(err error) *Fault {
	for _, errno := range []syscall.Errno{syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.EAGAIN} {
		if errors.Is(err, errno) {
			message := "kubelet-ready itself is short of resources: " + err.Error()
			return &Fault{Reason: finding.Starting, Message: message, repair: advice.OwnShortage}
		}
	}
	return nil
}

var serverFaults = map[apiserver.Kind]Fault{
	apiserver.BadConfig:         {Reason: finding.KubeconfigInvalid},
	apiserver.Unreachable:       {Reason: finding.ServerUnreachable},
	apiserver.BadAnswer:         {Reason: finding.ServerError},
	apiserver.NotFound:          {Reason: finding.ServerError},
	apiserver.Forbidden:         {Reason: finding.ServerError},
	apiserver.TooMany:           {Reason: finding.ServerError},
	apiserver.UnknownAuthority:  {Reason: finding.ServerUntrusted},
	apiserver.WrongName:         {Reason: finding.ServerUntrusted, repair: advice.ServerMisnamed},
	apiserver.OutOfDate:         {Reason: finding.ServerUntrusted, repair: advice.ServerCertificateExpired},
	apiserver.Rejected:          {Reason: finding.Unauthorized},
	apiserver.Anonymous:         {Reason: finding.Anonymous},
	apiserver.OtherCertificate:  {Reason: finding.IdentityMismatch, repair: advice.ProxyShowsOwnCertificate},
	apiserver.ProofForbidden:    {Reason: finding.IdentityUnverified},
	apiserver.ProofInconclusive: {Reason: finding.IdentityUnverified},
}

// serverFault returns the fault behind an error from the package apiserver. Only a nil error gives nil, since that
// means that the server accepted the credential.
func serverFault(err error) *Fault {
	if err == nil {
		return nil
	}
	if shortage := ownShortage(err); shortage != nil {
		return shortage
	}
	f := Fault{Reason: finding.ServerError}
	if failure, ok := errors.AsType[*apiserver.Error](err); ok {
		f = serverFaults[failure.Kind]
		f.Server = *failure
	}
	f.Message = err.Error()
	return &f
}

var fileReasons = []struct {
	kind   error
	reason finding.Reason
}{
	{kubeconfig.ErrMissing, finding.KubeconfigMissing},
	{kubeconfig.ErrInvalid, finding.KubeconfigInvalid},
	{kubeconfig.ErrNoCredentials, finding.NoCredentials},
	{kubeconfig.ErrCAInvalid, finding.CAInvalid},
	{kubeconfig.ErrCertificateMissing, finding.CertificateMissing},
	{kubeconfig.ErrCertificateInvalid, finding.CertificateInvalid},
	{kubeconfig.ErrKeyMismatch, finding.KeyMismatch},
	{fs.ErrPermission, finding.PermissionDenied},
	{kubeconfig.ErrNotAFile, finding.NotAFile},
	{kubeconfig.ErrTooLarge, finding.FileTooLarge},
	{kubeconfig.ErrBrokenLink, finding.SymlinkBroken},
	{kubeconfig.ErrStaleMount, finding.StaleMount},
}

// fileFault returns the fault behind an error in a snapshot, or nil for a nil error.
func fileFault(err error) *Fault {
	if err == nil {
		return nil
	}
	if shortage := ownShortage(err); shortage != nil {
		return shortage
	}
	f := &Fault{Reason: finding.FileUnreadable, Message: err.Error(), inconclusive: errors.Is(err, hostfs.ErrNoRoot)}
	for _, r := range fileReasons {
		if errors.Is(err, r.kind) {
			f.Reason = r.reason
			break
		}
	}
	if f.Is(finding.CertificateInvalid) && errors.Is(err, errors.ErrUnsupported) {
		f.Reason = finding.KeyUnsupported
	}
	switch unread, ok := errors.AsType[*hostfs.Error](err); {
	case !ok:
	case unread.Misplaced:
		f.repair, f.inconclusive = advice.LinkMountedElsewhere, true
	case unread.OnTheWay && f.Is(finding.CertificateMissing):
		f.Message += "; in a container, it may not be mounted"
		f.repair = advice.CertDirMissing
	case unread.OnTheWay && f.Is(finding.SymlinkBroken):
		f.repair = advice.LinkTargetMissing
	}
	return f
}
