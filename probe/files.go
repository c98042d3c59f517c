package probe

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/hostfs"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// A fault is why a check fails. Its text has not been escaped yet.
type fault struct {
	reason  Reason
	message string
	hint    string // if the usual one for the reason would not do

	retryAfter time.Duration // what the server asked for
	refusedBy  string        // the address that refused the connection
	// serverSide marks a failure of authentication that the server is likely to
	// be giving every node.
	serverSide bool
	// noDirectory marks a missing file whose directory is missing too.
	noDirectory bool
}

// outage reports whether f leaves the credential untested.
func (f *fault) outage() bool { return f.is(ServerUnreachable) || f.is(ServerError) }

func (f *fault) is(reason Reason) bool { return f != nil && f.reason == reason }

// files is one snapshot, with the options by which it is judged.
type files struct {
	*kubeconfig.Snapshot
	opts *Options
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
	{hostfs.ErrNotAFile, NotAFile},
	{hostfs.ErrTooLarge, FileTooLarge},
	{hostfs.ErrBrokenLink, SymlinkBroken},
	{hostfs.ErrStaleMount, StaleMount},
}

func fileFault(err error) *fault {
	if err == nil {
		return nil
	}
	f := &fault{reason: FileUnreadable, message: err.Error()}
	for _, r := range fileReasons {
		if errors.Is(err, r.kind) {
			f.reason = r.reason
			break
		}
	}
	if unread, ok := errors.AsType[*hostfs.Error](err); ok {
		switch {
		case unread.Misplaced:
			f.hint = hintMisplaced
		case unread.OnTheWay && f.reason == CertificateMissing:
			f.message, f.noDirectory = f.message+"; in a container, suspect the mount", true
		case unread.OnTheWay && f.reason == SymlinkBroken:
			f.hint = hintBrokenLink
		}
	}
	return f
}

// pairFault judges a certificate by its files and its dates.
func (f files) pairFault(pair *kubeconfig.KeyPair, now time.Time) *fault {
	switch {
	case pair == nil:
		return nil
	case pair.Err != nil:
		return fileFault(pair.Err)
	case now.After(pair.Leaf.NotAfter):
		return &fault{reason: CertificateExpired, message: fmt.Sprintf("%s expired at %s", f.name(pair), stamp(pair.Leaf.NotAfter))}
	case now.Before(pair.Leaf.NotBefore):
		return &fault{reason: CertificateNotYetValid, message: fmt.Sprintf(
			"%s is valid only from %s, so this node's clock is probably behind", f.name(pair), stamp(pair.Leaf.NotBefore))}
	}
	return nil
}

// valid reports whether pair exists, is intact and is in date.
func (f files) valid(pair *kubeconfig.KeyPair, now time.Time) bool {
	return pair != nil && f.pairFault(pair, now) == nil
}

func (f files) name(pair *kubeconfig.KeyPair) string {
	if pair.CertPath == "" {
		return fmt.Sprintf("the certificate embedded in %s", f.Path)
	}
	return fmt.Sprintf("the certificate %s", pair.CertPath)
}

// usable reports whether the credential is worth an attempt.
func (f files) usable(now time.Time) bool {
	return f.Err == nil && f.pairFault(f.Client, now) == nil
}

func (f files) certificateFault(now time.Time) *fault {
	found := f.pairFault(f.Client, now)
	if found != nil && f.spareHelps(found.reason, now) {
		found.message += fmt.Sprintf("; %s is still valid by its dates", f.Spare.CertPath)
	}
	return found
}

// spareHelps is false where the kubelet can get a new certificate unaided: the
// link to a refused one may have been moved aside on purpose.
func (f files) spareHelps(reason Reason, now time.Time) bool {
	unaided := f.Bootstrap != "" && (reason == CertificateMissing || reason == CertificateExpired)
	return f.valid(f.Spare, now) && f.ours(f.Spare) && !unaided
}

// ours reports whether pair is a node's, and this one's if its name is known.
func (f files) ours(pair *kubeconfig.KeyPair) bool {
	name := nodeOf(pair.Leaf.Subject.CommonName)
	return name != "" && name == cmp.Or(f.claimedNode(), name)
}

func (f files) servingFault(now time.Time) *fault {
	found := f.pairFault(f.Serving, now)
	if found == nil {
		return nil
	}
	switch found.reason {
	case PermissionDenied, NotAFile, FileTooLarge, FileUnreadable, StaleMount:
	case SymlinkBroken:
		found.hint = cmp.Or(found.hint, hintBrokenLink)
	default:
		found.reason, found.hint = ServingCertificateNotReady, ""
	}
	return found
}

// rotationGap is how long a file may be gone or half written before that
// counts: a kubelet deletes its link before it renames the new one.
const (
	rotationGap = 250 * time.Millisecond
	gapPoll     = 10 * time.Millisecond
)

// intact counts the files that were read and parsed. It falls during a gap.
func (f files) intact() int {
	if f.Err != nil {
		return 0
	}
	if f.Client != nil && f.Client.Err != nil {
		return 1
	}
	n := 2
	if f.Store != nil && f.Store.Err == nil {
		n++
	}
	if f.Serving != nil && f.Serving.Err == nil {
		n++
	}
	return n
}

// nextBoundary returns how long it is until a certificate becomes valid or
// expires, or limit if that is sooner.
func (f files) nextBoundary(now time.Time, limit time.Duration) time.Duration {
	for _, pair := range []*kubeconfig.KeyPair{f.Client, f.Serving} {
		if pair == nil || pair.Leaf == nil {
			continue
		}
		for _, boundary := range []time.Time{pair.Leaf.NotBefore, pair.Leaf.NotAfter} {
			if !now.After(boundary) {
				limit = min(limit, boundary.Sub(now))
			}
		}
	}
	return limit
}
