package credential

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

// MaxClockSkew is the largest difference between two clocks that is no fault.
const MaxClockSkew = time.Minute

// A Clock is how this node's clock compares with the server's.
type Clock struct {
	Known bool
	// Skew is the node's time minus the server's.
	Skew time.Duration
}

func compareClocks(node, server time.Time) Clock {
	if server.IsZero() {
		return Clock{}
	}
	return Clock{Known: true, Skew: node.Sub(server)}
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
	expired := f.PairFault(f.Sent.Certificate, now).Is(finding.CertificateExpired)
	return expired && c.wrong() && f.valid(f.Sent.Certificate, now.Add(-c.Skew))
}

// ClockIsToBlame reports whether the certificate or the authentication check fails because a clock is wrong.
func (e Evidence) ClockIsToBlame() bool {
	found := e.certificateFault()
	if e.Answer != nil {
		found = cmp.Or(found, e.Answer.AuthFault)
	}
	if found == nil || !e.Clock().wrong() {
		return false
	}
	tooEarly := found.Is(finding.CertificateNotYetValid)
	return found.dependsOnClock || tooEarly || e.Files.expiredByOwnClockOnly(e.Clock(), e.Now)
}

// withClockBlamed returns a fault of the certificate or the authentication check. If a wrong clock causes it, the
// message and the repair are about that clock.
func (e Evidence) withClockBlamed(found *Fault) *Fault {
	if found == nil || !e.ClockIsToBlame() {
		return found
	}
	message := fmt.Sprintf("%s; by this node's clock, %s", e.Clock(), found.Message)
	return &Fault{Reason: found.Reason, Message: message, repair: advice.WrongClock}
}
