package kubelet

import (
	"errors"
	"fmt"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
	"github.com/kubelet-ready/kubelet-ready/internal/runtime"
)

// Quote returns another program's words without any secret that was seen on this node.
func (f *Facts) Quote(text redact.Text) string {
	var secrets redact.Secrets
	files := f.Credential.Files
	if files.Err == nil {
		secrets = kube.Secrets(files.Config)
	}
	secrets.AddSettings(files.Sent.Environment(), nil)
	if f.Config.Value != nil {
		text = text.Without(f.Config.Value.Secrets)
	}
	return text.Without(f.OtherSecrets).Without(secrets).String()
}

// QuoteRuntimeError is Quote for an error of a call to the container runtime.
func (f *Facts) QuoteRuntimeError(err error) string {
	if failure, ok := errors.AsType[runtime.Failure](err); ok {
		return f.Quote(failure.Text)
	}
	return f.Quote(redact.Quote(err.Error()))
}

// QuoteLastError returns the end of a message, with the kubelet's last error after the given words, if its log has one.
func (f *Facts) QuoteLastError(introduction string) string {
	switch {
	case !f.LastError.Value.IsEmpty():
		return fmt.Sprintf("; %s: %s", introduction, f.Quote(f.LastError.Value))
	case f.LastError.Err != nil:
		return "; the kubelet's log cannot be read: " + f.LastError.Err.Error()
	}
	return ""
}
