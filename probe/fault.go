package probe

import (
	"errors"
	"io/fs"
	"syscall"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/hostfs"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// A fault is why a check fails, or a warning. Its text has not been escaped yet.
type fault struct {
	reason  Reason
	message string
	// problem is set if the reason's usual advice would not do.
	problem advice.Problem
	// server is the error of the request that failed, if one did.
	server apiserver.Error
}

func (f *fault) is(reason Reason) bool { return f != nil && f.reason == reason }

// broken reports whether f is about a certificate that was read and cannot be used.
func (f *fault) broken() bool { return f.is(CertificateInvalid) || f.is(KeyMismatch) }

// wantsCertificate reports whether f is of a kind that a kubelet ends by getting a certificate.
func (f *fault) wantsCertificate() bool {
	return f.is(KubeconfigMissing) || f.is(CertificateMissing) || f.is(CertificateExpired)
}

// outage reports whether f leaves the credential untested.
func (f *fault) outage() bool { return f.is(ServerUnreachable) || f.is(ServerError) || f.is(Starting) }

// ownShortage returns a fault if err says that this process has run out of
// descriptors, memory or processes. That tells nothing about the node.
func ownShortage(err error) *fault {
	for _, errno := range []syscall.Errno{syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.EAGAIN} {
		if errors.Is(err, errno) {
			return &fault{reason: Starting, message: "kubelet-ready itself is short of resources: " + err.Error(), problem: advice.OwnShortage}
		}
	}
	return nil
}

var serverFaults = map[apiserver.Kind]fault{
	apiserver.BadConfig:         {reason: KubeconfigInvalid},
	apiserver.Unreachable:       {reason: ServerUnreachable},
	apiserver.BadAnswer:         {reason: ServerError},
	apiserver.NotFound:          {reason: ServerError},
	apiserver.Forbidden:         {reason: ServerError},
	apiserver.TooMany:           {reason: ServerError},
	apiserver.UnknownAuthority:  {reason: ServerUntrusted},
	apiserver.WrongName:         {reason: ServerUntrusted, problem: advice.ServerMisnamed},
	apiserver.OutOfDate:         {reason: ServerUntrusted, problem: advice.ServerCertificateExpired},
	apiserver.Rejected:          {reason: Unauthorized},
	apiserver.Anonymous:         {reason: Anonymous},
	apiserver.OtherCertificate:  {reason: IdentityMismatch, problem: advice.ProxyShowsOwnCertificate},
	apiserver.ProofForbidden:    {reason: IdentityUnverified},
	apiserver.ProofInconclusive: {reason: IdentityUnverified},
}

// serverFault takes nil or an error from the apiserver package.
func serverFault(err error) *fault {
	failure, ok := errors.AsType[*apiserver.Error](err)
	if !ok {
		return nil
	}
	if shortage := ownShortage(err); shortage != nil {
		return shortage
	}
	f := serverFaults[failure.Kind]
	f.message, f.server = failure.Error(), *failure
	return &f
}

var fileReasons = []struct {
	kind   error
	reason Reason
}{
	{kubeconfig.ErrMissing, KubeconfigMissing},
	{kubeconfig.ErrInvalid, KubeconfigInvalid},
	{kubeconfig.ErrNoCredentials, NoCredentials},
	{kubeconfig.ErrCAInvalid, CAInvalid},
	{kubeconfig.ErrCertificateMissing, CertificateMissing},
	{kubeconfig.ErrCertificateInvalid, CertificateInvalid},
	{kubeconfig.ErrKeyMismatch, KeyMismatch},
	{fs.ErrPermission, PermissionDenied},
	{kubeconfig.ErrNotAFile, NotAFile},
	{kubeconfig.ErrTooLarge, FileTooLarge},
	{kubeconfig.ErrBrokenLink, SymlinkBroken},
	{kubeconfig.ErrStaleMount, StaleMount},
}

// fileFault takes nil or an error from a snapshot.
func fileFault(err error) *fault {
	if err == nil {
		return nil
	}
	if shortage := ownShortage(err); shortage != nil {
		return shortage
	}
	f := &fault{reason: FileUnreadable, message: err.Error()}
	for _, r := range fileReasons {
		if errors.Is(err, r.kind) {
			f.reason = r.reason
			break
		}
	}
	switch unread, ok := errors.AsType[*hostfs.Error](err); {
	case !ok:
	case unread.Misplaced:
		f.problem = advice.LinkMountedElsewhere
	case unread.OnTheWay && f.reason == CertificateMissing:
		f.message += "; in a container, it may not be mounted"
		f.problem = advice.CertDirMissing
	case unread.OnTheWay && f.reason == SymlinkBroken:
		f.problem = advice.LinkTargetMissing
	}
	return f
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
