package kubelet

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// syncError quotes the runtime's error as often as the kubelet does.
func syncError(runtimeError string) string {
	const pod = "web-1_shop(12-ab)"
	inner := fmt.Sprintf("Failed to create sandbox for pod %q: rpc error: code = Unknown desc = %s", pod, runtimeError)
	return fmt.Sprintf("failed to %q for %q with CreatePodSandboxError: %q", "CreatePodSandbox", pod, inner)
}

func TestRecentLog(t *testing.T) {
	runtimeError := fmt.Sprintf(`failed to setup network for sandbox "%064d": plugin type="ptp"`, 0)
	for format, line := range map[string]string{
		"text": `E0101 00:00:00.1 7 pod_workers.go:1] "Error syncing pod, skipping" err=%q pod="shop/web-1" podUID="12-ab"`,
		"JSON": `{"ts":1,"msg":"Error syncing pod, skipping","pod":{"name":"web-1"},"podUID":"12-ab","err":%q}`,
	} {
		const rejected = "verifying certificate SN=1, SKID=, AKID=41:42 failed: x509: certificate signed by unknown authority"
		forged := fmt.Sprintf(line, strings.ReplaceAll(syncError("by a tenant"), "12-ab", "34-cd"))
		got := parseRecentLog([]host.LogLine{
			{Time: time.Unix(4, 0), Text: fmt.Sprintf(line, syncError(runtimeError))},
			{Time: time.Unix(3, 0), Text: fmt.Sprintf(strings.Replace(line, "Error syncing pod, skipping",
				"Unable to authenticate the request due to an error", 1), rejected)},
			{Time: time.Unix(2, 0), Text: fmt.Sprintf(line, `failed to "StartContainer": `+forged)},
			{Time: time.Unix(2, 0), Text: "\t" + forged},
			{Time: time.Unix(1, 0), Text: fmt.Sprintf(line, syncError("an earlier error"))},
		})
		want := RecentLog{
			Failures: []SandboxFailure{{
				"shop", "web-1", "12-ab", time.Unix(1, 0), time.Unix(4, 0),
				redact.Quote(`failed to setup network for sandbox: plugin type="ptp"`),
			}},
			Rejections: []Rejection{{"AB", redact.Quote(rejected)}},
		}
		if len(got.Errors) != 4 {
			t.Errorf("%s: the errors are %+v", format, got.Errors)
		}
		if got.Errors = nil; !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v", format, got)
		}
	}
}

// No line makes a parser of the log fail, or yields a pod's UID that could lead out of the kubelet's directory.
func FuzzLog(f *testing.F) {
	f.Add(fmt.Sprintf(`E0101 00:00:00.1 7 a.go:1] "Error syncing pod" err=%q pod="shop/web-1"`, syncError(`a "b" \n`)))
	f.Add(`"Unable to authenticate the request" verifying certificate AKID=4 failed: x509: unknown authority`)
	f.Add("E0101 00:00:00.1 7 a.go:1] \"failed\" err=<\n\tone\nkubelet.service: Failed with result 'exit-code'.")
	f.Fuzz(func(t *testing.T, log string) {
		texts := strings.Split(log, "\n")
		var lines []host.LogLine
		for _, text := range texts {
			lines = append(lines, host.LogLine{Text: text})
		}
		for _, failure := range parseRecentLog(lines).Failures {
			if failure.UID == "" || strings.ContainsAny(failure.UID, "./") {
				t.Errorf("got the UID %q", failure.UID)
			}
		}
		if line := exitError(lastFailedRun(texts, usualUnit), usualUnit); strings.Contains(line, "\n") {
			t.Errorf("got the line %q", line)
		}
	})
}

// Whatever systemctl prints as a unit's command, the paths that come of it are absolute.
func FuzzCommandLine(f *testing.F) {
	f.Add("/usr/bin/kubelet --kubeconfig /my dir/k.conf $ARGS --cert-dir=pki")
	f.Add("nsenter -t 1 kubelet  x --config= -")
	f.Fuzz(func(t *testing.T, line string) {
		flags := nextFlags(host.Machine{Root: "/nonexistent"}, host.Unit{"ExecStart": {"{ ; argv[]=" + line}})
		for _, path := range []host.Path{flags.Kubeconfig, flags.Bootstrap, flags.CertDir, flags.ConfigFile} {
			if path != "" && path[0] != '/' {
				t.Errorf("got the path %q", path)
			}
		}
	})
}
