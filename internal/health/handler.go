// Package health serves the last verdict over HTTP. No request causes a read
// of the node's files or a call to the API server.
package health

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential/repair"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

// stuckAfter is twelve of the loop's polls. Only a read that hangs, as on a
// dead network file system, keeps it silent for that long.
const stuckAfter = time.Minute

// Handler answers from the last update that it was given.
type Handler struct {
	mux     *http.ServeMux
	last    atomic.Pointer[state]
	metrics *metrics
	uptime  func() time.Duration
}

type state struct {
	probe.Update
	at time.Time
	// uptime is the machine's when the update came. It runs on during a suspend, as the time since at does not.
	uptime time.Duration
	stuck  bool
}

// NewHandler returns a Handler that is not ready.
func NewHandler(version string) *Handler {
	h := &Handler{mux: http.NewServeMux(), uptime: host.Uptime}
	checks := []probe.CheckResult{
		{Name: report.KubeconfigCheck}, {Name: report.CertificateCheck},
		{Name: report.ServerCheck}, {Name: report.AuthenticationCheck},
	}
	starting := undecided(checks, probe.Starting, "the files have not been read yet")
	h.last.Store(&state{Update: probe.Update{Report: starting}, at: time.Now()})
	h.metrics = newMetrics(version, h.current)

	// A GET pattern also matches HEAD, and any other method gets 405.
	h.mux.HandleFunc("GET /readyz", h.readyz)
	h.mux.HandleFunc("GET /readyz/{name}", h.readyz)
	h.mux.HandleFunc("GET /livez", h.livez)
	h.mux.HandleFunc("GET /healthz", h.livez)
	h.mux.HandleFunc("GET /status", h.status)
	h.mux.Handle("GET /metrics", h.metrics.handler())
	return h
}

// Observe makes u the state. Call it from one goroutine.
func (h *Handler) Observe(u probe.Update) {
	h.metrics.count(u)
	h.last.Store(&state{Update: u, uptime: h.uptime(), at: time.Now()})
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	h.mux.ServeHTTP(w, r)
}

// current returns the state behind every route: the last update, unless the
// loop has been silent for so long that it no longer holds.
func (h *Handler) current() state {
	s := *h.last.Load()
	age := max(time.Since(s.at), h.uptime()-s.uptime)
	switch {
	case time.Since(s.at) > stuckAfter:
		s.stuck = true
		s.Report = undecided(s.Report.Checks, probe.FileUnreadable, "a read of the node's files has hung")
	case !s.Expires.IsZero() && age > s.Expires.Sub(s.at):
		s.Report = undecided(s.Report.Checks, probe.Starting, "the last verdict is too old")
	}
	return s
}

// undecided returns a report in which all the checks are blocked.
func undecided(checks []probe.CheckResult, reason probe.Reason, message string) probe.Report {
	steps := repair.For(reason, repair.Facts{})
	r := probe.Report{Reason: reason, Message: message, Hint: report.Hint(steps), Steps: steps}
	r.Warnings = []probe.Warning{}
	for _, check := range checks {
		r.Checks = append(r.Checks, probe.CheckResult{Name: check.Name, Status: probe.StatusBlocked})
	}
	return r
}

func (s state) stuckLine() string { return fmt.Sprintf("[-]loop failed: %s\n", s.Report.Message) }

func (h *Handler) readyz(w http.ResponseWriter, r *http.Request) {
	s, query := h.current(), r.URL.Query()
	checks := s.Report.Checks
	if name := r.PathValue("name"); name != "" {
		i := slices.IndexFunc(checks, func(c probe.CheckResult) bool { return c.Name == name })
		if i < 0 {
			http.NotFound(w, r)
			return
		}
		checks = checks[i : i+1]
	}

	var lines strings.Builder
	passed := true
	for _, check := range checks {
		switch {
		case slices.Contains(query["exclude"], check.Name):
			fmt.Fprintf(&lines, "[+]%s excluded: ok\n", check.Name)
		case check.Status == probe.StatusOK:
			fmt.Fprintf(&lines, "[+]%s ok\n", check.Name)
		case check.Status == probe.StatusSkipped:
			fmt.Fprintf(&lines, "[+]%s skipped: ok\n", check.Name)
		case check.Status == probe.StatusFailed:
			passed = false
			fmt.Fprintf(&lines, "[-]%s failed: %s: %s\n", check.Name, check.Reason, check.Message)
		default:
			passed = false
			fmt.Fprintf(&lines, "[-]%s failed: blocked by %s\n", check.Name, s.Report.Reason)
		}
	}
	if s.stuck {
		passed = false
		lines.WriteString(s.stuckLine())
	}
	reply(w, r, "readyz", passed, lines.String())
}

func (h *Handler) livez(w http.ResponseWriter, r *http.Request) {
	s, route := h.current(), strings.TrimPrefix(r.URL.Path, "/")
	switch {
	case s.stuck:
		reply(w, r, route, false, s.stuckLine())
	case s.Report.Reason == probe.StaleMount: // only a restart cures it
		reply(w, r, route, false, fmt.Sprintf("[-]mounts failed: %s: %s\n", s.Report.Reason, s.Report.Message))
	default:
		reply(w, r, route, true, "[+]loop ok\n")
	}
}

// reply answers in kube-apiserver's form.
func reply(w http.ResponseWriter, r *http.Request, route string, passed bool, lines string) {
	body := "ok"
	if !passed {
		w.WriteHeader(http.StatusServiceUnavailable)
		body = lines + route + " check failed\n"
	} else if r.URL.Query().Has("verbose") {
		body = lines + route + " check passed\n"
	}
	_, _ = io.WriteString(w, body)
}

func (h *Handler) status(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(h.current().Report) // This fails only if the client has gone.
}
