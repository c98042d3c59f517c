//go:build e2e

package e2e

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

func TestEachAlertFiresAndStaysSilent(t *testing.T) {
	const tests = "testdata/rules_test.yaml"
	program.Command(t, "promtool", "test", "rules", tests).Go().Exits(0)
	rules := shippedFile(t, "prometheus/rules.yaml")
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(rules, -1) {
		fixture.Contains(t, textOf(t, tests), "- alertname: "+alert[1]+"\n", "- {alertname: "+alert[1]+",")
	}
}

func TestPrometheusFiresOnAnExpiredCertificate(t *testing.T) {
	_, n := fileNode(t, cluster.Options{})
	n.Join()
	run(t, "serve", "--host-root", n.Root, "--listen=:10281").Logs("reason=Ready")
	rules, err := filepath.Abs("../../deploy/prometheus/rules.yaml")
	fixture.Must(t, err)
	config := fmt.Sprintf("global: {scrape_interval: 1s, evaluation_interval: 1s}\nrule_files: [%q]\n", rules) +
		codeBlock(t, "../../docs/systemd.md", "`node`, which .the alerts.*? show:")
	program.Command(t, "prometheus", "--config.file", n.Write("/prometheus.yaml", []byte(config)),
		"--storage.tsdb.path", t.TempDir(), "--web.listen-address=127.0.0.1:9090").Go()
	page := func(path string) string {
		_, body := fetchPage(t, "http://127.0.0.1:9090/api/v1/"+path)
		return body
	}
	cluster.Eventually(t, "a scrape", func() bool {
		return strings.Contains(page("query?query=kubelet_ready_status"), `"1"]`)
	})
	fixture.Contains(t, page("alerts"), `"alerts":[]`)

	n.Install(n.Expired())
	cluster.Eventually(t, "an alert to fire", func() bool { return strings.Contains(page("alerts"), `"state":"firing"`) })
	fixture.Contains(t, page("alerts"),
		"KubeletCertificateExpired", "on control-plane-1 has expired", "kubelet-ready doctor")
}
