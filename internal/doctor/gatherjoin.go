package doctor

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
)

// Join is what can be seen of an attempt to join a cluster. No text in it holds a secret.
type Join struct {
	// Kubeadm is a kubeadm join that still runs, or zero.
	Kubeadm host.Process
	// KubeadmError is the one with which kubeadm has ended under cloud-init, in this boot.
	KubeadmError string
	// Unit is a distribution's service that should have joined this node, and UnitError its last error.
	Unit, UnitError string
}

const cloudInitLog = "/var/log/cloud-init-output.log"

// joiningUnits are the services that join a node by themselves.
var joiningUnits = []string{
	"k3s-agent.service", "k3s.service", "rke2-agent.service", "rke2-server.service", "k0sworker.service",
}

func (f *Facts) readJoin(ctx context.Context) Join {
	j := Join{Kubeadm: runningKubeadmJoin()}
	if j.Kubeadm.PID != 0 {
		return j
	}
	if host.Local.Changed(cloudInitLog).After(f.Credential.Now.Add(-host.Uptime())) {
		lines, _ := host.Local.Tail(cloudInitLog)
		j.KubeadmError = f.withoutSecrets(withoutTokens(kubeadmsError(lines)))
	}
	for _, unit := range joiningUnits {
		u, err := host.Local.Unit(ctx, unit)
		if err != nil {
			break
		}
		if state := u.Get("ActiveState"); state != "" && state != "inactive" {
			lines, _ := host.Local.Journal(ctx, "--unit="+unit)
			j.Unit, j.UnitError = unit, f.withoutSecrets(withoutTokens(unitsError(lines)))
			break
		}
	}
	return j
}

// runningKubeadmJoin returns only a process of root's. Nothing of its arguments is kept, since they hold the token.
func runningKubeadmJoin() host.Process {
	for _, process := range host.Local.RootsProcesses("kubeadm") {
		if slices.Contains(host.Local.Command(process.PID), "join") {
			return process
		}
	}
	return host.Process{}
}

// kubeadmsError returns the last error of a join in cloud-init's output, from its last run alone.
func kubeadmsError(lines []string) (found string) {
	failed := regexp.MustCompile(`^(error: )?error execution phase |\b(bootstrapToken\.token|discovery)\b.*Invalid`)
	for _, line := range lines {
		switch {
		case strings.HasPrefix(line, "Cloud-init v.") && strings.Contains(line, " running "):
			found = ""
		case failed.MatchString(line):
			found = strings.TrimPrefix(line, "error: ")
		case found != "" && strings.HasPrefix(line, "\t[ERROR "):
			found += " " + strings.TrimSpace(line)
		}
	}
	return found
}

// unitsError also takes a line that is no error by its level, since k3s reports a rejected password as information.
func unitsError(lines []string) string {
	failed := regexp.MustCompile(`level=(error|fatal)|^Error: |Waiting to retrieve agent configuration`)
	for _, line := range slices.Backward(lines) {
		if failed.MatchString(line) {
			return regexp.MustCompile(`^time="[^"]*" level=\w+ (msg=)?`).ReplaceAllString(line, "")
		}
	}
	return ""
}

// withoutTokens removes what only an error of a join holds: a token that is mistyped, and one of k3s.
func withoutTokens(line string) string {
	tokens := regexp.MustCompile(`((?i:token|Invalid value):? \\?")[^"]{7,}|\bK10\S+`)
	return tokens.ReplaceAllString(line, "${1}[redacted]")
}
