package credential

import (
	"context"
	"crypto/x509"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kubelet-ready/kubelet-ready/internal/credential/repair"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// MaxClockSkew is the largest difference between two clocks that is no fault.
const MaxClockSkew = time.Minute

// A Clock is how this node's clock compares with the server's.
type Clock struct {
	Known bool
	// Skew is the node's time minus the server's.
	Skew time.Duration
}

// compareClocks takes the node's time before and after a request, and the server's time in its answer.
func compareClocks(before, after, server time.Time) Clock {
	switch {
	case server.IsZero():
		return Clock{}
	case server.After(after):
		return Clock{Known: true, Skew: after.Sub(server)}
	}
	return Clock{Known: true, Skew: max(before.Sub(server), 0)}
}

// askClock compares the clocks by a request without credentials, which is sent at the time now.
func (f Files) askClock(ctx context.Context, now time.Time) Clock {
	start := time.Now()
	// ServerTime allows for a certificate with a wrong date itself, so no other backend need be tried for that.
	server := kube.ServerTime(kube.ExpectFailure(ctx, kube.BackendUntrusted), f.Sent.Config)
	return compareClocks(now, now.Add(time.Since(start)), server)
}

// wrongFor reports whether cert is out of date by one of the two clocks, and not by the other.
func (c Clock) wrongFor(cert *x509.Certificate, now time.Time) bool {
	inDate := func(t time.Time) bool { return !t.Before(cert.NotBefore) && !t.After(cert.NotAfter) }
	return c.wrong() && inDate(now) != inDate(now.Add(-c.Skew))
}

func (c Clock) wrong() bool { return c.Skew.Abs() > MaxClockSkew }

func (c Clock) String() string {
	direction := "ahead of"
	if c.Skew < 0 {
		direction = "behind"
	}
	amount := duration.HumanDuration(c.Skew.Abs().Round(time.Minute))
	return fmt.Sprintf("this node's clock is about %s %s the server's", amount, direction)
}

// Clock returns the newest comparison of the clocks.
func (e Evidence) Clock() Clock {
	switch {
	case e.Bootstrap != nil:
		return e.Bootstrap.clock
	case e.Answer != nil:
		return e.Answer.Clock
	}
	return Clock{}
}

// expiredByOwnClockOnly reports whether the certificate has expired by this node's clock, and not by the server's.
func (f Files) expiredByOwnClockOnly(c Clock, now time.Time) bool {
	expired := f.PairFault(f.Sent.Certificate, now).Is(report.CertificateExpired)
	return expired && c.wrongFor(f.Sent.Certificate.Leaf, now)
}

// ClockIsToBlame reports whether the certificate or the authentication check fails because a clock is wrong.
func (e Evidence) ClockIsToBlame() bool {
	found := e.certificateFault()
	if found.Is(report.CertificateNotYetValid) || found.Is(report.CertificateExpired) {
		return e.Clock().wrongFor(e.Files.Sent.Certificate.Leaf, e.Now)
	}
	return found == nil && e.Answer != nil && e.Answer.AuthFault != nil && e.Answer.AuthFault.causedByClock
}

// withClockBlamed returns a fault of the certificate or the authentication check. If a wrong clock causes it, the
// message and the repair are about that clock.
func (e Evidence) withClockBlamed(found *Fault) *Fault {
	if found == nil || !e.ClockIsToBlame() {
		return found
	}
	message := fmt.Sprintf("%s; by this node's clock, %s", e.Clock(), found.Message)
	return &Fault{Reason: found.Reason, Message: message, repair: repair.WrongClock}
}
