//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/probe"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

// awaitStatus waits until a sidecar's report has the reason, about the kubeconfig.
func awaitStatus(t *testing.T, url string, reason probe.Reason, kubeconfig string) {
	t.Helper()
	cluster.Eventually(t, fmt.Sprintf("%s to show %s about %s", url, reason, kubeconfig), func() bool {
		var r probe.Report
		status, body := fetchPage(t, url+"/status")
		return status == http.StatusOK && json.Unmarshal([]byte(body), &r) == nil &&
			r.Reason == reason && r.Kubeconfig == kubeconfig
	})
}

func TestEveryCommandJudgesTheKubeletsOwnFiles(t *testing.T) {
	const (
		hardened = "kubelet-ready-serve.service"
		dir      = "/var/lib/kubelet/own files"
		own      = dir + "/node.conf"
		link     = dir + "/certs/kubelet-client-current.pem"
	)
	// These come after the usual flags, and so override them.
	n := newSystemdNode(t, "$OWN_FILES", "--cert-dir", "${CERTS}")
	environment := cluster.WriteFile(t, dir+"/env",
		[]byte("# paths\nOWN_FILES=\"--kubeconfig '../own files/node.conf'\"\n"))
	const dropIn = "[Service]\nEnvironment=\"CERTS=%s/certs\"\nEnvironmentFile=%s\nWorkingDirectory=%[1]s\n"
	n.Install("kubelet.service.d/own.conf", fmt.Sprintf(dropIn, dir, environment))
	n.ship(".", "systemd/"+hardened)

	// The plain sidecar starts before there is any kubelet to be seen.
	n.Install("kubelet.service.d/hidden.conf", "[Service]\nExecStart=\nExecStart=true\n")
	n.Ctl("daemon-reload")
	n.run("serve", "--listen=127.0.0.1:10282")
	awaitStatus(t, "http://127.0.0.1:10282", probe.KubeconfigMissing, "")
	n.Install("kubelet.service.d/hidden.conf", "")
	n.Ctl("daemon-reload")
	n.Ctl("start", kubeletUnit)
	n.cluster.Approve(n.cluster.PendingRequest().Name)
	n.run("wait", "--require=node").Exits(0)
	good := textOf(t, link)

	want := func(reason probe.Reason) {
		t.Helper()
		n.Ctl("restart", hardened)
		timeout := map[bool]string{true: "--timeout=1m", false: "--timeout=1s"}[reason == probe.Ready]
		for _, p := range []*program.Process{n.run("check", "--output=json"), n.run("wait", "--output=json", timeout)} {
			r := p.Report()
			ownFiles := r.Kubeconfig == own && r.CertDir == filepath.Dir(link) && r.KubeconfigSource == "kubelet"
			if r.Reason != reason || !ownFiles {
				t.Fatalf("want %s about the kubelet's own files, got %+v", reason, r)
			}
		}
		awaitStatus(t, "http://127.0.0.1:10281", reason, own)
		awaitStatus(t, "http://127.0.0.1:10282", reason, own)
	}
	writeStale := func(pair testca.Pair) {
		user := clientcmdapi.AuthInfo{ClientCertificateData: pair.Cert, ClientKeyData: pair.Key}
		cluster.WriteFile(t, cluster.KubeconfigPath, n.cluster.Kubeconfig(user))
	}
	threeStates := func() {
		t.Helper()
		removePath(t, cluster.KubeconfigPath)
		cluster.WriteFile(t, link, []byte(good))
		want(probe.Ready)
		writeStale(testca.New("an earlier cluster").Issue(testca.Node(cluster.NodeName)))
		want(probe.Ready)
		writeStale(n.cluster.CA.Issue(testca.Node(cluster.NodeName)))
		cluster.WriteFile(t, link, nil)
		want(probe.CertificateInvalid)
	}
	threeStates()
	n.wantKubeletUntouched()

	// As with kubeadm's unit, a crash-looping kubelet is absent most of the time.
	n.Install("kubelet.service.d/slow.conf", "[Service]\nRestartSec=3s\n")
	n.Ctl("daemon-reload")
	cluster.WriteFile(t, cluster.KubeletConfigPath, []byte("broken"))
	n.Ctl("restart", kubeletUnit)
	n.awaitCrashLoop()
	threeStates()
}

// The unit runs a script in the kubelet's place, which writes down the arguments that systemd has given it.
func TestFlagsOfAStoppedKubeletAreThoseThatSystemdGivesOrNone(t *testing.T) {
	const dir, kubelet = "/opt/unit", "/opt/unit/kubelet-1.34"
	c := cluster.Start(t, cluster.Options{NoControllers: true})
	layOutJoinedNode(t, c)
	n := systemdNode{cluster.StartSystemd(t), t, c}
	t.Cleanup(func() { removePath(t, dir) })
	cluster.WriteFile(t, kubelet, []byte("#!/bin/sh\nprintf '%s\\n' \"$@\" >"+dir+"/args\n"))
	cluster.Run(t, "chmod", "755", kubelet)
	n.Ctl("set-environment", "ELSEWHERE="+cluster.KubeconfigPath)

	plain := kubelet + " --kubeconfig=" + cluster.KubeconfigPath + " $B"
	for _, tc := range []struct{ command, file, source string }{
		{plain, "B=--cert-dir=/x", "kubelet"},
		{plain, `B="--node-labels="a=b" --cert-dir=/x"`, "kubelet"},
		{plain, `B="--node-labels="a=b --cert-dir=/x`, "kubelet"},
		{plain, `B='--v=2 ' "--cert-dir=/x"`, "kubelet"},
		{"/bin/bash -ec 'exec " + kubelet + " --kubeconfig=$$KC'", "KC=" + cluster.KubeconfigPath, "location"},
		{kubelet + " --kubeconfig=${ELSEWHERE}", "", "location"},
	} {
		file := cluster.WriteFile(t, dir+"/env", []byte(tc.file+"\n"))
		n.Install(kubeletUnit, "[Unit]\nStartLimitIntervalSec=0\n"+
			fmt.Sprintf("[Service]\nType=oneshot\nEnvironmentFile=%s\nExecStart=%s\n", file, tc.command))
		n.Ctl("daemon-reload")
		n.Ctl("start", kubeletUnit)
		given := strings.Split(textOf(t, dir+"/args"), "\n")
		r := n.run("check", "--output=json").Report()
		sameCertDir := (r.CertDir == "/x") == slices.Contains(given, "--cert-dir=/x")
		if r.KubeconfigSource != tc.source || !slices.Contains(given, "--kubeconfig="+r.Kubeconfig) || !sameCertDir {
			t.Errorf("%+v: systemd gave %q, but got %s and %s by %s", tc, given, r.Kubeconfig, r.CertDir, r.KubeconfigSource)
		}
	}
}

// An impostor is a shell named kubelet, whose arguments name a kubeconfig with a plugin.
type impostor struct{ program, kubeconfig, proof string }

func newImpostor(t *testing.T, c *cluster.Cluster) impostor {
	const dir = "/opt/impostor"
	i := impostor{dir + "/kubelet", dir + "/kubeconfig", dir + "/plugin-was-run"}
	cluster.WriteFile(t, i.kubeconfig, c.Kubeconfig(clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
		APIVersion: "client.authentication.k8s.io/v1beta1", Command: "touch", Args: []string{i.proof},
	}}))
	cluster.Run(t, "install", "/bin/sh", i.program)
	t.Cleanup(func() { removePath(t, dir) })
	return i
}

func (i impostor) command() string {
	return fmt.Sprintf("%s -c 'sleep 1000; :' --kubeconfig=%s", i.program, i.kubeconfig)
}

func (i impostor) running() bool {
	cmdlines, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	return slices.ContainsFunc(cmdlines, func(path string) bool {
		cmdline, _ := os.ReadFile(path)
		return strings.HasPrefix(string(cmdline), i.program+"\x00")
	})
}

// The guest's tests add a root process in a real container.
func TestProcessNamedKubeletChoosesNothing(t *testing.T) {
	c := cluster.Start(t, cluster.Options{NoControllers: true})
	layOutJoinedNode(t, c)
	n := systemdNode{cluster.StartSystemd(t), t, c}
	i := newImpostor(t, c)
	const nested = `sh -ec 'cd /sys/fs/cgroup/app.slice/kubelet-kind.service; ` +
		`mkdir -p kubelet.slice/kubelet.service; ` +
		`echo 0 >kubelet.slice/kubelet.service/cgroup.procs; exec "$$@"' sh `
	for _, tc := range []struct {
		name, unit, prefix string
		believed           bool
	}{
		{"an ordinary user, even in a unit of the right name", "kubelet-user.service",
			"setpriv --reuid=65534 --regid=65534 --clear-groups ", false},
		{"root in some other service", "cron.service", "", false},
		{"root in a PID namespace", "kubelet-container.service", "unshare --pid --fork ", false},
		{"root in a nested kubelet.service", "kubelet-kind.service", nested, false},
		{"root in the kubelet's service", "kubelet-real.service", "", true},
	} {
		n.Install(tc.unit, "[Service]\nKillSignal=KILL\nExecStart="+tc.prefix+i.command()+"\n")
		n.Ctl("start", tc.unit)
		cluster.Eventually(t, "the impostor to start", i.running)
		for _, p := range []*program.Process{
			n.run("check", "--output=json"),
			n.run("wait", "--output=json", "--timeout=2s"),
		} {
			r := p.Report()
			_, err := os.Stat(i.proof)
			if chosen, run := r.Kubeconfig == i.kubeconfig, err == nil; chosen != tc.believed || run != tc.believed {
				t.Errorf("%s: %s was chosen, and the plugin was run: %t", tc.name, r.Kubeconfig, run)
			}
		}
		n.Ctl("stop", tc.unit)
		cluster.Eventually(t, "the impostor to end", func() bool { return !i.running() })
	}
}
