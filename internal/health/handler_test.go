package health

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

func expect(t *testing.T, h *Handler, method, route string, status int, body string) {
	t.Helper()
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), method, route, nil))
	if w.Code != status || (body != "" && w.Body.String() != body) {
		t.Errorf("%s %s answered %d %q, want %d %q", method, route, w.Code, w.Body, status, body)
	}
	if kind := w.Header().Get("Content-Type"); strings.Contains(kind, "html") {
		t.Errorf("%s answered with %s", route, kind)
	}
}

func handlerWith(r probe.Report) *Handler {
	h := NewHandler("test")
	h.Observe(probe.Update{Report: r})
	return h
}

var ready = probe.Report{Ready: true, Reason: probe.Ready, Checks: []probe.CheckResult{
	{Name: "kubeconfig", Status: probe.StatusOK},
	{Name: "certificate", Status: probe.StatusSkipped},
}}

func TestReady(t *testing.T) {
	h := handlerWith(ready)
	expect(t, h, "GET", "/readyz", 200, "ok")
	expect(t, h, "HEAD", "/readyz", 200, "")
	expect(t, h, "GET", "/readyz?verbose", 200, "[+]kubeconfig ok\n[+]certificate skipped: ok\nreadyz check passed\n")
	expect(t, h, "GET", "/readyz/certificate", 200, "ok")
	for _, route := range []string{"/readyz/node", "/", "/debug/pprof/"} {
		expect(t, h, "GET", route, 404, "")
	}
	for _, route := range []string{"/readyz", "/livez", "/healthz", "/status", "/metrics"} {
		expect(t, h, "POST", route, http.StatusMethodNotAllowed, "")
	}
}

func TestNotReady(t *testing.T) {
	h := handlerWith(probe.Report{Reason: probe.CertificateExpired, Checks: []probe.CheckResult{
		{Name: "kubeconfig", Status: probe.StatusOK},
		{Name: "certificate", Status: probe.StatusFailed,
			Finding: probe.Fault{Reason: probe.CertificateExpired, Message: "<html>"}},
		{Name: "server", Status: probe.StatusBlocked},
	}})
	expect(t, h, "GET", "/readyz", 503,
		"[+]kubeconfig ok\n"+
			"[-]certificate failed: CertificateExpired: <html>\n"+
			"[-]server failed: blocked by CertificateExpired\n"+
			"readyz check failed\n")
	expect(t, h, "GET", "/readyz?exclude=certificate", 503,
		"[+]kubeconfig ok\n"+
			"[+]certificate excluded: ok\n"+
			"[-]server failed: blocked by CertificateExpired\n"+
			"readyz check failed\n")
	expect(t, h, "GET", "/readyz?exclude=certificate&exclude=server&exclude=unknown", 200, "ok")
	expect(t, h, "GET", "/readyz/kubeconfig", 200, "ok")
	expect(t, h, "GET", "/readyz/server", 503, "")
	expect(t, h, "GET", "/livez", 200, "ok")
	expect(t, h, "GET", "/healthz", 200, "ok")
}

func TestNotReadyBeforeTheFirstLook(t *testing.T) {
	expect(t, NewHandler("test"), "GET", "/readyz?exclude=server", 503, "")
}

func TestStaleMountFailsLivez(t *testing.T) {
	h := handlerWith(probe.Report{Reason: probe.StaleMount, Message: "gone"})
	expect(t, h, "GET", "/livez", 503, "[-]mounts failed: StaleMount: gone\nlivez check failed\n")
	expect(t, h, "GET", "/healthz", 503, "")
}

func TestSilentLoopIsNeitherLiveNorReady(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := handlerWith(ready)
		time.Sleep(stuckAfter)
		expect(t, h, "GET", "/readyz", 200, "ok")
		time.Sleep(time.Second)
		expect(t, h, "GET", "/readyz", 503, "")
		expect(t, h, "GET", "/livez", 503, "")
		everyRouteSays(t, h, probe.FileUnreadable)
		h.Observe(probe.Update{Report: ready})
		expect(t, h, "GET", "/livez", 200, "ok")
	})
}

func everyRouteSays(t *testing.T, h *Handler, reason probe.Reason) {
	t.Helper()
	for route, want := range map[string][]string{
		"/readyz":  {"blocked by " + string(reason)},
		"/status":  {`"ready": false`, fmt.Sprintf(`"reason": %q`, reason)},
		"/metrics": {"kubelet_ready_status 0", fmt.Sprintf("kubelet_ready_reason{reason=%q} 1", reason)},
	} {
		w := httptest.NewRecorder()
		h.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), "GET", route, nil))
		fixture.Contains(t, w.Body.String(), want...)
	}
}

func TestSilentLoopDoesNotStretchAProof(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := NewHandler("test")
		h.Observe(probe.Update{Report: ready, Expires: time.Now().Add(time.Second)})
		expect(t, h, "GET", "/readyz", 200, "ok")
		time.Sleep(2 * time.Second)
		everyRouteSays(t, h, probe.Starting)
		expect(t, h, "GET", "/livez", 200, "ok")
	})
}
