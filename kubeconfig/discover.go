package kubeconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
)

// discover chooses the first known location that holds anything other than a
// document of another kind, even something broken: a later file that works is
// not the one that the kubelet reads.
func (p *pass) discover() *document {
	var (
		chosen  *document
		files   []Path // Their links are resolved, so that two names for one file count once.
		foreign string
	)
	for _, d := range distro.Known {
		doc := p.document(d.Kubeconfig)
		var unread *host.Error
		switch errors.As(doc.err, &unread); {
		case errors.Is(doc.err, host.ErrNoRoot):
			return &document{err: doc.err}
		case errors.Is(doc.err, fs.ErrNotExist):
		case doc.foreign:
			foreign = fmt.Sprintf("; %s is another kind of document", d.Kubeconfig)
		case chosen == nil:
			chosen, files = doc, append(files, doc.file)
		case unread == nil && !slices.Contains(files, doc.file):
			p.Others, files = append(p.Others, doc.path), append(files, doc.file)
		}
	}
	if chosen != nil {
		return chosen
	}
	message := fmt.Sprintf("no kubeconfig%s at %s or any other known location%s",
		p.files.Where(), distro.Known[0].Kubeconfig, foreign)
	return &document{err: &fault{kind: ErrMissing, message: message}}
}
