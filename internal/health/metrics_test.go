package health

import (
	"net/http/httptest"
	"testing"
	"time"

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

func TestOnlyFinishedAttemptsAreCounted(t *testing.T) {
	h := NewHandler("test")
	for _, attempt := range []time.Duration{time.Second, 0, 2 * time.Second} {
		h.Observe(probe.Update{Report: ready, Attempt: attempt})
	}
	got := scrape(t, h)["kubelet_ready_authentication_duration_seconds"].Metric[0].Histogram
	if got.GetSampleCount() != 2 || got.GetSampleSum() != 3 {
		t.Errorf("got %v", got)
	}
}

func TestPageHasGosMetricsAndTheVersion(t *testing.T) {
	const version = "a \"version\" with \\ and\na line break"
	families := scrape(t, NewHandler(version))
	if families["go_goroutines"] == nil {
		t.Error("go_goroutines is missing")
	}
	if labels := families["kubelet_ready_build_info"].Metric[0].Label; labels[1].GetValue() != version {
		t.Errorf("the labels are %v", labels)
	}
}
