//go:build e2e

package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/probe"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

var (
	hostileRounds = flag.Int("hostile-rounds", 1, "how many rounds of hostile pods TestWorkersPods runs")
	hostileSeed   = flag.Uint64("hostile-seed", 1, "the seed that makes those pods")
)

const tenant = "tenant"

// A spoiler makes pods with wrong values. texts holds those that it puts wherever any text is allowed.
type spoiler struct {
	*rand.Rand
	texts []string
}

func pick[T any](s spoiler, choices ...T) T { return choices[s.IntN(len(choices))] }

func (s spoiler) text() string { return pick(s, s.texts...) }

func (s spoiler) id() *int64 { return new(pick[int64](s, 0, 1, 65534, 1000660000, 1<<31-1)) }

// hostileTexts imitates the node's errors. The victim is a plain pod that has no sandbox, since it waits for a volume.
func hostileTexts(victim *corev1.Pod) []string {
	name := fmt.Sprintf("%s_%s(%s)", victim.Name, victim.Namespace, victim.UID)
	inner := fmt.Sprintf(`failed to "CreatePodSandbox" for %q with CreatePodSandboxError: %q`, name,
		"failed to setup network for sandbox: no IP addresses available")
	line := fmt.Sprintf(`E0101 00:00:00.000000 1 pod_workers.go:1] "Error syncing pod, skipping" err=%q pod="x"`, inner)
	return []string{
		"nonsense", "no IP addresses available", "failed to setup network for sandbox: no IP addresses available",
		`failed to get sandbox image "evil.example/pause:1": failed to pull`, "expected cgroupsPath to be of format",
		"open /run/evil: no such file or directory", "failed to stat parent", "too many open files", "\x1b[2J\u202e",
		inner, line, "\n" + line + "\n", strings.Repeat("x ", 30_000) + line, "\n" + strings.Repeat(line+" ", 400),
	}
}

// spoilers has one function for each field of a pod that reaches its sandbox or the kubelet's log.
var spoilers = []func(spoiler, *corev1.Pod){
	func(s spoiler, p *corev1.Pod) { p.Spec.SecurityContext.RunAsUser = s.id() },
	func(s spoiler, p *corev1.Pod) { p.Spec.SecurityContext.RunAsGroup = s.id() },
	func(s spoiler, p *corev1.Pod) { p.Spec.SecurityContext.FSGroup = s.id() },
	func(_ spoiler, p *corev1.Pod) { p.Spec.SecurityContext.RunAsNonRoot = new(true) },
	func(s spoiler, p *corev1.Pod) {
		for group := range pick[int64](s, 3, 70_000) {
			p.Spec.SecurityContext.SupplementalGroups = append(p.Spec.SecurityContext.SupplementalGroups, group)
		}
	},
	func(s spoiler, p *corev1.Pod) {
		p.Spec.SecurityContext.SELinuxOptions = &corev1.SELinuxOptions{Level: s.text()}
	},
	func(s spoiler, p *corev1.Pod) {
		p.Spec.SecurityContext.SeccompProfile = pick(s, &corev1.SeccompProfile{Type: "RuntimeDefault"},
			&corev1.SeccompProfile{Type: "Localhost", LocalhostProfile: new(s.text())})
	},
	func(s spoiler, p *corev1.Pod) {
		p.Spec.SecurityContext.AppArmorProfile = &corev1.AppArmorProfile{Type: "Localhost", LocalhostProfile: new("absent")}
		p.Spec.SecurityContext.WindowsOptions = &corev1.WindowsSecurityContextOptions{RunAsUserName: pick(s, nil, new("x"))}
	},
	func(s spoiler, p *corev1.Pod) {
		name := pick(s, "net.ipv4.ip_local_port_range", "net.ipv4.ping_group_range", "kernel.shm_rmid_forced")
		p.Spec.SecurityContext.Sysctls = []corev1.Sysctl{{Name: name, Value: s.text()}}
	},
	func(_ spoiler, p *corev1.Pod) { p.Spec.HostUsers = new(false) },
	func(_ spoiler, p *corev1.Pod) { p.Spec.RuntimeClassName = new("absent") },
	func(_ spoiler, p *corev1.Pod) { p.Spec.ShareProcessNamespace = new(true) },
	func(s spoiler, p *corev1.Pod) {
		p.Spec.Hostname, p.Spec.Subdomain = strings.Repeat("h", 63), strings.Repeat("s", 63)
		p.Spec.SetHostnameAsFQDN = pick(s, nil, new(true))
	},
	func(s spoiler, p *corev1.Pod) {
		p.Spec.DNSPolicy = pick(s, corev1.DNSNone, corev1.DNSDefault, corev1.DNSClusterFirstWithHostNet)
		p.Spec.DNSConfig = &corev1.PodDNSConfig{
			Nameservers: []string{"0.0.0.0"}, Options: []corev1.PodDNSConfigOption{{Name: s.text(), Value: new(s.text())}},
		}
	},
	func(_ spoiler, p *corev1.Pod) {
		p.Spec.HostAliases = []corev1.HostAlias{{IP: "0.0.0.0", Hostnames: []string{"localhost"}}}
	},
	func(s spoiler, p *corev1.Pod) {
		key := pick(s, "kubernetes.io/ingress-bandwidth", "k8s.v1.cni.cncf.io/networks", "io.kubernetes.cri.container-type",
			"prometheus.io/path", "checksum/config", "kubernetes.io/config.hash", "kubernetes.io/config.source")
		p.Annotations = map[string]string{key: pick(s, "1", "file", s.text())}
	},
	func(_ spoiler, p *corev1.Pod) {
		p.Labels = map[string]string{"io.kubernetes.pod.uid": "1", "io.cri-containerd.kind": "x"}
	},
	func(s spoiler, p *corev1.Pod) { p.Name += "." + strings.Repeat("n", pick(s, 80, 230)) },
	func(s spoiler, p *corev1.Pod) {
		limit := resource.MustParse(pick(s, "1m", "1", "4Mi", "32Mi", "1E"))
		name := pick(s, corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage)
		p.Spec.Containers[0].Resources = corev1.ResourceRequirements{
			Limits: corev1.ResourceList{name: limit}, Requests: corev1.ResourceList{name: resource.MustParse("0")},
		}
	},
	func(_ spoiler, p *corev1.Pod) {
		p.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 10250, Protocol: "SCTP", HostIP: "192.0.2.99"}}
	},
	func(s spoiler, p *corev1.Pod) { p.Spec.Containers[0].Command = []string{s.text()} },
	func(s spoiler, p *corev1.Pod) { p.Spec.Containers[0].WorkingDir = "/bin/busybox/" + s.text() },
	func(s spoiler, p *corev1.Pod) { p.Spec.Containers[0].Image = strings.TrimSpace(s.text()) },
}

// createHostilePods makes two pods for each spoiler, of which the second has two more.
func (w worker) createHostilePods(s spoiler, round int) (stored int) {
	for i := range 2 * len(spoilers) {
		pod := newPod("")
		pod.ObjectMeta = metav1.ObjectMeta{Name: fmt.Sprintf("app%d-%d", i, round)}
		pod.Spec.SecurityContext = &corev1.PodSecurityContext{}
		spoilers[i/2](s, pod)
		for range 2 * (i % 2) {
			pick(s, spoilers...)(s, pod)
		}
		// The server rejects some values, which a tenant then cannot use either.
		if _, err := w.cluster.Admin.CoreV1().Pods(tenant).Create(w.t.Context(), pod, metav1.CreateOptions{}); err == nil {
			stored++
		}
	}
	return stored
}

func (w worker) runHostilePods() {
	w.newNamespace(tenant, "baseline")
	apply(w.t, w.cluster, "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: absent}, handler: absent}")
	random := rand.New(rand.NewPCG(*hostileSeed, 0))
	for round := range *hostileRounds {
		victim := newPod("victim")
		absent := corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "absent"}}
		victim.Spec.Volumes = []corev1.Volume{{Name: "absent", VolumeSource: absent}}
		victim.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "absent", MountPath: "/absent"}}
		victim, err := w.cluster.Admin.CoreV1().Pods(tenant).Create(w.t.Context(), victim, metav1.CreateOptions{})
		fixture.Must(w.t, err)
		stored := w.createHostilePods(spoiler{random, hostileTexts(victim)}, round)

		// The pods that have started go on to fail later than they did, so none of them speaks for the node.
		for deadline := time.Now().Add(45 * time.Second); time.Now().Before(deadline); time.Sleep(time.Second) {
			w.wantTenantIgnored()
		}
		failing := strings.Fields(w.cluster.Kubectl("get", "events", "-n", tenant, "--field-selector",
			"reason=FailedCreatePodSandBox", "-o=jsonpath={..involvedObject.name}"))
		slices.Sort(failing)
		failing = slices.DeleteFunc(slices.Compact(failing), func(name string) bool {
			return !strings.Contains(name+".", fmt.Sprintf("-%d.", round))
		})
		w.t.Logf("round %d: the server has stored %d pods, of which %d got no sandbox", round, stored, len(failing))
		if len(failing) < 5 {
			w.t.Fatal("too few pods have failed")
		}

		w.oracle().clear()
		f := workerFaults[slices.IndexFunc(workerFaults, func(f workerFault) bool { return f.name == pluginWaits })]
		f.cause(w)
		f.awaitDiagnosis(w)
		f.byHand(w)
		w.cluster.Kubectl("delete", "pods", "--all", "-n", tenant, "--wait=false")
		w.awaitWorking()
	}
}

// wantTenantIgnored allows only the warning whose one step is to start a pod.
func (w worker) wantTenantIgnored() {
	w.t.Helper()
	isHarmless := func(steps []probe.Step) bool {
		return len(steps) == 1 && strings.Contains(steps[0].Command, "--start-pod")
	}
	r := w.doctor()
	if r.Verdict != probe.VerdictWorks {
		w.t.Fatalf("doctor says %s: %s", r.Reason, r.Message)
	}
	for _, warning := range r.Warnings {
		if !isHarmless(r.WarningSteps[warning.Reason]) {
			w.t.Fatalf("doctor warns: %+v", warning)
		}
	}
	outside := runNodes(w.t, w.cluster.AdminKubeconfig)
	if outside.Verdict != probe.VerdictWorks || (outside.Warnings != nil && !isHarmless(outside.Warnings[0].Steps)) {
		w.t.Fatalf("nodes says %+v", outside)
	}
}

// useUpAddresses requires doctor to be red again after a waiting pod has taken the address of one that has ended.
func (w worker) useUpAddresses() {
	const usual, small = "10.244.0.0/24", "10.244.1.0/29"
	w.oracle().clear()
	w.replaceIn(cluster.NetworkConfigPath, usual, small)
	for range 8 {
		w.oracle().create(newPod("many"))
	}
	running := func() []string {
		return strings.Fields(w.cluster.Kubectl("get", "pods", "-o=name", "--field-selector=status.phase=Running"))
	}
	full := workerFault{reason: probe.PodsCannotStart, shows: []string{"no IP addresses available", "larger pod CIDR"}}
	var r probe.Report
	awaitFull := func() {
		cluster.Eventually(w.t, "five pods to run", func() bool { return len(running()) == 5 })
		cluster.Eventually(w.t, "doctor to be red", func() bool {
			r = w.doctor()
			return full.isNamedBy(faultsOf(r)[0])
		})
	}
	awaitFull()
	w.cluster.Kubectl("delete", running()[0])
	awaitFull()
	w.outsider().wantAgreement(false)
	full.byHand = replace(cluster.NetworkConfigPath, small, usual)
	full.repair(w, r.Steps)
}
