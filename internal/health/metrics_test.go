package health

import (
	"maps"
	"math"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

func scrape(t *testing.T, h *Handler) map[string]*dto.MetricFamily {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), "GET", "/metrics", nil))
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(w.Body)
	fixture.Must(t, err)
	return families
}

func TestGoMetricsAreThoseOfPrometheussClient(t *testing.T) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector())
	want, err := registry.Gather()
	fixture.Must(t, err)
	got := scrape(t, handlerWith(ready))
	for _, family := range want {
		ours := got[family.GetName()]
		if ours == nil || ours.GetType() != family.GetType() {
			t.Errorf("for the %s %s, got %v", family.GetType(), family.GetName(), ours)
		}
		delete(got, family.GetName())
	}
	for _, name := range slices.Sorted(maps.Keys(got)) {
		if !strings.HasPrefix(name, "kubelet_ready_") {
			t.Errorf("%s is new", name)
		}
	}
}

func TestHistogramAndLabelsAreThoseOfPrometheussClient(t *testing.T) {
	const version = "a \"version\" with \\ and\na line break"
	h := NewHandler(version)
	reference := prometheus.NewHistogram(prometheus.HistogramOpts{Name: "reference"})
	for _, attempt := range []time.Duration{time.Millisecond, 5 * time.Millisecond, 300 * time.Millisecond, time.Minute} {
		h.Observe(probe.Update{Report: ready, Attempt: attempt})
		h.Observe(probe.Update{Report: ready})
		reference.Observe(attempt.Seconds())
	}
	var written dto.Metric
	fixture.Must(t, reference.Write(&written))
	families := scrape(t, h)
	want, got := written.Histogram, families["kubelet_ready_authentication_duration_seconds"].Metric[0].Histogram
	want.Bucket = append(want.Bucket, &dto.Bucket{UpperBound: new(math.Inf(1)), CumulativeCount: want.SampleCount})
	sameBucket := func(a, b *dto.Bucket) bool {
		return a.GetUpperBound() == b.GetUpperBound() && a.GetCumulativeCount() == b.GetCumulativeCount()
	}
	sameTotals := got.GetSampleCount() == want.GetSampleCount() && got.GetSampleSum() == want.GetSampleSum()
	if !sameTotals || !slices.EqualFunc(got.Bucket, want.Bucket, sameBucket) {
		t.Errorf("got %v, want %v", got, want)
	}
	if labels := families["kubelet_ready_build_info"].Metric[0].Label; labels[1].GetValue() != version {
		t.Errorf("the labels are %v", labels)
	}
}
