package probe

import (
	"fmt"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// A history is the loop's memory of past answers, and decides which of them
// still count. It has no goroutine and no clock of its own. Every time that it is given is by steadyNow.
type history struct {
	policy *policy

	last     *credential.Answer // last is the newest answer about a credential.
	asked    time.Time          // asked is when the last answer's attempt started.
	replaced time.Time          // replaced is when the last answer's files were replaced, or zero.
	outage   *credential.Answer // outage is the server's newest failure since the last answer.
	outages  int                // outages counts the server's failures since the last answer.

	worked         *kubeconfig.Snapshot // The server accepted these files, and has rejected none since.
	forbiddenSince time.Time            // The server has forbidden every proof since this time.

	badBackend      *credential.Answer // badBackend is the newest answer whose attempt met one.
	sinceBadBackend int                // sinceBadBackend counts the answers since then.

	earliest      *credential.Answer // earliest is the answer whose server certificate is the first to expire.
	sinceEarliest int                // sinceEarliest counts the answers since that certificate was last shown.

	firstRenewal map[string]time.Time // It holds the renewTime that each Lease had when it was first read.
}

// steadyNow reads the clock by which answers age. It is never set, and counts the time of a suspend.
func steadyNow() time.Time { return time.Unix(0, int64(host.Uptime())) }

// add records an answer. Its age counts from asked, the start of its attempt, because this process may have been
// stalled at any point since then. replaced is when the files were replaced, if that happened during the attempt.
//
// It returns the answer as it was recorded, which is an outage if the server may be starting.
func (h *history) add(a *credential.Answer, asked, replaced, now time.Time) *credential.Answer {
	a = h.excuseStartUp(a, now)
	if a.Outage != nil {
		h.outage = a
		h.outages++
		return a
	}
	if h.policy.needRenewal {
		h.requireRenewal(a)
	}
	h.keepBadBackend(a)
	h.keepEarliestCertificate(a)
	h.last, h.asked, h.replaced = a, asked, replaced
	h.outage, h.outages = nil, 0
	return a
}

// answersToRemember is for what an attempt meets only by chance, behind a load balancer. Twenty attempts in a row miss
// one backend of three in about 3 of 10,000 cases.
const answersToRemember = 20

// keepBadBackend keeps that warning steady.
func (h *history) keepBadBackend(a *credential.Answer) {
	h.sinceBadBackend++
	switch {
	case a.BadBackend != nil:
		h.badBackend, h.sinceBadBackend = a, 0
	case h.badBackend != nil && h.sinceBadBackend < answersToRemember && h.badBackend.Files.Server() == a.Files.Server():
		a.BadBackend = h.badBackend.BadBackend
	}
}

// keepEarliestCertificate gives the answer the first to expire of the server certificates that were lately shown.
// One that comes near its expiry only while it is remembered is dropped, since its server may have renewed it in time.
func (h *history) keepEarliestCertificate(a *credential.Answer) {
	h.sinceEarliest++
	if old := h.earliest; old != nil && h.sinceEarliest < answersToRemember && old.Files.Server() == a.Files.Server() {
		cert := old.ServerCertificate
		hasAged := kube.ExpiresSoon(cert, a.ShownAt) && !kube.ExpiresSoon(cert, old.ShownAt)
		if !hasAged && kube.FirstToExpire(a.ServerCertificate, cert) != a.ServerCertificate {
			a.ServerCertificate = cert
			return
		}
	}
	h.earliest, h.sinceEarliest = a, 0
}

// filesChanged notes that the files now have other contents. Nothing revives an
// answer that has stopped counting: not its own files coming back, and not new
// files that make an outage irrelevant.
func (h *history) filesChanged(now time.Time) {
	if h.outages > h.policy.toleratedOutages {
		h.last = nil
	}
	if h.replaced.IsZero() {
		h.replaced = now
	}
}

// forget drops the answers, since the files have become unusable.
func (h *history) forget() {
	h.last, h.outage, h.outages = nil, nil, 0
}

// recall returns the answer and the outage that count for the current files.
func (h *history) recall(current credential.Files, now time.Time) (*credential.Answer, *credential.Fault) {
	var outage *credential.Fault
	if h.outage != nil && h.outage.Files.Config.Host == current.Config.Host {
		outage = h.outage.Outage
	}
	if h.last == nil {
		return nil, outage
	}
	fresh := now.Before(h.expiry())
	switch {
	case h.outage == nil && fresh:
		return h.last, nil
	case h.last.AuthFault == nil && h.outages <= h.policy.toleratedOutages && fresh:
		return h.last, nil
	case outage != nil && h.replaced.IsZero():
		// The outage fails the verdict. Beside it, the last answer about the same files is still shown.
		return h.last, outage
	}
	return nil, outage
}

func (h *history) maxAge() time.Duration { return min(h.policy.maxAge, h.last.Lasts()) }

// expiry returns when the last answer is too old to make a verdict ready.
func (h *history) expiry() time.Time {
	byAge := h.asked.Add(h.maxAge())
	byFiles := h.replaced.Add(h.policy.keepReplaced)
	if !h.replaced.IsZero() && byFiles.Before(byAge) {
		return byFiles
	}
	return byAge
}

// tooOld reports whether the last answer has run out of time with no failure of the server to explain that, as it does
// after a stall, or when a certificate expires that was sent.
func (h *history) tooOld(now time.Time) bool {
	return h.last != nil && h.outage == nil && now.Sub(h.asked) >= h.maxAge()
}

// excuseStartUp allows for an API server that has just started: it listens
// before it has its RBAC rules, and forbids every proof until then. For a
// credential that worked, that counts as the end of an outage.
func (h *history) excuseStartUp(a *credential.Answer, now time.Time) *credential.Answer {
	if a.AuthFault == nil || a.AuthFault.Server.Kind != kube.ProofForbidden {
		h.forbiddenSince = time.Time{}
		if a.AuthFault != nil {
			h.worked = nil
		} else if a.Outage == nil {
			h.worked = a.Files.Snapshot
		}
		return a
	}
	if h.forbiddenSince.IsZero() {
		h.forbiddenSince = now
	}
	worked := h.worked != nil && h.worked.Same(a.Files.Snapshot)
	if !worked || now.Sub(h.forbiddenSince) >= h.policy.serverStartUp {
		return a
	}
	outage := &credential.Fault{Reason: report.ServerError, Message: "the server may be starting: " + a.AuthFault.Message}
	return &credential.Answer{Files: a.Files, Outage: outage}
}

// requireRenewal fails a Lease until it differs from the first one read, since
// a dead kubelet's Lease stays in date for a while.
func (h *history) requireRenewal(a *credential.Answer) {
	if !a.Lease.Known {
		return
	}
	if h.firstRenewal == nil {
		h.firstRenewal = map[string]time.Time{}
	}
	key := a.Files.Server() + " " + a.NodeName()
	if _, seen := h.firstRenewal[key]; !seen {
		h.firstRenewal[key] = a.Lease.Renewed
	}
	if a.Lease.Fault == nil && a.Lease.Renewed.Equal(h.firstRenewal[key]) {
		message := fmt.Sprintf("the node %s has sent no heartbeat since the wait began; the last was at %s",
			a.NodeName(), report.Stamp(a.Lease.Renewed))
		a.Lease.Fault = &credential.Fault{Reason: report.HeartbeatStale, Message: message}
	}
}
