//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

// This runs the shipped rule by node-problem-detector's protocol: status 0 is
// healthy, 1 is a problem, any other is unknown, and the output is the condition's message.
func TestProblemDetectorRuleKeepsThePluginProtocol(t *testing.T) {
	var config struct {
		PluginConfig struct {
			MaxOutputLength   int  `json:"max_output_length"`
			SkipInitialStatus bool `json:"skip_initial_status"`
		} `json:"pluginConfig"`
		Rules []struct {
			Path    string   `json:"path"`
			Args    []string `json:"args"`
			Timeout string   `json:"timeout"`
		} `json:"rules"`
	}
	if err := json.Unmarshal([]byte(shippedFile(t, "node-problem-detector/kubelet-ready.json")), &config); err != nil {
		t.Fatal(err)
	}
	if !config.PluginConfig.SkipInitialStatus {
		t.Error("a detector that restarts would call a broken node healthy until its first check")
	}
	rule := config.Rules[0]
	timeout, err := time.ParseDuration(rule.Timeout)
	if err != nil {
		t.Fatal(err)
	}
	want := func(status int, reason string) {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		defer cancel()
		cmd := exec.CommandContext(ctx, rule.Path, rule.Args...)
		out, err := cmd.Output()
		line := strings.TrimSpace(string(out))
		tooLong := len(line) > config.PluginConfig.MaxOutputLength
		if cmd.ProcessState.ExitCode() != status || !strings.HasPrefix(line, reason) || tooLong {
			t.Errorf("the rule printed %q (%v), want status %d and a short line that begins with %s", line, err, status, reason)
		}
	}

	installBinary(t)
	c := cluster.Start(t, cluster.Options{NoControllers: true})
	want(1, "KubeconfigMissing")
	layOutJoinedNode(t, c)
	want(0, "Ready")
	linkNodeCertificate(t, testca.New("another cluster"))
	want(1, "Unauthorized")

	linkNodeCertificate(t, c.CA)
	c.ServeWith(c.ServingPair(-2*time.Hour, -time.Hour))
	want(3, "ServerUntrusted")
	c.StopAPIServer()
	want(3, "ServerUnreachable")
	removePath(t, cluster.CurrentCertPath)
	want(1, "CertificateMissing")
}
