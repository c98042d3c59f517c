// Package kubelet is the subject of doctor that all others build on: the kubelet's process, its configuration and its
// log, and its credential as it sends it.
package kubelet

import (
	"crypto/x509"
	"errors"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/check"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// Facts is what is known of the kubelet.
type Facts struct {
	// Credential is about the credential as the kubelet sends it, with the Node and its Lease.
	Credential credential.Evidence
	// HasRotatingCert is set if the rotating certificate exists, which is known even where the kubeconfig does not.
	HasRotatingCert bool
	// CertificateWritten is when the file of the certificate that is sent was written, or zero.
	CertificateWritten time.Time
	Host               check.Host

	// Process is nil if no kubelet was seen, and the facts below it are then zero. Its error is a NotVisible if this
	// kind of node never shows its kubelet.
	Process check.Fact[*kubelet.Details]
	Config  check.Fact[*kubelet.Config]
	// ClientCA is the file by which the kubelet knows the API server.
	ClientCA check.Fact[string]
	// ServingFile is the certificate in the kubelet's tlsCertFile, or nil.
	ServingFile check.Fact[*x509.Certificate]
	// Log is read only if the kubelet runs.
	Log check.Fact[kubelet.RecentLog]
	// LastError is the line of the kubelet's log that says why it exited, or why its Node or its Lease fails. It is
	// read only in those cases.
	LastError check.Fact[redact.Text]
	// Exit is read only if the kubelet has failed.
	Exit Exit

	// These come from other subjects. ReadHung is set if a read did not end, which leaves the facts beside it zero.
	OnControlPlane, ReadHung bool
	OtherSecrets             redact.Secrets

	awaitLog func() check.Fact[kubelet.RecentLog]
}

// NotVisible says why there is no kubelet or no log to look at, where that is no sign of trouble.
type NotVisible string

func (why NotVisible) Error() string { return string(why) }

func isNotVisible(err error) bool {
	_, ok := errors.AsType[NotVisible](err)
	return ok
}

// UnitIsUnknown reports whether systemd should know the kubelet's unit, but did not answer or has no such unit.
func (f *Facts) UnitIsUnknown() bool { return f.Process.Err != nil && !isNotVisible(f.Process.Err) }

// Runs reports whether the kubelet is known to run.
func (f *Facts) Runs() bool {
	return f.Process.Value != nil && f.Process.Value.State == kubelet.Running
}

// IsDown reports whether the kubelet is known not to run. Without a unit, a Lease that is in date leaves that open,
// since the kubelet's program could have another name.
func (f *Facts) IsDown() bool {
	if errors.Is(f.Process.Err, errNoUnit) {
		return !f.Credential.LeaseIsInDate()
	}
	return f.Process.Value != nil && !f.Runs()
}

// Now returns the time of the facts.
func (f *Facts) Now() time.Time { return f.Credential.Now }

// Started returns when the kubelet that was seen started.
func (f *Facts) Started() time.Time { return f.Now().Add(-f.Process.Value.Age) }

// Distro returns the distribution that runs the kubelet.
func (f *Facts) Distro() distro.Distribution { return f.Credential.Files.Distro() }

// ConfigIsNewer reports whether the running kubelet may hold other settings than its files do.
func (f *Facts) ConfigIsNewer() bool {
	return f.Runs() && f.Supervisor() == nil && f.Config.Value.Changed.After(f.Started())
}

// Supervisor returns the one that runs the kubelet, or nil.
func (f *Facts) Supervisor() *distro.Supervisor {
	if f.Process.Value == nil {
		return nil
	}
	return f.Process.Value.Supervisor()
}

// HeartbeatIsLive reports whether the Lease is in date and was renewed since the kubelet started, if that is known.
func (f *Facts) HeartbeatIsLive() bool {
	if k := f.Process.Value; k != nil && k.Age > 0 {
		return f.Credential.LeaseIsInDate() && f.Credential.Answer.Lease.Renewed.After(f.Started())
	}
	return f.Credential.LeaseIsInDate()
}

// NeverJoined reports whether the node has no kubeconfig, no means to get one, and no trace of an earlier one. Under a
// host root it is false, since a missing mount would look the same.
func (f *Facts) NeverJoined() bool {
	files := f.Credential.Files
	missing := errors.Is(files.Err, kubeconfig.ErrMissing)
	traces := files.Bootstrap != "" || f.HasRotatingCert || f.OnControlPlane
	return missing && !traces && files.Options.Kubeconfig == "" && files.Options.CanSeeKubelet()
}

// WithoutSettings returns the result of a check that has no facts, since only the kubelet's settings say where to look.
// If those should be there, the check of the kubelet says why they are not.
func (f *Facts) WithoutSettings() report.Result {
	switch {
	case f.ReadHung || f.UnitIsUnknown():
		return report.Blocked()
	case f.Process.Err != nil:
		return report.Skip(f.Process.Err.Error())
	case errors.Is(f.Config.Err, kubelet.ErrFlagsHidden):
		return report.Skip(f.describeConfigErr())
	}
	return report.Blocked()
}

func (f *Facts) describeConfigErr() string {
	return "the kubelet's configuration cannot be read: " + f.Config.Err.Error()
}

// UnlessLogUnread is [report.Result.UnlessUnread] for a check that also needs the kubelet's log.
func (f *Facts) UnlessLogUnread(r report.Result, unread ...string) report.Result {
	if err := f.Log.Err; err != nil {
		if why := "the kubelet's log cannot be read: " + err.Error(); isNotVisible(err) {
			r.NotSeen = why
		} else {
			unread = append(unread, why)
		}
	}
	return r.UnlessUnread(unread...)
}
