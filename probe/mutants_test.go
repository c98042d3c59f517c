//go:build mutants

package probe

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
)

// TestPropertyCatchesMutants compiles bugs into the product, through an overlay,
// and requires the property test to find each.
func TestPropertyCatchesMutants(t *testing.T) {
	for name, m := range map[string]struct{ file, good, bad, extra, verdict string }{
		"reused connection": {
			file:    "../internal/apiserver/client.go",
			good:    "rest.HTTPWrappersForConfig(c.config, c.transport)",
			bad:     "rest.HTTPWrappersForConfig(c.config, pooled(c))",
			verdict: "false ready",
			extra: `
var transports atomic.Pointer[struct{ host string; *http.Transport }]

func pooled(c *Client) http.RoundTripper {
	config, fresh := c.config, c.transport
	if config.CertData == nil {
		return fresh
	}
	// An old connection has no handshake, so the bug must take this for granted too.
	c.certificateShown.Store(true)
	if last := transports.Load(); last == nil || last.host != config.Host {
		shared := fresh.Clone()
		shared.DialContext = nil // its connections outlive the first client
		transports.Store(&struct{ host string; *http.Transport }{config.Host, shared})
	}
	return transports.Load().Transport
}`,
		},
		"revived proof": {
			file: "loop.go",
			good: "l.history.filesChanged(now)",
			bad: `l.history.filesChanged(now)
				if l.history.last != nil && l.history.last.Files.Same(current.Snapshot) {
					l.history.replaced = time.Time{}
				}`,
			verdict: "revived proof",
		},
		"age counted from the answer": {
			file:    "history.go",
			good:    "h.last, h.asked, h.replaced = a, asked, replaced",
			bad:     "h.last, h.asked, h.replaced = a, now, replaced",
			verdict: "outdated proof",
		},
		"dropped watch": {
			file:    "../watcher/watcher.go",
			good:    "if armed[dir] {",
			bad:     "if armed[dir] || once(w, dir) {",
			verdict: "stale verdict",
			extra: `
var added sync.Map

// once keeps a directory that was made again from being watched again.
func once(w *Watcher, dir string) bool {
	if _, err := os.Stat(dir); err != nil {
		return false
	}
	_, again := added.LoadOrStore(struct{ *Watcher; string }{w, dir}, true)
	return again
}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			original, err := filepath.Abs(m.file)
			fixture.Must(t, err)
			source, err := os.ReadFile(original)
			fixture.Must(t, err)
			if strings.Count(string(source), m.good) != 1 {
				t.Fatalf("%s no longer has one %q", m.file, m.good)
			}
			mutant, overlay := filepath.Join(t.TempDir(), "mutant.go"), filepath.Join(t.TempDir(), "overlay.json")
			fixture.Must(t, os.WriteFile(mutant, []byte(strings.Replace(string(source), m.good, m.bad, 1)+m.extra), 0o600))
			spec, err := json.Marshal(map[string]map[string]string{"Replace": {original: mutant}})
			fixture.Must(t, err)
			fixture.Must(t, os.WriteFile(overlay, spec, 0o600))

			cmd := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-count=1",
				"-run=TestNeverFalselyReady", ".", "-settle=2s", "-rapid.checks=500", "-rapid.shrinktime=1ms")
			output, err := cmd.CombinedOutput()
			if err == nil || !strings.Contains(string(output), m.verdict) {
				t.Errorf("want a failure with %q; got %v:\n%s", m.verdict, err, output)
			}
		})
	}
}
