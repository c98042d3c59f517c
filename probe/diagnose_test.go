package probe

import (
	"cmp"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
)

// A patient is a healthy node with a kubelet that is only described. The e2e
// tests cause the same states on a real one.
type patient struct {
	*fixture.Node
	server  *standin.Server
	kubelet *kubelet.Details
	opts    Options
	clock   time.Duration // how far ahead it is
}

func newPatient(t *testing.T) *patient {
	n, server := fixture.StandIn(t)
	n.Join()
	server.Change(func(s *standin.State) { s.Registered, s.Heartbeat, s.BootID = true, time.Now(), "ours" })
	flags := kubelet.Flags{Kubeconfig: fixture.Kubeconfig, CertDir: fixture.CertDir, Bootstrap: fixture.Bootstrap}
	return &patient{Node: n, server: server, opts: Options{HostRoot: n.Root}, kubelet: &kubelet.Details{
		Kubelet:  kubelet.Kubelet{Unit: "kubelet.service", State: kubelet.Running, Flags: flags},
		Config:   kubelet.Config{Known: true, RotateCertificates: true},
		NodeName: fixture.NodeName,
		Age:      time.Hour,
	}}
}

func (p *patient) diagnose(t *testing.T) Report {
	opts, err := p.opts.complete()
	fixture.Must(t, err)
	s := &source{opts: opts}
	if p.kubelet != nil {
		s.kubelet = &p.kubelet.Kubelet
	}
	return s.diagnose(t.Context(), &examination{kubelet: p.kubelet, unseen: "hidden", bootID: "ours"}, func() time.Time { return time.Now().Add(p.clock) })
}

func (p *patient) crash() {
	p.kubelet.State, p.kubelet.LastError = kubelet.CrashLooping, `"command failed" err="swap is on"`
}

func (p *patient) storeAlone(pem []byte) {
	p.Remove(fixture.CertDir)
	p.Symlink(p.Write(fixture.CertDir+"/one.pem", pem), fixture.Link)
}

func TestDiagnosis(t *testing.T) {
	t.Parallel()
	silent := func(p *patient) { p.server.Change(func(s *standin.State) { s.Heartbeat = time.Now().Add(-time.Hour) }) }
	twin := func(p *patient) { p.server.Change(func(s *standin.State) { s.BootID = "theirs" }) }
	for name, tc := range map[string]struct {
		change      func(*patient)
		reason      Reason
		warning     Reason
		says, omits string
		undecided   bool
	}{
		"healthy":        {change: func(*patient) {}, reason: Ready},
		"kubelet unseen": {change: func(p *patient) { p.kubelet = nil }, reason: Ready},
		"offline":        {change: func(p *patient) { p.opts.Offline = true }, reason: Undetermined, undecided: true},
		"wrong root":     {change: func(p *patient) { p.kubelet, p.opts.HostRoot = nil, "/no/such" }, reason: KubeconfigMissing, undecided: true},
		"plugin unseen": {reason: CredentialPluginFailed, undecided: true, change: func(p *patient) {
			p.kubelet = nil
			p.Remove(fixture.CertDir)
			p.UsePlugin("")
		}},

		"stopped":                   {change: func(p *patient) { p.kubelet.State = kubelet.Stopped }, reason: KubeletNotRunning, says: "systemctl start kubelet"},
		"crashing":                  {change: (*patient).crash, reason: KubeletNotRunning, says: "swap is on"},
		"crashing, offline":         {change: func(p *patient) { p.crash(); p.opts.Offline = true }, reason: KubeletNotRunning},
		"crashing, with its server": {change: func(p *patient) { p.crash(); p.server.Stop() }, reason: KubeletNotRunning},
		"crashing on a certificate": {change: func(p *patient) { p.crash(); p.storeAlone(nil) }, reason: CertificateInvalid},
		"crashing before it joins": {reason: KubeletNotRunning, omits: "csr", change: func(p *patient) {
			p.crash()
			p.Remove(fixture.Kubeconfig)
			p.WriteBootstrap(p.BootstrapToken)
		}},
		"crashing without a runtime": {reason: KubeletNotRunning, says: "systemctl restart crio", change: func(p *patient) {
			p.crash()
			p.Remove(fixture.CertDir)
			p.kubelet.DeadRuntime = "/var/run/crio/crio.sock"
		}},
		"secrets in its log": {reason: KubeletNotRunning, says: `\x1b`, omits: "hunter2", change: func(p *patient) {
			p.crash()
			p.kubelet.Environment, p.kubelet.LastError = []string{"API_SECRET=hunter2a"}, "hunter2a \x1b[2J http://me:hunter2b@proxy"
		}},
		"never joined":    {reason: KubeconfigMissing, says: "has not joined", change: func(p *patient) { p.crash(); p.Remove("/etc"); p.Remove("/var") }},
		"kubeconfig lost": {reason: KubeconfigMissing, omits: "has not joined", change: func(p *patient) { p.crash(); p.Remove("/etc") }},

		"renamed":                 {change: func(p *patient) { p.kubelet.NodeName = "other"; silent(p) }, reason: NodeNameMismatch, says: "set-hostname node-1"},
		"named by a cloud":        {change: func(p *patient) { p.kubelet.NodeName = "other" }, reason: Ready},
		"cloned under a new name": {change: func(p *patient) { p.kubelet.NodeName = "other"; twin(p) }, reason: NodeNameMismatch, warning: NodeClaimedElsewhere, omits: "set-hostname"},
		"cloned":                  {change: twin, reason: Ready, warning: NodeClaimedElsewhere},
		"cloned, kubelet unseen":  {change: func(p *patient) { p.kubelet = nil; twin(p) }, reason: Undetermined, undecided: true},
		"just rebooted":           {change: func(p *patient) { p.kubelet.Age = 10 * time.Second; twin(p) }, reason: Ready},
		"silent":                  {change: silent, reason: HeartbeatStale, says: "expired"},
		"silent since its start": {reason: HeartbeatStale, says: "since it started", change: func(p *patient) {
			p.kubelet.Age = 20 * time.Second
			p.server.Change(func(s *standin.State) { s.Heartbeat = time.Now().Add(-25 * time.Second) })
		}},
		"not Ready": {reason: NodeNotReady, says: "cni plugin not initialized", change: func(p *patient) {
			p.server.Change(func(s *standin.State) { s.NotReady = "cni plugin not initialized" })
		}},
		"runtime just died": {change: func(p *patient) { p.kubelet.DeadRuntime = "/run/containerd/containerd.sock" }, reason: NodeNotReady, says: "restart containerd"},
		"server cannot read": {reason: ServerError, says: "needs no repair", change: func(p *patient) {
			p.server.Change(func(s *standin.State) {
				s.Fault = func(w http.ResponseWriter, r *http.Request, next http.Handler) {
					if r.Method == http.MethodGet {
						next = standin.Status(500, "etcdserver: request timed out")
					}
					next.ServeHTTP(w, r)
				}
			})
		}},

		"foreign link beside a good token": {reason: Unauthorized, change: func(p *patient) {
			p.storeAlone(p.Foreign().PEM())
			p.User.Token = p.Token
			p.WriteKubeconfig()
		}},
		"the same without rotation": {reason: Ready, warning: RotationOff, change: func(p *patient) {
			p.kubelet.RotateCertificates = false
			p.storeAlone(p.Foreign().PEM())
			p.User.Token = p.Token
			p.WriteKubeconfig()
		}},
		"foreign store": {reason: Unauthorized, says: "keep the kubeconfig", change: func(p *patient) { p.Embed(p.Good()); p.storeAlone(p.Foreign().PEM()) }},
		"both foreign": {reason: Unauthorized, says: "kubelet.conf.bak", omits: "keep the kubeconfig",
			change: func(p *patient) { p.Embed(p.Foreign()); p.storeAlone(p.Foreign().PEM()) }},
		"expired store": {reason: Ready, warning: NotRotating, change: func(p *patient) { p.Embed(p.Good()); p.storeAlone(p.Expired().PEM()) }},
		"embedded expired under a running kubelet": {reason: Ready, warning: NotRotating, change: func(p *patient) { p.Embed(p.Expired()) }},
		"its own proxy": {reason: ServerUnreachable, says: "NO_PROXY in /proxy.conf", omits: "hunter2", change: func(p *patient) {
			// Go never proxies loopback. The unspecified address is proxied.
			p.server.Stop()
			p.kubelet.Environment = []string{"https_proxy=" + strings.Replace(p.URL, "https://", "http://me:hunter2@", 1)}
			p.kubelet.ProxyFile, p.Server.Server = "/proxy.conf", "https://0.0.0.0:1"
			p.WriteKubeconfig()
		}},
		"clock ahead":              {change: func(p *patient) { p.clock = 17520 * time.Hour }, reason: ClockSkew, says: "ahead", omits: "token"},
		"expired, and a clock off": {change: func(p *patient) { p.clock = time.Hour; p.storeAlone(p.Expired().PEM()) }, reason: CertificateExpired, says: "(1) set the clock"},
		"expired, with no server":  {change: func(p *patient) { p.server.Stop(); p.storeAlone(p.Expired().PEM()) }, reason: CertificateExpired, says: "(1) check that this node's clock"},
		"expired, with no bootstrap flag": {reason: CertificateExpired, says: "keep the files",
			change: func(p *patient) { p.kubelet.Bootstrap = ""; p.storeAlone(p.Expired().PEM()) }},
		"serving certificate": {change: func(p *patient) { p.kubelet.ServerTLSBootstrap = true }, reason: ServingCertificateNotReady},
		"one name for all nodes": {reason: Ready, change: func(p *patient) {
			p.storeAlone(p.CA.Issue(testca.Spec{Name: "system:node", Groups: []string{"system:nodes"}}).PEM())
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPatient(t)
			tc.change(p)
			r := p.diagnose(t)
			var warnings Reason
			for _, w := range r.Warnings {
				warnings += w.Reason
			}
			failed := slices.ContainsFunc(r.Checks, func(c CheckResult) bool { return c.Status == StatusFailed })
			if r.Reason != tc.reason || warnings != tc.warning || failed != (!r.Ready && !tc.undecided) || r.Ready != (len(r.Steps) == 0) {
				t.Fatalf("got %+v", r)
			}
			text := r.Message + "\n" + r.Hint + "\n" + r.Kubelet.LastError
			if !strings.Contains(text, tc.says) || strings.Contains(text, cmp.Or(tc.omits, "\x1b")) {
				t.Errorf("want %q and not %q in:\n%s", tc.says, tc.omits, text)
			}
		})
	}
}

func TestOnlyDiagnoseRunsThePluginInTheKubeletsEnvironment(t *testing.T) {
	t.Parallel()
	p := newPatient(t)
	p.Remove(fixture.CertDir)
	fixture.Must(t, os.Chmod(p.Write("/bin/own-plugin", []byte("#!/bin/sh\n"+fixture.PrintToken("'$GIVEN'"))), 0o700))
	p.Use(clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{APIVersion: "client.authentication.k8s.io/v1beta1", Command: "own-plugin"}})
	p.opts, p.kubelet.Environment = onHost(p.Node), []string{"PATH=" + p.Path("/bin"), "GIVEN=" + p.Token}
	if r := p.diagnose(t); !r.Ready {
		t.Errorf("got %+v", r)
	}
	checked(t, p.opts, CredentialPluginFailed)
}

func TestStartingKubeletIsGivenTime(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		age      time.Duration
		restarts int
		reason   Reason
		waits    bool
	}{
		{time.Second, 0, HeartbeatStale, true},
		{time.Second, 0, Ready, false},
		{time.Second, 1, Ready, true},
		{kubeletStartUp, 1, HeartbeatStale, false},
	} {
		x := examination{kubelet: &kubelet.Details{Kubelet: kubelet.Kubelet{State: kubelet.Running}, Age: tc.age, Restarts: tc.restarts}}
		if x.mayYetChange(Report{Ready: tc.reason == Ready, Reason: tc.reason}) != tc.waits {
			t.Errorf("%+v", tc)
		}
	}
}
