package doctor

import (
	"errors"

	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/cri"
	"github.com/kubelet-ready/kubelet-ready/internal/redact"
)

// quote returns another program's words without any secret that was seen on this node.
func (f *Facts) quote(text redact.Text) string {
	var secrets redact.Secrets
	files := f.Credential.Files
	if files.Err == nil {
		secrets = apiserver.Secrets(files.Config)
	}
	secrets.AddSettings(files.Sent.Environment(), nil)
	if f.Config.Value != nil {
		text = text.Without(f.Config.Value.Secrets)
	}
	if f.Runtime != nil {
		text = text.Without(f.Runtime.Config.Value.Secrets)
	}
	if f.ControlPlane != nil {
		text = text.Without(f.ControlPlane.Secrets)
	}
	return text.Without(secrets).String()
}

// QuoteLastError returns LastError as a report may show it.
func (f *Facts) QuoteLastError() string { return f.quote(f.LastError.Value) }

// quoteErr is quote for an error of a call to the container runtime.
func (f *Facts) quoteErr(err error) string {
	if failure, ok := errors.AsType[cri.Failure](err); ok {
		return f.quote(failure.Text)
	}
	return f.quote(redact.Quote(err.Error()))
}
