package health

import (
	"math"
	"net/http"
	"runtime"
	"sync"

	"github.com/kubelet-ready/kubelet-ready/probe"
)

// attemptBuckets are the upper bounds of the histogram of attempts, in seconds.
var attemptBuckets = [...]float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, math.Inf(1)}

// metrics takes its gauges from one state at each scrape, so they always agree.
type metrics struct {
	version string
	current func() state

	mu          sync.Mutex
	rotations   int
	fingerprint string // This identifies the last certificate that was seen.
	// attempts counts those within each of attemptBuckets.
	attempts       [len(attemptBuckets)]int
	attemptSeconds float64
}

func (m *metrics) count(u probe.Update) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.attemptSeconds += u.Attempt.Seconds()
	for i, bound := range attemptBuckets {
		if u.Attempt > 0 && u.Attempt.Seconds() <= bound {
			m.attempts[i]++
		}
	}
	if c := u.Report.Certificate; c != nil && c.SHA256 != "" && c.SHA256 != m.fingerprint {
		if m.fingerprint != "" {
			m.rotations++
		}
		m.fingerprint = c.SHA256
	}
}

func (m *metrics) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	page := &exposition{}
	page.goMetrics()
	m.writeCounts(page)
	m.writeState(page)
	w.Header().Set("Content-Type", expositionType)
	_, _ = page.WriteTo(w) // This fails only if the client has gone.
}

func (m *metrics) writeCounts(page *exposition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	page.counter("kubelet_ready_rotations_total", "Times that the reported client certificate has changed.",
		float64(m.rotations))
	const attempts = "kubelet_ready_authentication_duration_seconds"
	page.family(attempts, "histogram", "How long attempts to authenticate took, whatever their outcome.")
	for i, bound := range attemptBuckets {
		page.sample(attempts+"_bucket", float64(m.attempts[i]), label("le", number(bound)))
	}
	page.sample(attempts+"_sum", m.attemptSeconds)
	page.sample(attempts+"_count", float64(m.attempts[len(m.attempts)-1]))
}

func (m *metrics) writeState(page *exposition) {
	s := m.current()
	oneIf := map[bool]float64{true: 1}
	page.gauge("kubelet_ready_build_info", "1, with the versions as labels.",
		1, label("goversion", runtime.Version()), label("version", m.version))
	page.gauge("kubelet_ready_status", "1 if the kubelet's credential is ready, and otherwise 0.", oneIf[s.Report.Ready])
	page.gauge("kubelet_ready_watcher_polling",
		"1 if file events cannot be had and the files are polled, and otherwise 0.", oneIf[s.Polling])
	page.gauge("kubelet_ready_reason", "1 for the reason of the current verdict.",
		1, label("reason", string(s.Report.Reason)))
	for i, w := range s.Report.Warnings {
		if i == 0 {
			page.family("kubelet_ready_warning", "gauge", "1 for each current warning.")
		}
		page.sample("kubelet_ready_warning", 1, label("reason", string(w.Reason)))
	}
	dates := func(prefix, subject string, c *probe.Certificate) {
		if c != nil && !c.NotAfter.IsZero() {
			page.gauge(prefix+"_expiration_timestamp_seconds", "When "+subject+" expires.", float64(c.NotAfter.Unix()))
			page.gauge(prefix+"_not_before_timestamp_seconds", "When "+subject+" became valid.", float64(c.NotBefore.Unix()))
		}
	}
	dates("kubelet_ready_certificate", "the client certificate", s.Report.Certificate)
	dates("kubelet_ready_ca", "the kubeconfig's CA", s.Report.CA)
	dates("kubelet_ready_serving_certificate", "the serving certificate", s.Report.ServingCertificate)
}
