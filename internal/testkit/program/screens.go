package program

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
)

// Screens returns what a command prints in the named states of a node, or in every known
// state if none is named. The parts that differ between runs are replaced.
func Screens(t *testing.T, binary string, c fixture.Cluster, command string, names ...string) string {
	var all strings.Builder
	for _, r := range runInStates(t, binary, c, names, command) {
		<-r.Done
		fmt.Fprintf(&all, "## %s\n\n%s\n", r.state, Normalize(r.Out.String(), r.root))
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
	{regexp.MustCompile(`the fullest is .*`), "USAGE"},
	{regexp.MustCompile(`uid \d+ may|owner \d+ and mode \d+`), "ACCESS"},
	{regexp.MustCompile(`system:node:` + regexp.QuoteMeta(hostname()) + `$`), "system:node:HOST"},
	{regexp.MustCompile(`(itself |NodeName:)` + regexp.QuoteMeta(hostname()) + `([, ])`), "${1}HOST$2"},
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
