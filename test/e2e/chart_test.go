//go:build e2e

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/probe"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

const (
	chart = "../../deploy/helm/kubelet-ready"
	// release holds the arguments that name the release and its chart to helm.
	release = " kubelet-ready " + chart + " --namespace kube-system "
)

func uninstall(t testing.TB, c *cluster.Cluster) {
	t.Helper()
	c.Shell("helm uninstall kubelet-ready --namespace kube-system")
	cluster.Eventually(t, "the pod to go", func() bool {
		return c.Kubectl("get", "pods,daemonsets", "--namespace", "kube-system", "--output", "name") == ""
	})
}

func TestChartInstallsUpgradesAndUninstalls(t *testing.T) {
	c := startWorker(t)
	c.Shell("helm lint --strict " + chart)
	c.Shell("helm install" + release)
	first := awaitPod(t, c, servePod, "to be Ready", podIsReady)
	wantConfined(t, "serve")

	c.Kubectl("label", "node", cluster.NodeName, "node-role.kubernetes.io/control-plane=")
	c.Shell("helm upgrade" + release + "--set controlPlanes=true,port=10290,labels.team=nodes " +
		"--set 'require={node,heartbeat}' --set 'extraArgs={--strict}'")
	awaitPod(t, c, servePod, "to be replaced", func(pod corev1.Pod) bool {
		return pod.UID != first.UID && pod.Labels["team"] == "nodes" && podIsReady(pod)
	})
	checks := program.At(t, "http://"+cluster.NodeIP+":10290").Answers("/readyz?verbose", 200)
	fixture.Contains(t, checks, "[+]heartbeat ok", "[+]warnings ok")
	uninstall(t, c)
}

// A preset is one of the chart's distributions. It is tested on files laid out as that distribution
// does it, but with the ordinary kubelet.
type preset struct {
	name, kubeconfig, ca string
	user                 func(*testing.T, *cluster.Cluster) clientcmdapi.AuthInfo
	// private are directories that exist on such a node, and that the pod must not see into.
	private []string
}

func linkIn(dir string) func(*testing.T, *cluster.Cluster) clientcmdapi.AuthInfo {
	return func(t *testing.T, c *cluster.Cluster) clientcmdapi.AuthInfo {
		link := dir + "/kubelet-client-current.pem"
		pem := c.CA.Issue(testca.Node(cluster.NodeName)).PEM()
		cluster.Run(t, "ln", "-sf", cluster.WriteFile(t, dir+"/preset.pem", pem), link)
		return clientcmdapi.AuthInfo{ClientCertificate: link, ClientKey: link}
	}
}

func rancherPreset(name string) preset {
	agent := "/var/lib/rancher/" + name + "/agent/"
	user := func(t *testing.T, c *cluster.Cluster) clientcmdapi.AuthInfo {
		pair := c.ClientCA.Issue(testca.Node(cluster.NodeName))
		return clientcmdapi.AuthInfo{
			ClientCertificate: cluster.WriteFile(t, agent+"client-kubelet.crt", pair.Cert),
			ClientKey:         cluster.WriteFile(t, agent+"client-kubelet.key", pair.Key),
		}
	}
	private := []string{agent + "containerd", "/var/lib/rancher/" + name + "/server", "/var/lib/kubelet/pods"}
	return preset{name, agent + "kubelet.kubeconfig", agent + "server-ca.crt", user, private}
}

// hostPlugin returns a user whose exec plugin is a script on the host, so the pod also needs the host's
// shell and libraries. Like the AWS CLI, it needs /dev/urandom.
func hostPlugin(t *testing.T, c *cluster.Cluster) clientcmdapi.AuthInfo {
	const plugin = "/usr/bin/get-token"
	removePath(t, cluster.CurrentCertPath) // such a node has none
	token := cluster.WriteFile(t, "/etc/kubernetes/token", []byte(c.NodeToken))
	script := "#!/bin/sh -e\nhead -c 1 /dev/urandom >/dev/null\n" + fixture.PrintToken("'$(cat "+token+" 2>/dev/null)'")
	cluster.Run(t, "chmod", "755", cluster.WriteFile(t, plugin, []byte(script)))
	t.Cleanup(func() { removePath(t, plugin) })
	return clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
		APIVersion: "client.authentication.k8s.io/v1beta1",
		Command:    filepath.Base(plugin),
	}}
}

var (
	podVolumes = []string{"/var/lib/kubelet/pods", "/var/lib/kubelet/plugins", "/var/lib/containerd"}
	presets    = []preset{
		{"kubeadm", cluster.KubeconfigPath, "/etc/kubernetes/pki/ca.crt", linkIn(cluster.CertDir), podVolumes},
		rancherPreset("k3s"),
		rancherPreset("rke2"),
		{"k0s", "/var/lib/k0s/kubelet.conf", "/var/lib/k0s/pki/ca.crt", linkIn("/var/lib/k0s/kubelet/pki"),
			[]string{"/var/lib/k0s/containerd", "/var/lib/k0s/kubelet/pods", "/var/lib/k0s/kubelet/plugins"}},
		{"eks", "/var/lib/kubelet/kubeconfig", "/etc/kubernetes/pki/ca.crt", hostPlugin, podVolumes},
		{"gke", "/var/lib/kubelet/kubeconfig", "/etc/srv/kubernetes/pki/ca-certificates.crt", linkIn(cluster.CertDir),
			podVolumes},
		{"aks", "/var/lib/kubelet/kubeconfig", "/etc/kubernetes/certs/ca.crt", linkIn(cluster.CertDir),
			append([]string{"/etc/kubernetes"}, podVolumes...)},
	}
)

func TestEachPresetRunsOnItsDistributionsFiles(t *testing.T) {
	c := startWorker(t)
	t.Cleanup(func() { cluster.Run(t, "rm", "-rf", "/var/lib/rancher", "/var/lib/k0s", "/etc/srv") })
	if listed := strings.Count(textOf(t, chart+"/files/distributions.yaml"), "  mounts:"); listed != len(presets) {
		t.Errorf("the chart has %d presets, and this test %d", listed, len(presets))
	}
	for _, p := range presets {
		t.Log(p.name)
		removePath(t, cluster.KubeconfigPath) // the running kubelet has read it
		n := fixture.NewNode(t, asFixture(c))
		n.Server = clientcmdapi.Cluster{Server: c.URL, CertificateAuthority: cluster.WriteFile(t, p.ca, c.CA.Cert)}
		cluster.WriteFile(t, p.kubeconfig, n.Render(p.user(t, c)))
		for _, dir := range p.private {
			cluster.WriteFile(t, dir+"/.private", nil)
		}

		values := release + "--set distribution=" + p.name
		c.Shell("helm template" + values + " | kubectl create --dry-run=server --validate=strict -f -")
		c.Shell("helm install" + values)
		awaitPod(t, c, servePod, "to be Ready", podIsReady)
		r := program.At(t, "http://"+cluster.NodeIP+":10281").Status()
		if r.Kubeconfig != p.kubeconfig || !r.Ready || len(r.Warnings) > 0 {
			t.Errorf("%s: got %+v", p.name, r)
		}
		host := containersOf(t, "serve")[0] + "/root/host"
		for _, dir := range p.private {
			if _, err := os.Stat(host + dir + "/.private"); err == nil {
				t.Errorf("%s: the pod can see into %s", p.name, dir)
			}
		}
		uninstall(t, c)
	}
}

func template(t *testing.T, values string) string {
	t.Helper()
	return cluster.Run(t, "sh", "-ec", "helm template"+release+values)
}

// comparableSpec leaves out what may differ: labels, and the names of volumes.
func comparableSpec(t *testing.T, manifest string) appsv1.DaemonSetSpec {
	var set appsv1.DaemonSet
	fixture.Must(t, yaml.UnmarshalStrict([]byte(manifest), &set))
	set.Spec.Selector, set.Spec.Template.Labels = nil, nil
	pod := &set.Spec.Template.Spec
	container := &pod.Containers[0]
	container.ImagePullPolicy = cmp.Or(container.ImagePullPolicy, corev1.PullIfNotPresent)
	for i, volume := range pod.Volumes {
		pod.Volumes[i].Name = fmt.Sprint(i)
		for j, mount := range container.VolumeMounts {
			if mount.Name == volume.Name {
				container.VolumeMounts[j].Name = fmt.Sprint(i)
			}
		}
	}
	return set.Spec
}

func TestChartAndKustomizeFilesAgree(t *testing.T) {
	for dir, values := range map[string]string{"daemonset": "", "k3s": "--set distribution=k3s"} {
		fromChart := comparableSpec(t, template(t, values))
		fromFiles := comparableSpec(t, cluster.Run(t, cluster.Bin("kubectl"), "kustomize", "../../deploy/kubernetes/"+dir))
		if !reflect.DeepEqual(fromChart, fromFiles) {
			t.Errorf("%s: the chart gives\n%s\nand the files give\n%s", dir, &fromChart, &fromFiles)
		}
	}
}

func TestChartRefusesValuesThatItDoesNotKnow(t *testing.T) {
	for _, value := range []string{"distribution=gk", "distrib=eks", "require={pods}", "mounts={etc}"} {
		p := program.Command(t, "helm", "template", chart, "--set", value).Go().Exits(1)
		fixture.Contains(t, p.Log.String(), "schema")
	}
}

func TestChartsPrometheusObjects(t *testing.T) {
	if plain := template(t, ""); strings.Contains(plain, "monitoring.coreos.com") {
		t.Error("they are there by default")
	}
	text := template(t, "--set podMonitor.enabled=true,prometheusRule.enabled=true,podMonitor.labels.release=stack "+
		"--show-only templates/prometheus.yaml")
	monitor, rule, _ := strings.Cut(text, "kind: PrometheusRule")
	fixture.Contains(t, monitor, "kind: PodMonitor", "release: stack", "port: http", "targetLabel: node")
	var object struct{ Spec json.RawMessage }
	fixture.Must(t, yaml.Unmarshal([]byte(rule), &object))
	want, err := yaml.YAMLToJSON([]byte(shippedFile(t, "prometheus/rules.yaml")))
	if err != nil || string(object.Spec) != string(want) {
		t.Errorf("the chart's rules are %s, with the error %v", object.Spec, err)
	}
}

// runChart installs the chart on the guest, where limits are enforced, and leaves it there. It takes out the liveness
// probe: on a busy machine, the emulated processor needs longer for the flood than that probe allows.
func (m machine) runChart() {
	c := m.cluster
	m.Import([]byte(textOf(m.t, imageArchive(m.t))))
	const noLiveness = `'[{"op": "remove", "path": "/spec/template/spec/containers/0/livenessProbe"}]'`
	c.Shell("helm template" + release + "| kubectl patch --local -f - -o yaml --type=json -p " + noLiveness +
		" | kubectl create -f -")
	pod := m.awaitChart()
	inPod := "kubectl exec -n kube-system " + pod.Name + " -- kubelet-ready "
	fixture.Contains(m.t, c.Shell(inPod+"check --request-timeout=1m"), "CREDENTIAL OK\n")
	m.Eventually("doctor to be green in the pod", func() bool {
		screen := c.Shell(inPod + "doctor || true")
		return strings.Contains(screen, "NODE OK\n") && strings.Contains(screen, "not checked")
	})

	documented := codeBlock(m.t, "../../docs/doctor.md", "## Without a shell on the node")
	debug := strings.NewReplacer("NODE", cluster.GuestName, " -it", "").Replace(documented)
	c.Shell(debug)
	m.Eventually("the debugging pod to end", func() bool {
		return c.Kubectl("get", "pods", "-o=name", "--field-selector=status.phase!=Pending,status.phase!=Running") != ""
	})
	fixture.Contains(m.t, c.Shell("kubectl logs $(kubectl get pods -o name)"), "NODE OK\n")
	c.Kubectl("delete", "pods", "--all")

	s := program.At(m.t, "http://"+cluster.GuestIP+":10281")
	answered := s.ScrapeAtOnce(1000)
	s.Connect(3000, program.ProbeRequest)
	m.Eventually("the flood to pass", func() bool {
		status, _ := s.Get("/readyz")
		return status == http.StatusOK
	})
	kubeconfig := m.Run("cat "+cluster.KubeconfigPath) + "\n"
	replace := func(text string, reason probe.Reason) {
		m.Write("/etc/kubernetes/new", []byte(text))
		m.Run("chmod 600 /etc/kubernetes/new; mv /etc/kubernetes/new " + cluster.KubeconfigPath)
		s.Becomes(reason)
	}
	for _, large := range program.LargeKubeconfigs {
		replace("", probe.KubeconfigInvalid)
		replace(kubeconfig+large.Text, large.Reason)
	}
	replace(kubeconfig, probe.Ready)

	if now := gateStatus(m.awaitChart()); now.RestartCount > 0 {
		m.t.Fatalf("the container was restarted: %v\n%s", now.LastTerminationState.Terminated,
			c.Kubectl("get", "events", "--namespace=kube-system", "--field-selector=type=Warning"))
	}
	id := strings.TrimPrefix(gateStatus(pod).ContainerID, "containerd://")
	var limit, peak, kills int
	root, files := "/sys/fs/cgroup", "memory.max memory.peak; sed -n 's/^oom_kill //p' memory.events"
	if guestIsOld {
		root = "/sys/fs/cgroup/memory"
		files = "memory.limit_in_bytes memory.max_usage_in_bytes; sed -n 's/^oom_kill //p' memory.oom_control"
	}
	usage := m.Run("cd $(find " + root + " -name '*" + id + "*'); cat " + files)
	if _, err := fmt.Sscan(usage, &limit, &peak, &kills); err != nil || limit != 64<<20 || peak >= limit || kills != 0 {
		m.t.Errorf("the container's limit, peak and kills are %q, with the error %v", usage, err)
	}
	m.t.Logf("the container peaked at %.1f MiB, and answered %d of 1000 scrapes at once", float64(peak)/(1<<20), answered)
}

func (m machine) awaitChart() (pod corev1.Pod) {
	m.Eventually("the chart's pod to be Ready", func() bool {
		pods, err := m.cluster.Admin.CoreV1().Pods(metav1.NamespaceSystem).List(m.t.Context(), metav1.ListOptions{})
		fixture.Must(m.t, err)
		if len(pods.Items) == 1 {
			pod = pods.Items[0]
		}
		return podIsReady(pod)
	})
	return pod
}
