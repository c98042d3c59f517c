package main

import (
	"strings"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/program"
)

func TestBadUsageIsOneLineThatNamesTheMistake(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ env, args, names string }{
		{"", "", "no command"},
		{"", "frobnicate", `"frobnicate"`},
		{"", "--offline check", "after the command"},
		{"", "check --timeout=1s", "--timeout"},
		{"", "check --\x1b[2J", `\x1b[2J`},
		{"", "check extra", `"extra"`},
		{"", "check --output=yaml", "text or json or line"},
		{"", "check --require=pods", "serving-certificate"},
		{"", "check --offline --require=node", "--offline"},
		{"", "check --request-timeout=0", "zero"},
		{"", "check --log-level=loud", "debug"},
		{"", "check --log-format=xml", "json"},
		{"", "check --kubeconfig", "needs an argument"},
		{"", "wait --timeout=30", "unit"},
		{"", "wait --timeout=-1s", "negative"},
		{"", "wait --output=line", "json"},
		{"", "wait true", "after --"},
		{"", "wait true -- false", "after --"},
		{"", "wait -host-root /host -- df -h", "two dashes"},
		{"", "check -hh", "two dashes"},
		{"", "wait --", "no command follows"},
		{"", "serve --listen=10281", "HOST:PORT"},
		{"", "serve --interval=0s", "zero"},
		{"", "version now", `"now"`},
		{"KUBELET_READY_TIMEOUT=soon", "wait", "KUBELET_READY_TIMEOUT"},
		{"KUBELET_READY_OFFLINE=perhaps", "check", "KUBELET_READY_OFFLINE"},
		{"KUBELET_READY_REQUIRE=heartbeat", "check --offline", "--offline"},
		{"MAINPID=-1", "wait", "MAINPID"},
	} {
		t.Run(tc.env+" "+tc.args, func(t *testing.T) {
			p := program.Command(t, binary, strings.Fields(tc.args)...)
			p.Env = append(p.Env, strings.Fields(tc.env)...)
			log := p.Go().Exits(2).Log.String()
			fixture.Contains(t, log, tc.names)
			if strings.Count(log, "\n") != 1 || p.Out.String() != "" {
				t.Error("want one line, on standard error")
			}
		})
	}
}

func TestHelpAndVersion(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"help": "Examples:", "--help": "Examples:", "wait -h": "Examples:",
		"version": "kubelet-ready test go1.", "--version": "kubelet-ready test go1.",
	} {
		fixture.Contains(t, program.Command(t, binary, strings.Fields(args)...).Go().Exits(0).Out.String(), want)
	}
}

func TestEnvironmentTwinsYieldToFlags(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	n.Join()
	env := []string{"KUBELET_READY_HOST_ROOT=" + n.Root, "KUBELET_READY_NODE_NAME=other", "KUBELET_READY_OUTPUT=line", "KUBELET_READY_REQUIRE=node"}

	p := program.Command(t, binary, "check")
	p.Env = env
	fixture.Contains(t, p.Go().Exits(1).Out.String(), "IdentityMismatch: ")

	p = program.Command(t, binary, "check", "--node-name= system:node:Node-1", "--require=")
	p.Env = env
	fixture.Contains(t, p.Go().Exits(0).Out.String(), "Ready: ")
}

func TestRelativePathsStartFromTheWorkingDirectory(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	n.Join()
	for _, args := range [][]string{{"--kubeconfig=kubernetes/kubelet.conf"}, {"--host-root=../"}, {"--host-root=..", "--kubeconfig=etc/kubernetes/kubelet.conf"}} {
		p := program.Command(t, binary, append([]string{"check"}, args...)...)
		p.Dir = n.Path("/etc")
		p.Go().Exits(0)
	}
}
