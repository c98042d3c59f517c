// Package kubeconfig reads a kubelet's kubeconfig, and the files that it
// names, into one snapshot.
//
// It only reads. It never falls back on $KUBECONFIG, ~/.kube or a pod's service
// account, never leaves the host root, and never puts a key or a token into an
// error. Errors can hold other text from the files, unescaped.
package kubeconfig

import (
	"crypto/sha256"
	"crypto/x509"
	"errors"

	"k8s.io/client-go/rest"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
)

// Path is an absolute path as the node sees it, that is, without the host root.
type Path = host.Path

// The kinds of Snapshot.Err, for errors.Is.
var (
	ErrMissing       = errors.New("no kubeconfig")
	ErrInvalid       = errors.New("invalid kubeconfig")
	ErrNoCredentials = errors.New("no credentials")
	ErrCAInvalid     = errors.New("invalid certificate authority")
)

// The kinds of KeyPair.Err, in the same way. ErrKeyUnsupported is for a well-formed key of a kind that this build does
// not know.
var (
	ErrCertificateMissing = errors.New("no certificate")
	ErrCertificateInvalid = errors.New("invalid certificate")
	ErrKeyMismatch        = errors.New("key does not match certificate")
	ErrKeyUnsupported     = errors.New("unsupported key")
)

// The kinds of either error when a file is there but cannot be read, beside
// [io/fs.ErrPermission]. ErrUnreadable is any other failure of the file system.
var (
	ErrNotAFile   = host.ErrNotAFile
	ErrTooLarge   = host.ErrTooLarge
	ErrBrokenLink = host.ErrBrokenLink
	ErrStaleMount = host.ErrStaleMount
	ErrUnreadable = host.ErrUnreadable
)

// Snapshot is what one pass over the files found. Do not change it: parts are
// shared with later snapshots.
type Snapshot struct {
	// Path is the kubeconfig that was given or chosen; empty if none was found.
	Path Path
	// Others are the further known locations that hold a kubeconfig.
	Others []Path

	// CertDir is the kubelet's pki directory.
	CertDir Path
	// Bootstrap is the bootstrap kubeconfig; empty if there is none.
	Bootstrap Path

	// Err says why the kubeconfig is of no use. The next four fields are
	// then nil.
	Err error
	// Config holds the contents of every file and names none. It has a
	// certificate only if Client.Err is nil.
	Config *rest.Config
	// Client is the certificate that the kubeconfig names, if it names one.
	Client *KeyPair
	// Store is kubelet-client-current.pem in CertDir, if that exists. It is
	// the same pointer as Client when the kubeconfig names it.
	Store *KeyPair
	// Serving is kubelet-server-current.pem in CertDir, if asked for.
	Serving *KeyPair
	// Spare is the newest intact dated file in CertDir. It is looked for
	// when the link that the kubeconfig names is absent, broken or expired.
	Spare *KeyPair

	// Visited lists, in this process's view, every directory, link and file
	// that was looked up, those that are absent included. Watch these.
	Visited []string

	digest [sha256.Size]byte
}

// Same reports whether both snapshots hold the same server and credentials,
// byte for byte.
func (s *Snapshot) Same(other *Snapshot) bool { return s.digest == other.digest }

// KeyPair is a certificate with its key. Its dates have not been judged.
type KeyPair struct {
	// CertPath and KeyPath are as named, and empty for embedded data.
	CertPath, KeyPath Path
	// Target is the file that CertPath leads to, if CertPath is a link.
	Target Path
	// CertPEM and KeyPEM are the bytes that were read.
	CertPEM, KeyPEM []byte
	// Leaf is the first certificate. It is set if Err is nil.
	Leaf *x509.Certificate
	Err  error

	hops []Path
}

// fault is an error whose text stands alone, without that of its kind.
type fault struct {
	kind    error
	message string
	cause   error
}

func (f *fault) Error() string        { return f.message }
func (f *fault) Is(target error) bool { return target == f.kind }
func (f *fault) Unwrap() error        { return f.cause }
