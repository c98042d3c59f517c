package program

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

// ProbeRequest is a whole request for /readyz.
const ProbeRequest = "GET /readyz HTTP/1.1\r\nHost: node\r\n\r\n"

// RequestWithoutItsBody announces a body that never comes.
const RequestWithoutItsBody = "GET /readyz HTTP/1.1\r\nHost: node\r\nContent-Length: 1\r\n\r\n"

// Connect opens connections that send request and then stay silent.
func (s *Sidecar) Connect(clients int, request string) {
	for range clients {
		conn, err := new(net.Dialer).DialContext(s.tb.Context(), "tcp", strings.TrimPrefix(s.URL, "http://"))
		fixture.Must(s.tb, err)
		s.tb.Cleanup(func() { _ = conn.Close() })
		_, _ = conn.Write([]byte(request)) // it may have been closed already
	}
}

// ScrapeAtOnce returns how many of the scrapes were answered.
func (s *Sidecar) ScrapeAtOnce(clients int) int64 {
	var scrapes sync.WaitGroup
	var answered atomic.Int64
	for range clients {
		scrapes.Go(func() {
			if status, _ := s.Get("/metrics"); status == http.StatusOK {
				answered.Add(1)
			}
		})
	}
	scrapes.Wait()
	return answered.Load()
}

// LargeKubeconfigs are additions to a working kubeconfig.
var LargeKubeconfigs = map[string]struct {
	Text   string
	Reason probe.Reason
}{
	"1000-aliases":    {aliasedString(1000), probe.FileTooLarge},
	"nested-aliases":  {nestedAliases(), probe.FileTooLarge},
	"alias-of-itself": {"a: &a [*a]\n", probe.FileTooLarge},
	"4-MiB-list":      {"a: [" + strings.Repeat("1,", 2<<20-2000) + "]\n", probe.FileTooLarge},
	"1-MiB-list":      {"a: [" + strings.Repeat("1,", 500_000) + "]\n", probe.FileTooLarge},
	"longest-list":    {"a: [" + strings.Repeat("{},", 4900) + "]\n", probe.Ready},
	"deepest-list":    {"a: " + strings.Repeat("[", 9000) + strings.Repeat("]", 9000) + "\n", probe.Ready},
	"longest-string":  {"a: " + strings.Repeat("x", 1_040_000) + "\n", probe.Ready},
	"escaped-string":  {"a: " + strings.Repeat("<", 1_040_000) + "\n", probe.Ready},
	"most-aliased":    {aliasedString(9), probe.Ready},
}

// aliasedString returns YAML with one string of 100,000 bytes, and that many aliases of it.
func aliasedString(aliases int) string {
	return "a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", aliases) + "]\n"
}

func nestedAliases() string {
	var text strings.Builder
	text.WriteString("a0: &a0 [x]\n")
	for i := range 30 {
		fmt.Fprintf(&text, "a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	return text.String()
}
