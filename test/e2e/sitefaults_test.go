//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/fleet"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/probe"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

func TestSite(t *testing.T) {
	part := siteParts(t)
	part("one alert at 20 days", site.alertOnce)
	part("47 hours left", site.warnEverywhere)
	part("the third serves beside two expired", site.repairOthersFirst)
	part("one off, and another to renew", site.renewBesideDeadMember)
	part("one off, and etcd's CA to renew", site.keepLastMemberRunning)
	part("a firewall before two API servers", site.dropServerPorts)
	part("two off", site.loseQuorum)
	part("a hung etcd", site.hangEtcd)
	part("all booted after their expiry", site.repairInTurn)
	part("a return to an expired leader", site.returnToExpiredLeader)
	part("a bad flag in every scheduler", site.breakSchedulers)
	part("pods that the runtime has lost", site.loseContainers)
	part("a port that a service has taken", site.takePort)
	part("start-pod on all", site.startPodEverywhere)
	part("one API server that a firewall turns away", site.cutOneServerOff)
	part("self-signed kubelets that are verified", site.verifySelfSignedKubelets)
	part("no role for the kubelets", site.loseKubeletRole)
	part("a dead balancer", site.stopBalancer)
	part("another staticPodPath", site.moveStaticPodPath)
	part("no anonymous probes", site.rejectProbes)
}

func commandsOf(steps []probe.Step) (commands string) {
	for _, step := range steps {
		commands += step.Command
	}
	return commands
}

// etcdPID returns that of the machine's member.
func etcdPID(m *cluster.Machine) string { return m.Run("pgrep -f '^etcd .*--name=" + m.Name + "'") }

func (s site) awaitNodes(what string, holds func(fleet.Report) bool) (r fleet.Report) {
	s.t.Helper()
	cluster.Eventually(s.t, "nodes to say "+what, func() bool {
		r = runNodes(s.t, s.AdminKubeconfig, "--request-timeout=3s")
		return holds(r)
	})
	return r
}

func (s site) alertOnce() {
	var targets []string
	for _, m := range s.Workers {
		process := m.In(s.t).Run("kubelet-ready serve --listen=:10281 --interval=1s >/dev/null 2>&1 & echo $!")
		defer m.In(s.t).Run("kill " + process)
		targets = append(targets, m.Address+":10281")
	}
	rules, err := filepath.Abs("../../deploy/prometheus/rules.yaml")
	fixture.Must(s.t, err)
	config := fmt.Sprintf("global: {scrape_interval: 1s, evaluation_interval: 1s}\nrule_files: [%q]\n"+
		"scrape_configs: [{job_name: workers, static_configs: [{targets: [%q, %q]}]}]\n", rules, targets[0], targets[1])
	program.Command(s.t, "prometheus", "--storage.tsdb.path", s.t.TempDir(), "--web.listen-address=127.0.0.1:9090",
		"--config.file", cluster.WriteFile(s.t, s.t.TempDir()+"/prometheus.yaml", []byte(config))).Go()
	page := func(path string) string {
		_, body := fetchPage(s.t, "http://127.0.0.1:9090/api/v1/"+path)
		return body
	}
	const metric = "kubelet_ready_server_certificate_expiration_timestamp_seconds"
	awaitBoth := func(query string) {
		cluster.Eventually(s.t, "both workers to have "+query, func() bool {
			return strings.Count(page("query?query="+query), `"instance"`) == 2
		})
	}
	awaitBoth(metric)
	fixture.Contains(s.t, page("alerts"), `"alerts":[]`)

	s.cp(2).Age(time.Now().Add(20*day + time.Hour))
	awaitBoth(metric + "-time()<21*86400")
	cluster.Eventually(s.t, "the alert", func() bool { return strings.Contains(page("alerts"), `"state":"firing"`) })
	// Two of three attempts meet another server, and that must not end the alert.
	for range 10 {
		alerts := page("alerts")
		fixture.Contains(s.t, alerts, "KubeletAPIServerCertificateExpiresSoon", "expires in 20d")
		if count := strings.Count(alerts, `"alertname"`); count != 1 {
			s.t.Fatalf("got %d alerts: %s", count, alerts)
		}
		time.Sleep(time.Second)
	}
	s.awaitWarning(s.cp(1), probe.ExpiresSoon, "a certificate of cp-2 (203.0.113.12) expires in 20d", "is done: go on to")
	s.whileWriting(true, func() { s.operate(s.cp(1), 0) })
	cluster.Eventually(s.t, "the alert to end", func() bool { return strings.Contains(page("alerts"), `"alerts":[]`) })
}

func (s site) warnEverywhere() {
	end := time.Now().Add(47 * time.Hour).Truncate(time.Second)
	for number := 1; number <= 3; number++ {
		s.cp(number).Age(end)
	}
	r := s.awaitNodes("ExpiresSoon", func(r fleet.Report) bool { return r.Warnings != nil })
	warns := r.Verdict == probe.VerdictWorks && r.Warnings[0].Reason == probe.ExpiresSoon
	if !warns || !r.ServerCertificate.NotAfter.Equal(end) {
		s.t.Errorf("nodes says %+v", r)
	}
	s.awaitWarning(s.worker(), probe.ExpiresSoon, "the certificate of an API server expires in 46h")
	fixture.Contains(s.t, s.worker().Run("kubelet-ready check --output=json"), end.UTC().Format(time.RFC3339))
	fixture.Contains(s.t, s.cp(1).Run("kubelet-ready doctor"), "its control plane's first certificate expires in 46h")

	etcd := etcdPID(s.cp(2))
	steps := s.awaitWarning(s.cp(2), probe.ExpiresSoon, "expire in 46h", "other control planes serve the API").Steps
	s.whileWriting(true, func() {
		s.follow(s.cp(2), steps, 0)
		s.follow(s.cp(2), steps, 0)
	})
	if etcdPID(s.cp(2)) != etcd {
		s.t.Error("etcd was restarted")
	}
}

func (s site) repairOthersFirst() {
	s.expireWhileRunning(s.cp(1))
	s.expireWhileRunning(s.cp(2))
	s.letExpireSoon(s.cp(3))
	steps := s.awaitWarning(s.cp(3), probe.ExpiresSoon, "first repair", s.cp(1).Address, s.cp(2).Address).Steps
	if commandsOf(steps) != "" {
		s.t.Fatal("the last control plane that serves has commands to run")
	}
	s.whileWriting(true, func() { s.operate(s.cp(3), 0) })
}

func (s site) renewBesideDeadMember() {
	s.switchOff(s.cp(3))
	s.letExpireSoon(s.cp(1))
	s.awaitWarning(s.cp(1), probe.ControlPlaneDown, "cp-3 (203.0.113.13) does not answer", "with 2 of its 3 members")
	steps := s.awaitWarning(s.cp(1), probe.ExpiresSoon, s.cp(2).Address, s.cp(3).Address).Steps
	s.whileWriting(true, func() {
		// The last step is to go on to the others. This shows that the renewal is safe before that.
		s.follow(s.cp(1), steps[:len(steps)-1], 0)
		s.awaitWarning(s.cp(1), probe.ControlPlaneDown, "this machine is done: go on to cp-3")
		s.operate(s.cp(1), 0)
	})
}

// otherEtcd is a pod that no step may end, though it has the program, the container's name, the namespace and the
// network of cp-1's member.
const otherEtcd = `{apiVersion: v1, kind: Pod, metadata: {name: other-etcd, namespace: kube-system}, spec: {
  nodeName: cp-1, hostNetwork: true, automountServiceAccountToken: false, terminationGracePeriodSeconds: 0,
  containers: [{name: etcd, image: "localhost/etcd:3.5.16", command: [etcd, --name=other, --data-dir=/data,
    "--listen-peer-urls=http://127.0.0.1:3380", "--listen-client-urls=http://127.0.0.1:3379",
    "--advertise-client-urls=http://127.0.0.1:3379"]}]}}`

// keepLastMemberRunning needs a restart of etcd, which reads its CA only at its start.
func (s site) keepLastMemberRunning() {
	const ca = "/etc/kubernetes/pki/etcd/ca"
	kubectl := "kubectl --kubeconfig " + cluster.AdminKubeconfigPath + " -n kube-system "
	s.cp(1).Run("echo '---\n" + otherEtcd + "' | " + kubectl + "create -f -")
	other := s.cp(1).Run("timeout 1m sh -c 'until pgrep -f \"^etcd --name=other\"; do sleep 0.2; done'")
	s.switchOff(s.cp(3))
	s.awaitWarning(s.cp(1), probe.ControlPlaneDown, "with 2 of its 3 members")
	etcd := etcdPID(s.cp(1))
	s.cp(1).Run(strings.Replace(codeBlock(s.t, expiryPage, "## If a CA expires"), "/etc/kubernetes/pki/ca", ca, 1))
	steps := s.awaitWarning(s.cp(1), probe.ExpiresSoon, "old ones: etcd", "lose its quorum", "first repair cp-3").Steps
	if commandsOf(steps) != "" {
		s.t.Fatal("a member that holds the quorum has commands to run")
	}
	s.whileWriting(true, func() { s.operate(s.cp(1), 0) })
	if etcdPID(s.cp(1)) == etcd {
		s.t.Error("etcd was not restarted")
	}
	s.cp(1).Run("kill -0 " + other + "; " + kubectl + "delete pod other-etcd")
}

func (s site) dropServerPorts() {
	for _, m := range []*cluster.Machine{s.cp(2), s.cp(3)} {
		m.Run("iptables-legacy -A INPUT -i eth0 -p tcp --dport 6443 -j DROP")
		s.undo[m.Address] = func() { m.Run("iptables-legacy -F") }
	}
	s.letExpireSoon(s.cp(1))
	s.awaitWarning(s.cp(1), probe.ExpiresSoon, "the only one that works", "no firewall")
	s.whileWriting(true, func() { s.operate(s.cp(1), 0) })
}

func (s site) loseQuorum() {
	s.switchOff(s.cp(1))
	s.switchOff(s.cp(3))
	s.awaitFault(s.cp(2), probe.ControlPlaneDown, "no quorum: 1 of the 3 members answers",
		s.cp(1).Address, s.cp(3).Address)
	onWorker := s.awaitFault(s.worker(), probe.ServerUnreachable, "a load balancer does when it has no API server")
	if strings.Contains(fmt.Sprint(onWorker), "MTU") {
		s.t.Error("a closed connection is blamed on the MTU")
	}
	s.whileWriting(false, func() { s.operate(s.cp(2), 0) })
}

func (s site) hangEtcd() {
	etcd := etcdPID(s.cp(3))
	s.cp(3).Run("kill -STOP " + etcd)
	s.awaitWarning(s.cp(1), probe.ControlPlaneDown, "the etcd member cp-3 (203.0.113.13) does not answer")
	s.awaitFault(s.cp(3), probe.ControlPlaneDown, "etcd runs, but does not answer")
	s.cp(3).Run("kill -CONT " + etcd)
}

// repairInTurn has no server to read the cluster's configuration from.
func (s site) repairInTurn() {
	for number := 1; number <= 3; number++ {
		s.bootAfterExpiry(s.cp(number))
	}
	steps := s.awaitFault(s.cp(1), probe.ControlPlaneCertificateExpired,
		"hook may block this command for a minute", "with ECDSA-P256 keys and for 2y").Steps
	pause := slices.IndexFunc(steps, func(step probe.Step) bool { return strings.Contains(step.Text, "no quorum") })
	s.whileWriting(false, func() {
		s.follow(s.cp(1), steps[:pause], 0)
		s.awaitFault(s.cp(1), probe.ControlPlaneDown, "no quorum", "this machine is done: go on to cp-")
		s.follow(s.cp(1), steps[pause:], 0)
	})
	for number := 1; number <= 3; number++ {
		m := s.cp(number)
		m.Run("test ! -e /run/kubelet-renewal; test ! -e " + cluster.BootstrapKubeconfigPath)
		m.Run(fmt.Sprintf(`cd /etc/kubernetes/pki; for file in apiserver*.crt etcd/[hps]*.crt; do
			openssl x509 -in $file -noout -text -checkend %d >/run/text; grep -q P-256 /run/text; done`, 729*86400))
	}
}

// returnToExpiredLeader leaves a member that reaches a majority, but not the leader.
func (s site) returnToExpiredLeader() {
	for _, leave := range []func(*cluster.Machine){
		func(m *cluster.Machine) { m.SwitchOff(); m.SwitchOn() },
		s.bootAfterExpiry,
		func(m *cluster.Machine) {
			s.cutOff(m)
			s.awaitFault(m, probe.ControlPlaneDown, "cut off", "repair the network")
		},
	} {
		number := slices.IndexFunc(s.ControlPlanes, func(m *cluster.Machine) bool {
			return strings.Contains(m.In(s.t).Run("busybox wget -qO- 127.0.0.1:2381/metrics"), "\netcd_server_is_leader 1")
		}) + 1
		leader, follower := s.cp(number), s.cp(number%3+1)
		s.expireWhileRunning(leader)
		leave(follower)
		s.whileWriting(true, func() { s.operate(follower, 0) })
		s.awaitAllWell()
	}
}

// edit replaces text in one of a machine's files, and returns the function that undoes that.
func (s site) edit(m *cluster.Machine, file, old, replacement string) (undo func()) {
	s.t.Helper()
	text := textOf(s.t, m.Path(file))
	fixture.Contains(s.t, text, old)
	write := func(text string) { fixture.Must(s.t, os.WriteFile(m.Path(file), []byte(text), 0o600)) }
	write(strings.Replace(text, old, replacement, 1))
	return func() { write(text) }
}

func (s site) addFlag(m *cluster.Machine, pod, flag string) (undo func()) {
	return s.edit(m, cluster.StaticPodDir+"/"+pod+".yaml", "    - "+pod+"\n", "    - "+pod+"\n    - "+flag+"\n")
}

func (s site) breakSchedulers() {
	var undo []func()
	for number := 1; number <= 3; number++ {
		undo = append(undo, s.addFlag(s.cp(number), "kube-scheduler", badFlag))
	}
	s.awaitNodes("that the scheduler has no leader", func(r fleet.Report) bool {
		return r.Verdict == probe.VerdictBroken && strings.HasPrefix(r.ControlPlane.Message, "kube-scheduler has no leader")
	})
	steps := s.awaitWarning(s.cp(1), probe.ControlPlaneDown, badFlag, "cannot tell whether another").Steps
	screen, status := s.cp(1).Try(steps[0].Command)
	if fixture.Contains(s.t, screen, "CONTROL PLANE NOT WORKING", "no new pod is scheduled"); status != 1 {
		s.t.Errorf("nodes has exited %d", status)
	}
	s.whileWriting(true, func() {
		for i := range undo {
			undo[i]()
			s.follow(s.cp(i+1), steps[len(steps)-1:], 0)
		}
	})
}

// loseContainer leaves a pod as a start that was cut short can: its process runs, and the runtime takes it for exited.
func loseContainer(m *cluster.Machine, pod string) {
	m.Run(`export CONTAINER_RUNTIME_ENDPOINT=unix:///run/containerd/containerd.sock; systemctl stop kubelet
		id=$(crictl ps -q --name ` + pod + `); crictl stop --timeout 10 $id; ctr -n k8s.io tasks start --null-io --detach $id
		sleep 2; systemctl start --no-block kubelet`)
}

func (s site) loseContainers() {
	const leftOver = "left over from an earlier run"
	m := s.cp(3)
	loseContainer(m, "kube-controller-manager")
	steps := s.awaitWarning(m, probe.ControlPlaneDown, "the port 10257 is held", leftOver).Steps
	s.whileWriting(true, func() {
		s.follow(m, steps, 0)
		s.follow(m, steps, 0)
	})

	// The process that is left over is still a member.
	loseContainer(m, "etcd")
	s.awaitWarning(m, probe.ControlPlaneDown, "the port 2380 is held", leftOver, "the other members keep the quorum")
	s.switchOff(s.cp(2))
	steps = s.awaitWarning(m, probe.ControlPlaneDown, leftOver, "would lose its quorum", "first repair cp-2").Steps
	if commands := commandsOf(steps); strings.Contains(commands, "kill") || strings.Contains(commands, "restart") {
		s.t.Fatalf("a member that holds the quorum has the commands %s", commands)
	}
	s.whileWriting(true, func() { s.operate(m, 0) })
}

// takePort uses a transient service, which cannot be disabled.
func (s site) takePort() {
	m := s.cp(1)
	m.Run(`systemctl stop kubelet; pkill -KILL -x kube-scheduler; while pgrep -x kube-scheduler; do sleep 0.1; done
		systemd-run --unit=other busybox httpd -f -p 10259; systemctl start kubelet`)
	steps := s.awaitWarning(m, probe.ControlPlaneDown, "the port 10259 is held", "of other.service").Steps
	s.whileWriting(true, func() { s.follow(m, steps, 0) })
}

func (s site) stopBalancer() {
	s.StopBalancer()
	r := s.awaitNodes("ServerUnreachable", func(r fleet.Report) bool { return r.Error != nil })
	fixture.Contains(s.t, fmt.Sprint(r.Error), "kubelet-ready doctor")
	steps := s.awaitWarning(s.cp(1), probe.ControlPlaneDown, cluster.SiteEndpoint, "though its own API server does").Steps
	fixture.Contains(s.t, s.cp(1).Run(steps[1].Command), "worker-2")

	// An older kubeadm lets a control plane's kubelet go through the balancer too.
	undo := s.edit(s.cp(2), cluster.KubeconfigPath, s.cp(2).Address+":6443", cluster.SiteEndpoint)
	s.awaitFault(s.cp(2), probe.ControlPlaneDown, cluster.SiteEndpoint, "though its own API server does")
	undo()
	s.whileWriting(false, s.StartBalancer)
}

func (s site) moveStaticPodPath() {
	m := s.cp(2)
	undo := s.edit(m, cluster.KubeletConfigPath, cluster.StaticPodDir, "/etc/kubelet.d")
	const setting = "set staticPodPath in " + cluster.KubeletConfigPath + " to " + cluster.StaticPodDir
	s.awaitWarning(m, probe.ControlPlaneDown, setting)
	m.SwitchOff()
	m.SwitchOn()
	steps := s.awaitFault(m, probe.ControlPlaneDown, setting).Steps
	s.whileWriting(true, func() {
		undo()
		s.follow(m, steps, 0)
	})
}

func (s site) rejectProbes() {
	const flag = "--anonymous-auth=false"
	m := s.cp(3)
	undo := s.addFlag(m, "kube-apiserver", flag)
	s.awaitWarning(m, probe.ControlPlaneDown, flag)
	// The kubelet would otherwise wait four minutes before each restart.
	s.edit(m, cluster.StaticPodDir+"/kube-apiserver.yaml", "failureThreshold: 24", "failureThreshold: 1")
	steps := s.awaitFault(m, probe.ControlPlaneDown, flag, "reject the kubelet's probes").Steps
	s.whileWriting(true, func() {
		undo()
		s.follow(m, steps, 0)
	})
}
