package health

import (
	"net/http"
	"runtime"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"github.com/kubelet-ready/kubelet-ready/probe"
)

// metrics takes its gauges from one state at each scrape, so they always agree.
type metrics struct {
	version string
	current func() state

	rotations   prometheus.Counter
	attempts    prometheus.Histogram
	fingerprint string // This identifies the last certificate that was seen.
}

func newMetrics(version string, current func() state) *metrics {
	return &metrics{
		version: version,
		current: current,
		rotations: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "kubelet_ready_rotations_total",
			Help: "Times that the reported client certificate has changed.",
		}),
		attempts: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:    "kubelet_ready_authentication_duration_seconds",
			Help:    "How long attempts to authenticate took, whatever their outcome.",
			Buckets: prometheus.DefBuckets,
		}),
	}
}

func (m *metrics) count(u probe.Update) {
	if u.Attempt > 0 {
		m.attempts.Observe(u.Attempt.Seconds())
	}
	if c := u.Report.Certificate; c != nil && c.SHA256 != "" && c.SHA256 != m.fingerprint {
		if m.fingerprint != "" {
			m.rotations.Inc()
		}
		m.fingerprint = c.SHA256
	}
}

func (m *metrics) handler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(m, m.rotations, m.attempts, collectors.NewGoCollector())
	// A compressor would take more memory than all the rest of a request.
	return promhttp.HandlerFor(oneAtATime(registry), promhttp.HandlerOpts{DisableCompression: true})
}

// oneAtATime keeps many scrapes at once from holding memory all together.
func oneAtATime(registry *prometheus.Registry) prometheus.GathererFunc {
	var mu sync.Mutex
	return func() ([]*dto.MetricFamily, error) {
		mu.Lock()
		defer mu.Unlock()
		return registry.Gather()
	}
}

// Describe sends nothing, since Collect describes each gauge as it makes it.
func (m *metrics) Describe(chan<- *prometheus.Desc) {}

func (m *metrics) Collect(ch chan<- prometheus.Metric) {
	s := m.current()
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		ch <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.GaugeValue, value)
	}
	number := map[bool]float64{true: 1}
	gauge("kubelet_ready_build_info", "1, with the versions as labels.",
		1, prometheus.Labels{"version": m.version, "goversion": runtime.Version()})
	gauge("kubelet_ready_status", "1 if the kubelet's credential is ready, and otherwise 0.", number[s.Report.Ready], nil)
	gauge("kubelet_ready_watcher_polling", "1 while inotify is unavailable and the files are polled, and otherwise 0.",
		number[s.Polling], nil)
	gauge("kubelet_ready_reason", "1 for the reason of the current verdict.",
		1, prometheus.Labels{"reason": string(s.Report.Reason)})
	for _, w := range s.Report.Warnings {
		gauge("kubelet_ready_warning", "1 for each current warning.", 1, prometheus.Labels{"reason": string(w.Reason)})
	}
	dates := func(prefix, subject string, c *probe.Certificate) {
		if c != nil && !c.NotAfter.IsZero() {
			gauge(prefix+"_expiration_timestamp_seconds", "When "+subject+" expires.", float64(c.NotAfter.Unix()), nil)
			gauge(prefix+"_not_before_timestamp_seconds", "When "+subject+" became valid.", float64(c.NotBefore.Unix()), nil)
		}
	}
	dates("kubelet_ready_certificate", "the client certificate", s.Report.Certificate)
	dates("kubelet_ready_ca", "the kubeconfig's CA", s.Report.CA)
	dates("kubelet_ready_serving_certificate", "the serving certificate", s.Report.ServingCertificate)
	dates("kubelet_ready_server_certificate", "the API server's certificate", s.Report.ServerCertificate)
}
