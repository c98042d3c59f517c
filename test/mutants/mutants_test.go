//go:build mutants

// Package mutants compiles bugs into the product, through an overlay, and requires a property test to find each.
package mutants

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
)

// These are the arguments of go test for each property.
var (
	neverFalselyReady = []string{
		"./probe", "-run=TestNeverFalselyReady", "-settle=2s", "-rapid.checks=500", "-rapid.shrinktime=1ms",
	}
	noPlantedSecret = []string{"./test/cli", "-run=TestNoPlantedSecretIsPrinted/^kubeconfig/twice"}
)

const repository = "../.."

func TestPropertyCatchesMutants(t *testing.T) {
	for name, m := range map[string]struct {
		property                        []string
		file, good, bad, extra, verdict string
	}{
		"loader's words": {
			property: noPlantedSecret,
			file:     "internal/fleet/kubeconfig.go",
			good:     "return invalid(file, problem)",
			bad:      "return invalid(file, problem+err.Error())",
			verdict:  "has printed the planted secret",
		},
		"reused connection": {
			property: neverFalselyReady,
			file:     "internal/kube/client.go",
			good:     "Next: c.transport",
			bad:      "Next: pooled(c)",
			verdict:  "false ready",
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
		"no second connection": {
			property: neverFalselyReady,
			file:     "internal/kube/redial.go",
			good:     "maxTries = 12",
			bad:      "maxTries = 1",
			verdict:  "unsteady verdict",
		},
		"revived proof": {
			property: neverFalselyReady,
			file:     "probe/loop.go",
			good:     "l.history.filesChanged(now)",
			bad: `l.history.filesChanged(now)
				if l.history.last != nil && l.history.last.Files.Same(current.Snapshot) {
					l.history.replaced = time.Time{}
				}`,
			verdict: "revived proof",
		},
		"age counted from the answer": {
			property: neverFalselyReady,
			file:     "probe/history.go",
			good:     "h.last, h.asked, h.replaced = a, asked, replaced",
			bad:      "h.last, h.asked, h.replaced = a, now, replaced",
			verdict:  "outdated proof",
		},
		"dropped watch": {
			property: neverFalselyReady,
			file:     "watcher/watcher.go",
			good:     "if armed[dir] {",
			bad:      "if armed[dir] || once(w, dir) {",
			verdict:  "stale verdict",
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
			original, err := filepath.Abs(filepath.Join(repository, m.file))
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

			// In the environment, the overlay also reaches a program that the tests build.
			cmd := exec.CommandContext(t.Context(), "go", append([]string{"test", "-vet=off", "-count=1"}, m.property...)...)
			cmd.Dir, cmd.Env = repository, append(os.Environ(), "GOFLAGS=-overlay="+overlay)
			output, err := cmd.CombinedOutput()
			if err == nil || !strings.Contains(string(output), m.verdict) {
				t.Errorf("want a failure with %q; got %v:\n%s", m.verdict, err, output)
			}
		})
	}
}
