//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/probe"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

// An oddity makes a working node look broken.
type oddity struct {
	name       string
	show, undo func(worker)
	// note and warning are all that doctor may say of it.
	note    string
	warning probe.Reason
}

func (o oddity) showAndUndo(w worker) {
	o.show(w)
	r := w.awaitWorking()
	w.outsider().wantAgreement(true)
	if notes := strings.Join(r.Notes, "\n"); !strings.Contains(notes, o.note) || (o.note == "" && notes != "") {
		w.t.Errorf("want the note %q, got %q", o.note, notes)
	}
	if o.warning == "" {
		w.Run("kubelet-ready doctor --strict")
	} else if !warns(o.warning)(r) {
		w.t.Errorf("want the warning %s, got %+v", o.warning, r.Warnings)
	}
	o.undo(w)
	w.awaitWorking()
}

func kubectl(args ...string) func(worker) { return func(w worker) { w.cluster.Kubectl(args...) } }

const (
	toLoopback = "OUTPUT -t nat -p tcp -d " + cluster.NodeIP + " --dport 10250 -j DNAT --to-destination 127.0.0.1"
	secondCA   = "/etc/kubernetes/pki/kubelet-ca.crt"
)

var oddities = []oddity{
	{
		name: "cordon",
		show: kubectl("cordon", cluster.NodeName), undo: kubectl("uncordon", cluster.NodeName),
		note: "cordoned",
	},
	{
		name: "a cloud provider that never comes",
		show: awaitCloudInVain,
		undo: func(w worker) {
			steps := w.doctor().WarningSteps[probe.PodsCannotStart]
			fixture.Must(w.t, w.follow(steps, each(noExtraArgs, restartKubelet)))
			w.Run("kubelet-ready doctor --strict")
		},
		note: "cloud controller manager", warning: probe.PodsCannotStart,
	},
	{name: "pods that fail for their own reasons", show: startFailingPods, undo: kubectl("delete", "pods", "--all")},
	{
		name:    "tunnel to a kubelet on loopback",
		show:    each(shell("iptables-legacy -A "+toLoopback), extraArgs("--address=127.0.0.1"), restartKubelet),
		undo:    each(shell("iptables-legacy -D "+toLoopback), noExtraArgs, restartKubelet),
		warning: probe.KubeletUnreachable,
	},
	{
		name: "second CA",
		show: func(w worker) {
			ca := testca.New("kubelets")
			w.Write(secondCA, ca.Cert)
			w.cluster.CallKubeletsWith(ca)
			each(extraArgs("--client-ca-file="+secondCA), restartKubelet)(w)
		},
		undo: each(func(w worker) { w.cluster.CallKubeletsWith(w.cluster.CA) }, noExtraArgs, restartKubelet),
	},
	{
		name: "read-only root file system",
		show: shell("mount -o remount,bind,ro /; command mount -o remount,bind,ro /"),
		undo: shell("mount -o remount,bind,rw /; command mount -o remount,bind,rw /"),
	},
	{
		name: "read-only view for doctor alone",
		show: shell("command mount -o remount,bind,ro /var/lib/kubelet"),
		undo: shell("command mount -o remount,bind,rw /var/lib/kubelet"),
	},
	{
		name: "wrong node IP beside the Node's old address",
		show: each(extraArgs("--node-ip=192.0.2.99"), restartKubelet), undo: each(noExtraArgs, restartKubelet),
		warning: probe.KubeletUnreachable,
	},
	{
		name: "runtime's root changed to a full disk without a restart",
		show: each(shell("mkdir /opt/next; mount -t tmpfs -o size=4k tmpfs /opt/next"),
			replace(cluster.ContainerdConfigPath, "/var/lib/containerd", "/opt/next")),
		undo: each(shell("umount /opt/next; rmdir /opt/next"),
			replace(cluster.ContainerdConfigPath, "/opt/next", "/var/lib/containerd")),
	},
	{
		name: "unusual spellings of the kubeconfig and the configuration",
		show: each(shell("cp "+cluster.KubeletConfigPath+" /run/config.yaml"), respell, restartKubelet),
		undo: each(shell("cat /run/config.yaml >"+cluster.KubeletConfigPath+"; sed -i '/^# --/d' "+cluster.KubeconfigPath),
			restartKubelet),
	},
	{
		name:    "endpoint changed without a restart",
		show:    replace(cluster.KubeletConfigPath, "/run/containerd/containerd.sock", "/run/crio/crio.sock"),
		undo:    replace(cluster.KubeletConfigPath, "/run/crio/crio.sock", "/run/containerd/containerd.sock"),
		warning: probe.RuntimeNotReady,
	},
}

func awaitCloudInVain(w worker) {
	w.Run("systemctl stop kubelet")
	w.cluster.Kubectl("delete", "node", cluster.NodeName)
	each(extraArgs("--cloud-provider=external"), restartKubelet)(w)
	w.Run("kubelet-ready doctor --strict")
	cluster.Eventually(w.t, "nodes to warn", func() bool {
		time.Sleep(time.Second)
		return strings.Contains(fmt.Sprint(runNodes(w.t, w.cluster.AdminKubeconfig).Warnings), "no cloud controller")
	})
	// The server tells its time in whole seconds, so doctor may see the Node's first minute end a second later.
	cluster.Eventually(w.t, "doctor to warn", func() bool { return warns(probe.PodsCannotStart)(w.doctor()) })
}

// respell gives the kubeconfig a very long comment, and writes the configuration as JSON with escaped slashes.
func respell(w worker) {
	w.replaceIn(cluster.KubeconfigPath, "\nusers:", "\n# "+strings.Repeat("-", 10_001)+"\nusers:")
	asJSON, err := yaml.YAMLToJSON([]byte(textOf(w.t, cluster.KubeletConfigPath)))
	fixture.Must(w.t, err)
	w.Write(cluster.KubeletConfigPath, bytes.ReplaceAll(asJSON, []byte("/"), []byte(`\/`)))
}

// startFailingPods starts pods of several workloads whose sandboxes fail, after the last pod that has started. doctor
// must be green then too, before any other pod shows that the node works.
func startFailingPods(w worker) {
	apply(w.t, w.cluster, "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: absent}, handler: absent}")
	groupAlone := func(spec *corev1.PodSpec) {
		spec.SecurityContext = &corev1.PodSecurityContext{RunAsGroup: new(int64(1))}
	}
	for i, spoil := range []func(*corev1.PodSpec){
		func(spec *corev1.PodSpec) { spec.RuntimeClassName = new("absent") },
		groupAlone, groupAlone,
		func(spec *corev1.PodSpec) {
			level := &corev1.SELinuxOptions{Level: "no IP addresses available"}
			spec.SecurityContext = &corev1.PodSecurityContext{SELinuxOptions: level}
		},
		func(spec *corev1.PodSpec) {
			bad := corev1.Sysctl{Name: "net.ipv4.ip_local_port_range", Value: "nonsense"}
			spec.SecurityContext = &corev1.PodSecurityContext{Sysctls: []corev1.Sysctl{bad}}
		},
	} {
		pod := newPod(fmt.Sprint("app", i))
		pod.Labels = nil
		spoil(&pod.Spec)
		failed := metav1.ListOptions{
			FieldSelector: "reason=FailedCreatePodSandBox,involvedObject.name=" + w.oracle().create(pod),
		}
		cluster.Eventually(w.t, "the sandbox to fail", func() bool {
			events, err := w.cluster.Admin.CoreV1().Events("default").List(w.t.Context(), failed)
			fixture.Must(w.t, err)
			return len(events.Items) > 0
		})
	}
	w.wantTenantIgnored()
}
