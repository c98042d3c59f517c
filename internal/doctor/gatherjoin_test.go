package doctor

import (
	"strings"
	"testing"
)

func TestErrorOfAJoinIsTheLastAndHasNoToken(t *testing.T) {
	const (
		failed  = "error execution phase preflight: no JWS\n"
		newBoot = "Cloud-init v. 22.4.2 running 'init-local' at Tue\n"
	)
	for log, want := range map[string]string{
		failed:                             "error execution phase preflight: no JWS",
		"error: " + failed + "To see":      "error execution phase preflight: no JWS",
		failed + newBoot:                   "",
		failed + "\t[ERROR Swap]: on\nbye": "error execution phase preflight: no JWS [ERROR Swap]: on",
		`discovery.bootstrapToken.token: Invalid value: "abcdef.short"`: "discovery.bootstrapToken.token: " +
			`Invalid value: "[redacted]"`,
	} {
		if got := withoutTokens(kubeadmsError(strings.Split(log, "\n"))); got != want {
			t.Errorf("%q: want %q, got %q", log, want, got)
		}
	}
	lines := []string{
		"level=fatal msg=old", `time="now" level=error msg=bad K10abc::server:hunter2`, "level=info msg=fine",
	}
	if got := withoutTokens(unitsError(lines)); got != "bad [redacted]" {
		t.Errorf("got %q", got)
	}
}
