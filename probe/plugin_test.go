package probe

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
)

// alive reports whether the process whose id is in the file still runs.
func alive(t *testing.T, file string) bool {
	pid, err := os.ReadFile(file)
	fixture.Must(t, err)
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%s/stat", strings.TrimSpace(string(pid))))
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

func TestFaultyPluginFailsAndLeavesNoProcess(t *testing.T) {
	t.Parallel()
	for says, script := range map[string]string{
		"timed out: working":           "echo working >&2; trap '' TERM; wait",
		"printed more than 1 MiB":      "yes",
		"timed out: y":                 "yes >&2",
		"failed (exit status 3): last": "echo first >&2; echo last >&2; exit 3",
		"failed (signal: killed)":      "kill -9 $$",
		"printed nothing":              "cat", // ends, since there is no input
		"other than an ExecCredential": strings.Replace(fixture.PrintToken("t"), "v1beta1", "v1", 1),
		"neither a token":              fixture.PrintToken(""),
	} {
		t.Run(says, func(t *testing.T) {
			t.Parallel()
			n, _ := fixture.StandIn(t)
			n.UsePlugin(fmt.Sprintf("sleep 1000 & echo $! >'%s'\n%s", n.Path("/child"), script))
			opts := onHost(n)
			if opts.RequestTimeout = time.Hour; strings.Contains(says, "timed out") {
				opts.RequestTimeout = 2 * time.Second
			}
			fixture.Contains(t, checked(t, opts, CredentialPluginFailed).Message, says)
			fixture.Eventually(t, "the plugin's child to die", func() bool { return !alive(t, n.Path("/child")) })
		})
	}
}

func TestPluginThatCannotBeRun(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	n.UsePlugin("")
	for command, says := range map[string]string{
		"no-such-plugin":     "not found",
		"./absent":           "/etc/kubernetes/absent was not found",
		n.Path("/plugin.sh"): "permission denied",
	} {
		n.User.Exec.Command = command
		n.WriteKubeconfig()
		fixture.Contains(t, checked(t, onHost(n), CredentialPluginFailed).Message, says)
	}
	n.User.Exec.InteractiveMode = clientcmdapi.AlwaysExecInteractiveMode
	n.WriteKubeconfig()
	fixture.Contains(t, checked(t, onHost(n), CredentialPluginFailed).Message, "terminal")
}

func TestHungPluginDoesNotBlockTheNextAttempt(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	n.UsePlugin("sleep 1000")
	opts := onHost(n)
	opts.RequestTimeout = time.Second
	g := waiting(t, opts, waitPolicy(&Options{}))
	g.shut(CredentialPluginFailed)
	n.Write("/plugin.sh", []byte(fixture.PrintToken(n.Token)))
	g.opens()
}

func TestPluginGivesACertificateAndIsToldOfTheCluster(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	pair := n.Good()
	const apiVersion = "client.authentication.k8s.io/v1"
	status := fmt.Sprintf(`{"clientCertificateData":%q,"clientKeyData":%q}`, pair.Cert, pair.Key)
	credential := fmt.Sprintf(`{"apiVersion":%q,"kind":"ExecCredential","status":%s}`, apiVersion, status)
	credentialFile := n.Write("/credential", []byte(credential))
	n.UsePlugin(fmt.Sprintf(`echo "$REGION $KUBERNETES_EXEC_INFO" >>%s; cat %s`, n.Path("/told"), credentialFile))
	plugin := n.User.Exec
	plugin.APIVersion = apiVersion
	plugin.InteractiveMode = clientcmdapi.NeverExecInteractiveMode
	plugin.ProvideClusterInfo = true
	plugin.Env = []clientcmdapi.ExecEnvVar{{Name: "REGION", Value: "north"}}
	n.Server.Extensions = map[string]runtime.Object{
		"client.authentication.k8s.io/exec": &runtime.Unknown{Raw: []byte(`{"audience":"x"}`)},
	}
	n.WriteKubeconfig()

	waiting(t, onHost(n), noRetry).opens() // looks again while the plugin runs
	_, err := fixture.WhoAmI(t.Context(), n.Path(fixture.Kubeconfig))
	fixture.Must(t, err)
	told, err := os.ReadFile(n.Path("/told"))
	fixture.Must(t, err)
	lines := strings.Split(strings.TrimSpace(string(told)), "\n\n")
	if len(lines) != 2 || lines[0] != lines[1] || !strings.Contains(lines[0], n.URL) {
		t.Errorf("we and client-go told the plugin:\n%s", told)
	}
}

func TestPluginIsNotRunAgainWhileNothingListens(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	server.Stop()
	n.UsePlugin(fmt.Sprintf("echo >>%s\n%s", n.Path("/runs"), fixture.PrintToken(n.Token)))
	g := waiting(t, onHost(n), policy{firstDelay: time.Hour, longestDelay: time.Hour, refusedDelay: time.Millisecond})
	g.shut(ServerUnreachable)
	time.Sleep(100 * time.Millisecond) // room for many retries
	server.Restart()
	g.opens()
	if runs, _ := os.ReadFile(n.Path("/runs")); len(runs) != 1 {
		t.Errorf("run %d times", len(runs))
	}
}

func TestPluginsTokenIsKeptUntilItIsRejected(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	script := fmt.Sprintf("echo >>%s\n%s", n.Path("/runs"), fixture.PrintToken(n.Token))
	n.UsePlugin(script)
	opts := onHost(n)
	opts.Interval = 5 * time.Millisecond
	r := watching(t, opts)
	r.becomes(Ready)
	wantRuns := func(want int) {
		t.Helper()
		before := server.Connections.Load()
		fixture.Eventually(t, "ten proofs on new connections", func() bool { return server.Connections.Load() > before+10 })
		if runs, _ := os.ReadFile(n.Path("/runs")); len(runs) != want {
			t.Errorf("run %d times, want %d", len(runs), want)
		}
	}
	n.Write("/plugin.sh", []byte("exit 1"))
	wantRuns(1)

	n.Write("/plugin.sh", []byte(script))
	var reject sync.Once
	server.Change(func(s *standin.State) {
		s.Fault = func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			reject.Do(func() { next = standin.Status(401, "") })
			next.ServeHTTP(w, r)
		}
	})
	wantRuns(2)
	r.stayedReady()
}

// The e2e tests run one that is there, which takes root.
func TestChrootedPluginIsLookedForInsideTheRootAlone(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	n.UsePlugin(fixture.PrintToken(n.Token))
	r := checked(t, Options{HostRoot: n.Root, ChrootPlugin: true}, CredentialPluginFailed)
	fixture.Contains(t, r.Message, "plugin sh was not found")
}
