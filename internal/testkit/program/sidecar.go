package program

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

// Sidecar is a running "kubelet-ready serve".
type Sidecar struct {
	*Process
	URL string

	// Other tests close the default transport's idle connections.
	transport http.Transport
}

// Serve starts a sidecar on a free port.
func Serve(tb testing.TB, binary string, args ...string) *Sidecar {
	tb.Helper()
	p := Command(tb, binary, append([]string{"serve", "--listen=127.0.0.1:0"}, args...)...).Go().Logs("listening")
	return &Sidecar{Process: p, URL: "http://" + regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(p.Log.String())}
}

// At returns a sidecar that something else has started. It has only the routes.
func At(tb testing.TB, url string) *Sidecar { return &Sidecar{Process: &Process{tb: tb}, URL: url} }

// Get returns a route's status and body, or 0 and the error. Any goroutine may call it.
func (s *Sidecar) Get(route string) (int, string) {
	ctx, cancel := context.WithTimeout(s.tb.Context(), fixture.Deadline)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.URL+route, nil)
	if err != nil {
		return 0, err.Error()
	}
	response, err := s.transport.RoundTrip(request)
	if err != nil {
		return 0, err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(body)
}

// Answers requires a route's status, and returns its body.
func (s *Sidecar) Answers(route string, want int) string {
	s.tb.Helper()
	status, body := s.Get(route)
	if status != want {
		s.tb.Fatalf("%s answered %d, want %d:\n%s", route, status, want, body)
	}
	return body
}

// Status returns the sidecar's report.
func (s *Sidecar) Status() (r probe.Report) {
	s.tb.Helper()
	fixture.Must(s.tb, json.Unmarshal([]byte(s.Answers("/status", http.StatusOK)), &r))
	return r
}

// Becomes waits until both /status and /readyz show the reason.
func (s *Sidecar) Becomes(reason probe.Reason) {
	s.tb.Helper()
	fixture.Eventually(s.tb, "the reason "+string(reason), func() bool {
		status, body := s.Get("/readyz")
		shown := status == http.StatusServiceUnavailable && strings.Contains(body, string(reason))
		if reason == probe.Ready {
			shown = status == http.StatusOK
		}
		return shown && s.Status().Reason == reason
	})
}

// StaysReady polls /readyz without pause while during runs, and fails the test
// on any answer but 200. It returns the number of polls.
func (s *Sidecar) StaysReady(during func()) int {
	var stop atomic.Bool
	var polls int
	var poller sync.WaitGroup
	finish := func() {
		stop.Store(true)
		poller.Wait()
	}
	defer finish()
	poller.Go(func() {
		for !stop.Load() {
			if status, body := s.Get("/readyz"); status != http.StatusOK {
				s.tb.Errorf("poll %d of /readyz got %d:\n%s", polls, status, body)
				return
			}
			polls++
		}
	})
	during()
	finish()
	return polls
}
