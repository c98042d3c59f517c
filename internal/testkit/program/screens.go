package program

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
)

// Screens returns what check prints in each known state of a node, with the
// parts that differ between runs replaced.
func Screens(t *testing.T, binary string, c fixture.Cluster) string {
	var all strings.Builder
	var checks []*Process
	var scenes []*scene
	for _, tc := range cases {
		s := newScene(t, c, tc)
		scenes, checks = append(scenes, s), append(checks, s.command(binary, "check").Go())
	}
	for i, check := range checks {
		<-check.Done
		fmt.Fprintf(&all, "## %s\n\n%s\n", cases[i].name, Normalize(check.Out.String(), scenes[i].Root))
	}
	return all.String()
}

var volatile = []struct {
	pattern *regexp.Regexp
	name    string
}{
	{regexp.MustCompile(`127\.\d+\.\d+\.\d+`), "IP"},
	{regexp.MustCompile(`IP:\d+`), "IP:PORT"},
	{regexp.MustCompile(`\d{4}-\d\d-\d\d[T-]\d\d[:-]\d\d[:-]\d\dZ?`), "TIME"},
	{regexp.MustCompile(`\b\d+[ydhms](\d+[dhms])?( ago)?$|\b\d+[ydhms](\d+[dhms])? ago`), "DURATION"},
	{regexp.MustCompile(`uid \d+ may|owner \d+ and mode \d+`), "ACCESS"},
	{regexp.MustCompile(`system:node:` + regexp.QuoteMeta(hostname()) + `$`), "system:node:HOST"},
}

func hostname() string {
	name, _ := os.Hostname()
	return strings.ToLower(name)
}

// Normalize replaces a node's root, addresses and times in a program's output.
func Normalize(text, root string) string {
	lines := strings.Split(strings.ReplaceAll(text, root, ""), "\n")
	for i := range lines {
		for _, v := range volatile {
			lines[i] = v.pattern.ReplaceAllString(lines[i], v.name)
		}
	}
	return strings.Join(lines, "\n")
}
