package probe

import (
	"fmt"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// A history is the loop's memory of past answers, and decides which of them
// still count. It has no goroutine and no clock of its own.
type history struct {
	policy *policy

	last     *answer   // the newest answer about a credential
	recorded time.Time // when it came
	replaced time.Time // when its files were replaced; zero if they were not
	outage   *answer   // the server's newest failure since then
	outages  int       // how many there were in a row

	worked         *kubeconfig.Snapshot // the files, if the server accepted them and has not rejected any since
	forbiddenSince time.Time            // since when the server has forbidden every proof

	firstRenewal map[string]time.Time // of each Lease, when it was first read
}

// add takes in an answer. replaced is when the files were replaced, if that
// happened during its attempt. It returns the answer as it counts.
func (h *history) add(a *answer, replaced, now time.Time) *answer {
	a = h.excuseStartUp(a, now)
	if a.outage != nil {
		h.outage = a
		h.outages++
		return a
	}
	if h.policy.needRenewal {
		h.requireRenewal(a)
	}
	h.last, h.recorded, h.replaced = a, now, replaced
	h.outage, h.outages = nil, 0
	return a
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
func (h *history) recall(current files, now time.Time) (*answer, *fault) {
	var outage *fault
	if h.outage != nil && h.outage.files.Config.Host == current.Config.Host {
		outage = h.outage.outage
	}
	if h.last == nil {
		return nil, outage
	}
	fresh := now.Before(h.expiry())
	switch {
	case h.outage == nil && fresh:
		return h.last, nil
	case h.last.authFault == nil && h.outages <= h.policy.toleratedOutages && fresh:
		return h.last, nil
	case outage != nil && h.replaced.IsZero():
		// The outage fails the verdict. Beside it, the last answer about the same files is still shown.
		return h.last, outage
	}
	return nil, outage
}

// expiry returns when the last answer is too old to make a verdict ready.
func (h *history) expiry() time.Time {
	byAge := h.recorded.Add(h.policy.maxAge)
	byFiles := h.replaced.Add(h.policy.keepReplaced)
	if !h.replaced.IsZero() && byFiles.Before(byAge) {
		return byFiles
	}
	return byAge
}

// excuseStartUp allows for an API server that has just started: it listens
// before it has its RBAC rules, and forbids every proof until then. For a
// credential that worked, that counts as the end of an outage.
func (h *history) excuseStartUp(a *answer, now time.Time) *answer {
	if a.authFault == nil || a.authFault.server.Kind != apiserver.ProofForbidden {
		h.forbiddenSince = time.Time{}
		if a.authFault != nil {
			h.worked = nil
		} else if a.outage == nil {
			h.worked = a.files.Snapshot
		}
		return a
	}
	if h.forbiddenSince.IsZero() {
		h.forbiddenSince = now
	}
	worked := h.worked != nil && h.worked.Same(a.files.Snapshot)
	if !worked || now.Sub(h.forbiddenSince) >= h.policy.serverStartUp {
		return a
	}
	return &answer{files: a.files, outage: &fault{reason: ServerError, message: "the server may be starting: " + a.authFault.message}}
}

// requireRenewal fails a Lease until it differs from the first one read, since
// a dead kubelet's Lease stays in date for a while.
func (h *history) requireRenewal(a *answer) {
	if !a.lease.known {
		return
	}
	if h.firstRenewal == nil {
		h.firstRenewal = map[string]time.Time{}
	}
	key := a.files.server() + " " + a.nodeName()
	if _, seen := h.firstRenewal[key]; !seen {
		h.firstRenewal[key] = a.lease.renewed
	}
	if a.lease.fault == nil && a.lease.renewed.Equal(h.firstRenewal[key]) {
		a.lease.fault = &fault{reason: HeartbeatStale, message: fmt.Sprintf(
			"the node %s has sent no heartbeat since the wait began; the last was at %s", a.nodeName(), stamp(a.lease.renewed))}
	}
}
