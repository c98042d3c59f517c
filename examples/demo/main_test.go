package main

import (
	"regexp"
	"strings"
	"testing"
)

func TestDemoNamesEachReasonAndOpens(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	story := `(?s)stand-in.*KubeconfigMissing.*KubeconfigInvalid.*CertificateMissing.*ServerUnreachable.*` +
		`open: .*system:node:node-1`
	if !regexp.MustCompile(story).MatchString(out.String()) {
		t.Errorf("the demo printed:\n%s", &out)
	}
}
