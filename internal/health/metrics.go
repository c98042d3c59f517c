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
	current func() state

	status, reason, warning, expiration, servingExpiration, polling, build *prometheus.Desc

	rotations   prometheus.Counter
	attempts    prometheus.Histogram
	fingerprint string // This identifies the last certificate that was seen.
}

func newMetrics(version string, current func() state) *metrics {
	gauge := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, labels, nil)
	}
	return &metrics{
		current: current,
		status:  gauge("kubelet_ready_status", "1 if the kubelet's credential is ready, and otherwise 0."),
		reason:  gauge("kubelet_ready_reason", "1 for the reason of the current verdict.", "reason"),
		warning: gauge("kubelet_ready_warning", "1 for each current warning.", "reason"),
		expiration: gauge("kubelet_ready_certificate_expiration_timestamp_seconds",
			"When the client certificate expires."),
		servingExpiration: gauge("kubelet_ready_serving_certificate_expiration_timestamp_seconds",
			"When the serving certificate expires."),
		polling: gauge("kubelet_ready_watcher_polling",
			"1 if file events cannot be had and the files are polled, and otherwise 0."),
		build: prometheus.NewDesc("kubelet_ready_build_info", "1, with the versions as labels.", nil,
			prometheus.Labels{"version": version, "goversion": runtime.Version()}),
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

func (m *metrics) Describe(ch chan<- *prometheus.Desc) {
	gauges := []*prometheus.Desc{m.status, m.reason, m.warning, m.expiration, m.servingExpiration, m.polling, m.build}
	for _, desc := range gauges {
		ch <- desc
	}
}

func (m *metrics) Collect(ch chan<- prometheus.Metric) {
	s := m.current()
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		ch <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	number := map[bool]float64{true: 1}
	gauge(m.build, 1)
	gauge(m.status, number[s.Report.Ready])
	gauge(m.polling, number[s.Polling])
	gauge(m.reason, 1, string(s.Report.Reason))
	for _, w := range s.Report.Warnings {
		gauge(m.warning, 1, string(w.Reason))
	}
	if c := s.Report.Certificate; c != nil && !c.NotAfter.IsZero() {
		gauge(m.expiration, float64(c.NotAfter.Unix()))
	}
	if c := s.Report.ServingCertificate; c != nil {
		gauge(m.servingExpiration, float64(c.NotAfter.Unix()))
	}
}
