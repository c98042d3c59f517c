package cli

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

func TestNodesFindsItsClusterAsKubectlDoes(t *testing.T) {
	f := newFleet(t)
	f.add("w")
	other := f.home.Path("/other.yaml")
	fixture.Must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "dead",
		Clusters:       map[string]*clientcmdapi.Cluster{"dead": {Server: "https://127.0.0.1:1"}},
		Contexts:       map[string]*clientcmdapi.Context{"dead": {Cluster: "dead"}},
	}, other))
	run := func(status int, variable string, args ...string) string {
		p := f.command(binary, args...)
		p.Env = append(p.Env, "KUBECONFIG="+variable, "KUBELET_READY_KUBECONFIG=/not/for/nodes")
		return p.Go().Exits(status).Out.String()
	}
	merged := other + ":/missing:" + f.kubeconfig()
	fixture.Contains(t, run(3, merged, "nodes"), "CANNOT TELL: ServerUnreachable at https://127.0.0.1:1")
	run(0, merged, "nodes", "--context=default-context", "--request-timeout=0", "nodes/w")
	run(0, other, "nodes", "--kubeconfig", f.kubeconfig())
	fixture.Contains(t, run(3, merged, "nodes", "--context=typo"), "KubeconfigInvalid", "typo", "config get-contexts")
	fixture.Contains(t, run(3, merged, "nodes", "--kubeconfig=/missing"), "KubeconfigMissing")
	fixture.Contains(t, run(0, merged, "__complete", "nodes", "--context", ""), "dead\ndefault-context\n")
	fixture.Contains(t, run(3, "", "nodes"), "KubeconfigMissing")
	f.home.Write("/.kube/config", f.home.Render(f.home.User))
	run(0, "", "nodes")
}

func TestNodesGoesThroughTheKubeconfigsProxy(t *testing.T) {
	f := newFleet(t)
	f.add("w")
	var tunnels atomic.Int32
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tunnels.Add(1)
		server, err := new(net.Dialer).DialContext(t.Context(), "tcp", r.Host)
		if err != nil {
			return
		}
		defer func() { _ = server.Close() }()
		client, _, _ := http.NewResponseController(w).Hijack()
		defer func() { _ = client.Close() }()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(client, server) }()
		_, _ = io.Copy(server, client)
	}))
	f.home.Server.ProxyURL = strings.Replace(proxy.URL, "://", "://me:hunter2@", 1)
	f.home.WriteKubeconfig()
	f.screen(0)
	proxy.Close()
	if screen := f.screen(3); tunnels.Load() == 0 || strings.Contains(screen, "hunter2") {
		t.Errorf("after %d tunnels, got:\n%s", tunnels.Load(), screen)
	}
}

// onTerminal gives a process a terminal as its standard input and error. It returns the keyboard and the screen.
func onTerminal(t *testing.T, p *program.Process) (io.Writer, *fixture.Buffer) {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	fixture.Must(t, err)
	t.Cleanup(func() { _ = master.Close() })
	fixture.Must(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	fixture.Must(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	fixture.Must(t, err)
	t.Cleanup(func() { _ = terminal.Close() })
	p.Stdin, p.Stderr = terminal, terminal
	var screen fixture.Buffer
	go func() { _, _ = io.Copy(&screen, master) }()
	return master, &screen
}

func (f *testFleet) logInWith(script string) {
	f.home.Use(clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
		APIVersion: "client.authentication.k8s.io/v1beta1", InteractiveMode: clientcmdapi.IfAvailableExecInteractiveMode,
		Command: "sh", Args: []string{"-c", script},
	}})
}

func TestNodesLetsALoginPluginAskOnce(t *testing.T) {
	f := newFleet(t)
	f.add("w").silent(time.Hour, says(http.StatusUnauthorized, "Unauthorized"))
	f.logInWith("printf Password: >&2; read -r answer; test $answer = sesame || exit 1\n" +
		fixture.PrintToken(f.server.Token))
	const requestTimeout = 2 * time.Second
	p := f.command(binary, "nodes", "--request-timeout", requestTimeout.String())
	keyboard, screen := onTerminal(t, p)
	p.Go()
	fixture.Eventually(t, "the question", func() bool { return screen.String() != "" })
	time.Sleep(requestTimeout + time.Second) // A person takes longer than a request may, and than progress stays hidden.
	if screen.String() != "Password:" {
		t.Errorf("the terminal shows %q", screen)
	}
	_, err := io.WriteString(keyboard, "sesame\n")
	fixture.Must(t, err)
	fixture.Contains(t, p.Exits(1).Out.String(), "HeartbeatStale")
	if strings.Count(screen.String(), "Password:") != 1 {
		t.Errorf("the terminal shows %q", screen)
	}
}

func TestNodesAfterALoginThatFailsOrHangs(t *testing.T) {
	f := newFleet(t)
	f.logInWith("echo your login has expired >&2; exit 1")
	p := f.command(binary, "nodes").Go().Exits(3)
	fixture.Contains(t, p.Out.String(), "CANNOT TELL: CredentialPluginFailed")
	if p.Log.String() != "your login has expired\n" {
		t.Errorf("got %q", p.Log.String())
	}
	f.logInWith("echo waiting >&2; while kill -0 $PPID 2>/dev/null; do sleep 0.1; done")
	f.command(binary, "nodes").Go().Logs("waiting").Signal(syscall.SIGTERM).Exits(143)
}

func TestNodesObeysTheKubercsPolicyForPlugins(t *testing.T) {
	t.Parallel()
	const (
		head      = "apiVersion: kubectl.config.k8s.io/v1beta1\nkind: Preference\n"
		allowlist = head + "credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist:\n"
		denyAll   = head + "credentialPluginPolicy: DenyAll\n"
	)
	for name, tc := range map[string]struct {
		kuberc, variable string
		// refusal is empty where the plugin runs.
		refusal string
	}{
		"no policy":           {kuberc: head},
		"all allowed":         {kuberc: head + "credentialPluginPolicy: AllowAll\n"},
		"all denied":          {kuberc: denyAll, refusal: "not allowed by the credentialPluginPolicy"},
		"in a later document": {kuberc: head + "---\n" + denyAll, refusal: "not allowed"},
		"listed":              {kuberc: allowlist + "- command: sh\n"},
		"listed as in 1.35":   {kuberc: allowlist + "- name: sh\n"},
		"not listed":          {kuberc: allowlist + "- command: env\n", refusal: "not allowed"},
		"an unknown policy":   {kuberc: head + "credentialPluginPolicy: Deny\n", refusal: "no credential plugin is run"},
		"broken":              {kuberc: denyAll + "\tdefaults:\n", refusal: "cannot be parsed at line"},
		"turned off":          {kuberc: denyAll, variable: "KUBERC=off"},
		"named, and missing":  {kuberc: head, variable: "KUBERC=/missing", refusal: "cannot be read"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			f.add("w")
			f.logInWith("echo the plugin runs >&2\n" + fixture.PrintToken(f.server.Token))
			f.home.Write("/.kube/kuberc", []byte(tc.kuberc))
			p := f.command(binary, "nodes")
			p.Env = append(p.Env, strings.Fields(tc.variable)...)
			if tc.refusal == "" {
				p.Go().Exits(0)
				return
			}
			fixture.Contains(t, p.Go().Exits(3).Out.String(), tc.refusal)
			if p.Log.String() != "" {
				t.Errorf("got %q", p.Log.String())
			}
		})
	}
}

func TestNodesNamesWhatIsWrongWithAKubeconfig(t *testing.T) {
	f := newFleet(t)
	good := readText(t, f.kubeconfig())
	f.home.Write(fixture.Kubeconfig, []byte(good+"- name: default-auth\n  user: {token: other}\n"))
	fixture.Contains(t, f.screen(3), "KubeconfigInvalid", f.kubeconfig()+` has two users named "default-auth"`)
	f.home.Server.ProxyURL = "u:hunter2@host"
	f.home.WriteKubeconfig()
	if screen := f.screen(3); !strings.Contains(screen, "has a proxy-url that") || strings.Contains(screen, "hunter2") {
		t.Errorf("got:\n%s", screen)
	}
}

func TestNodesShowsProgressOnlyOnATerminal(t *testing.T) {
	f := newFleet(t)
	answer := make(chan struct{})
	f.add("w").silent(time.Hour, func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-answer:
			portRefuses(w, r)
		case <-r.Context().Done():
		}
	})
	piped := f.command(binary, "nodes", "--request-timeout=1m").Go()
	p := f.command(binary, "nodes", "--request-timeout=1m")
	_, screen := onTerminal(t, p)
	p.Go()
	const progress = "asking nodes: 1 of 1"
	fixture.Eventually(t, "progress", func() bool { return strings.Contains(screen.String(), progress) })
	close(answer)
	p.Exits(1)
	erased := strings.Repeat(" ", len(progress)) + "\r"
	fixture.Eventually(t, "the line to be erased", func() bool { return strings.HasSuffix(screen.String(), erased) })
	if log := piped.Exits(1).Log.String(); log != "" {
		t.Errorf("a pipe gets %q", log)
	}
}

func TestNodesUnderThePluginsNames(t *testing.T) {
	f := newFleet(t)
	f.add("version")
	f.add("worker-1")
	f.add("worker-2")
	named := func(name string, args ...string) *program.Process {
		link := filepath.Join(t.TempDir(), name)
		fixture.Must(t, os.Symlink(binary, link))
		return f.command(link, args...).Go()
	}
	const plugin = "kubectl-node_doctor"
	fixture.Contains(t, named(plugin).Exits(0).Out.String(), "3 nodes are Ready")
	fixture.Contains(t, named(plugin+".exe", "version").Exits(0).Out.String(), "1 node is Ready")
	fixture.Contains(t, named(plugin, "--help").Exits(0).Out.String(), "kubectl node-doctor [NAME...]")
	fixture.Contains(t, named(plugin, "--contex=a").Exits(2).Log.String(), "--context?", "kubectl node-doctor --help")
	if got := named("kubectl_complete-node_doctor", "worker-1", "w").Exits(0).Out.String(); got != "worker-2\n:4\n" {
		t.Errorf("the completions are %q", got)
	}
}

func TestNodesRefusesBadUsage(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		"nodes ../secrets":           "not a node's name",
		"nodes a -l b":               "not both",
		"nodes -l a=(":               "invalid selector",
		"nodes --request-timeout=-1": "use a duration",
		"nodes -o wide":              "use text or json",
		"nodes --chart-namespace=..": "not a namespace's name",
	} {
		fixture.Contains(t, typed(t, line).Exits(2).Log.String(), want)
	}
}

func TestPersonsKubeconfigLeadsToNodes(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	admin := testca.Spec{Name: "kubernetes-admin", Groups: []string{"system:masters"}}
	write := func(path string, pair testca.Pair) {
		n.Write(path, n.Render(clientcmdapi.AuthInfo{ClientCertificateData: pair.Cert, ClientKeyData: pair.Key}))
	}
	write("/admin.conf", n.CA.Issue(admin))
	write("/.kube/config", n.CA.Issue(admin.Valid(-2*time.Hour, -time.Hour)))
	n.Write("/token.conf", n.Render(clientcmdapi.AuthInfo{Token: "stale"}))
	write("/node.conf", n.Good())
	for _, tc := range []struct {
		command, path string
		status        int
		reason        probe.Reason
	}{
		{"check", "/admin.conf", 0, probe.Ready},
		{"doctor", "/admin.conf", 3, probe.NotANode},
		{"check", "/token.conf", 1, probe.Unauthorized},
		{"check", "/.kube/config", 1, probe.CertificateExpired},
		{"doctor", "/.kube/config", 3, probe.CertificateExpired},
	} {
		screen := typed(t, tc.command+" --kubeconfig="+n.Path(tc.path)).Exits(tc.status).Out.String()
		fixture.Contains(t, screen, "kubelet-ready nodes --kubeconfig="+n.Path(tc.path))
		if r := typed(t, tc.command+" -o json --kubeconfig="+n.Path(tc.path)).Report(); r.Reason != tc.reason {
			t.Errorf("%+v: got %s", tc, r.Reason)
		}
	}
	screen := typed(t, "check --kubeconfig="+n.Path("/node.conf")).Exits(0).Out.String()
	if strings.Contains(screen, "nodes -") {
		t.Errorf("a node's kubeconfig gets:\n%s", screen)
	}
}
