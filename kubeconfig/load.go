package kubeconfig

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"k8s.io/client-go/rest"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
)

// Loader reads a node's files. The zero value reads this machine's. It parses
// again only what has changed since its last Load, notices a mount whose source
// has been renamed since its first, and is not safe for concurrent use.
type Loader struct {
	// HostRoot is where the node's root is mounted; the default is "/". The
	// paths below lie inside it. Relative ones start from the working
	// directory if it is "/", and otherwise from HostRoot.
	HostRoot string
	// Kubeconfig defaults to the first known location that holds one.
	Kubeconfig string
	// CertDir defaults to the directory of the kubeconfig's rotating link,
	// or else to the layout's usual one.
	CertDir string
	// BootstrapKubeconfig defaults to the layout's usual one. Load only
	// looks whether it exists.
	BootstrapKubeconfig string
	// Serving asks for the kubelet's serving certificate too.
	Serving bool

	documents memo[parsed]
	pairs     memo[validated]
	mounts    host.MountHistory
}

// A pass is one Load under way.
type pass struct {
	*Snapshot
	loader *Loader
	files  *host.Reader
	hash   hash.Hash
}

// Load reads the files once. What is wrong with them is in the snapshot.
func (l *Loader) Load() *Snapshot {
	p := &pass{Snapshot: &Snapshot{}, loader: l, files: host.NewReader(host.AbsRoot(l.HostRoot)), hash: sha256.New()}
	defer p.files.Close()

	var doc *document
	if l.Kubeconfig == "" {
		doc = p.discover()
	} else {
		doc = p.document(l.path(l.Kubeconfig))
	}
	layout := distro.At(doc.path)
	p.Path = doc.path
	p.record([]byte(doc.path), doc.data)
	if p.Err = doc.err; p.Err == nil {
		p.Err = p.inline(doc)
	}

	p.CertDir = cmp.Or(l.path(l.CertDir), p.Client.storeDir(), layout.CertDir)
	if p.Err == nil {
		p.readCertDir()
	}
	if l.BootstrapKubeconfig != "" {
		layout.Bootstrap = []Path{l.path(l.BootstrapKubeconfig)}
	}
	if i := slices.IndexFunc(layout.Bootstrap, p.files.IsFile); i >= 0 {
		p.Bootstrap = layout.Bootstrap[i]
	}

	if err := l.mounts.Check(p.files, [sha256.Size]byte(p.hash.Sum(nil))); err != nil && !errors.Is(p.Err, ErrStaleMount) {
		p.Snapshot = &Snapshot{Path: p.Path, CertDir: p.CertDir, Err: err}
		p.record([]byte(err.Error()))
	}
	p.Visited = p.files.Visited()
	p.hash.Sum(p.digest[:0])
	return p.Snapshot
}

func (l *Loader) path(name string) Path {
	if name == "" {
		return ""
	}
	if host.AbsRoot(l.HostRoot) == "/" {
		name, _ = filepath.Abs(name)
	}
	return Path("/").Join(name)
}

// record makes parts count for Same.
func (p *pass) record(parts ...[]byte) {
	sum := sumOf(parts...)
	p.hash.Write(sum[:])
}

// A document is a file that should be a kubeconfig.
type document struct {
	path, file Path // path is as it was named, and file is where its links lead.
	data       []byte
	parsed
	err error
}

func (p *pass) document(path Path) *document {
	file, err := p.files.ReadFile(path)
	doc := &document{path: path, data: file.Data}
	if err != nil {
		doc.err = ifAbsent(err, ErrMissing, "the kubeconfig")
		return doc
	}
	doc.file = file.Hops[len(file.Hops)-1]
	doc.parsed = p.loader.documents.get(string(path), sumOf(file.Data), func() parsed { return parse(path, file.Data) })
	doc.err = doc.problem
	return doc
}

// ifAbsent gives err its kind if it says that a file does not exist.
func ifAbsent(err, kind error, what string) error {
	switch {
	case errors.Is(err, host.ErrNoRoot):
		return &fault{kind: kind, message: err.Error(), cause: err}
	case errors.Is(err, fs.ErrNotExist):
		return &fault{kind: kind, message: what + " " + err.Error(), cause: err}
	}
	return err
}

// inline reads the files that the kubeconfig names, so that client-go never
// opens one itself.
func (p *pass) inline(doc *document) error {
	config := new(*doc.config) // rest.CopyConfig would write to the ExecProvider, which snapshots share.
	if err := p.inlineCA(doc, config); err != nil {
		return err
	}
	if err := p.inlineToken(doc, config); err != nil {
		return err
	}
	p.record(config.CAData, []byte(config.BearerToken))

	if doc.cert.named() {
		p.Client = p.keyPair("client", doc.cert, doc.key)
		p.record(p.Client.CertPEM, p.Client.KeyPEM)
		if p.Client.Err == nil {
			config.CertData, config.KeyData = p.Client.CertPEM, p.Client.KeyPEM
		}
	}
	// As in client-go, any other credential keeps the plugin from running.
	if p.Client != nil || config.BearerToken != "" || config.Username != "" {
		config.ExecProvider = nil
	}
	p.Config = config
	return nil
}

func (p *pass) inlineCA(doc *document, config *rest.Config) error {
	if !doc.ca.named() {
		return nil
	}
	file, err := p.read(doc.ca)
	if err != nil {
		return ifAbsent(err, ErrCAInvalid, "the CA file")
	}
	// client-go would take an empty file to mean the system's roots.
	config.CAData = file.Data
	if !x509.NewCertPool().AppendCertsFromPEM(file.Data) {
		return &fault{kind: ErrCAInvalid, message: fmt.Sprintf("%s %s", doc.ca, explainPEM(file.Data, "certificate"))}
	}
	return nil
}

// inlineToken prefers the token file, and like client-go passes over its
// faults if the kubeconfig also holds a token.
func (p *pass) inlineToken(doc *document, config *rest.Config) error {
	if doc.tokenFile != "" {
		file, err := p.files.ReadFile(doc.tokenFile)
		noSuchName := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENAMETOOLONG) || errors.Is(err, syscall.EINVAL)
		switch token := bytes.TrimSpace(file.Data); {
		case len(token) > 0:
			config.BearerToken = string(token)
		case config.BearerToken != "":
		case err == nil:
			return &fault{kind: ErrNoCredentials, message: fmt.Sprintf("the token file %s is empty", doc.tokenFile)}
		case doc.relativeToken && noSuchName:
			// The name may be a token that was pasted into the wrong field.
			message := fmt.Sprintf("the tokenFile in %s is a relative name that leads to no file", doc.path)
			return &fault{kind: ErrNoCredentials, message: message}
		default:
			return ifAbsent(err, ErrNoCredentials, "the token file")
		}
	}
	if strings.ContainsFunc(config.BearerToken, func(r rune) bool { return (r < ' ' && r != '\t') || r == 0x7f }) {
		return invalid(doc.path, "has a token with a line break or another control character in it")
	}
	return nil
}

func (p *pass) read(s source) (host.File, error) {
	if s.path == "" {
		return host.File{Data: s.data}, nil
	}
	return p.files.ReadFile(s.path)
}
