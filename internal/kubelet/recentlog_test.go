package kubelet

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/redact"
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
		"JSON": `{"ts":1,"msg":"Error syncing pod, skipping","err":%q,"pod":{"name":"web-1"}}`,
	} {
		const rejected = "verifying certificate SN=1, SKID=, AKID=41:42 failed: x509: certificate signed by unknown authority"
		got := parseRecentLog([]logLine{
			{time.Unix(4, 0), fmt.Sprintf(line, syncError(runtimeError))},
			{time.Unix(3, 0), `"Unable to authenticate the request due to an error" err="` + rejected + `"`},
			{time.Unix(2, 0), fmt.Sprintf(line, `failed to "StartContainer" with CrashLoopBackOff`)},
			{time.Unix(1, 0), fmt.Sprintf(line, syncError("an earlier error"))},
		})
		want := RecentLog{
			Failures: []SandboxFailure{{
				"shop", "web-1", "12-ab", time.Unix(1, 0), time.Unix(4, 0),
				redact.Quote(`failed to setup network for sandbox: plugin type="ptp"`),
			}},
			Rejections: []Rejection{{"AB", redact.Quote(rejected)}},
		}
		if len(got.Errors) != 3 {
			t.Errorf("%s: the errors are %+v", format, got.Errors)
		}
		if got.Errors = nil; !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v", format, got)
		}
	}
}
