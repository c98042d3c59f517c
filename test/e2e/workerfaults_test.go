//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/probe"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

// A workerFault is caused for real on the worker, and repaired by what doctor prints.
type workerFault struct {
	name string
	part nodePart
	// only is the one version of containerd that has this fault, if it is set.
	only   string
	cause  func(worker)
	reason probe.Reason
	// shows is looked for in the message and the steps.
	shows []string
	// hides, if it is set, must be in neither.
	hides string
	// byHand is what the operator does at the first step without a command, and tidy what else puts the node back.
	byHand, tidy func(worker)
	// takesTime is set where pods stop before there is a sign of the cause, and podsStart where they do not stop.
	takesTime, podsStart bool
}

// A nodePart is what a fault changes. Faults of two parts can be a pair, and are caused in the order of these names.
type nodePart int

const (
	alone nodePart = iota
	clientCA
	images
	podNetwork
	kubeletProcess
	runtimeProcess
	logDisk
)

func shell(script string) func(worker) { return func(w worker) { w.Run(script) } }

func each(actions ...func(worker)) func(worker) {
	return func(w worker) {
		for _, action := range actions {
			action(w)
		}
	}
}

func replace(path, old, replacement string) func(worker) {
	return func(w worker) { w.replaceIn(path, old, replacement) }
}

func extraArgs(args string) func(worker) {
	return shell(fmt.Sprintf("echo KUBELET_EXTRA_ARGS=%s >%s", args, cluster.ExtraArgsPath))
}

var (
	// restartKubelet returns once the new kubelet takes pods, and replaceKubelet as soon as it has begun.
	restartKubelet = each(replaceKubelet, shell("kubelet-ready wait --require=heartbeat,node-ready"),
		func(w worker) { w.oracle().awaitReadyNode() })
	replaceKubelet = shell("systemctl restart kubelet")
	noExtraArgs    = shell("rm -f " + cluster.ExtraArgsPath)
)

// wrapNetworkPlugin has the plugin run a script before it gives a pod an address.
func wrapNetworkPlugin(script string) func(worker) {
	return func(w worker) {
		const wrapper = "#!/bin/sh\nif [ $CNI_COMMAND = ADD ]; then %s; fi\nexec %s\n"
		w.Write("/run/wrapper", fmt.Appendf(nil, wrapper, script, networkPlugin))
		w.Run("install /run/wrapper " + cluster.CNIProgramDir + "/ptp")
	}
}

const networkPlugin = "/usr/lib/cni/ptp"

var unwrapNetworkPlugin = shell("install " + networkPlugin + " " + cluster.CNIProgramDir)

// threshold returns a fault in which the kubelet finds too little of something, since it is told to want nearly all.
func threshold(name, signal, usual string, shows ...string) workerFault {
	usual, high := signal+": "+usual, signal+": 99.999%"
	return workerFault{
		name: name, reason: probe.NodeUnderPressure, shows: append(shows, signal+"<99.999%"), takesTime: true,
		cause:  each(replace(cluster.KubeletConfigPath, usual, high), restartKubelet),
		byHand: each(replace(cluster.KubeletConfigPath, high, usual), restartKubelet),
	}
}

// deadMount returns a fault in which a file system that never answers lies over a directory.
func deadMount(name, dir string) workerFault {
	var server *os.File
	return workerFault{
		name: name, reason: probe.DiskUnusable, shows: []string{"hangs", "the mount " + dir, "fuse from silent"},
		cause: func(w worker) { server = mountSilent(w, dir) },
		byHand: func(w worker) {
			fixture.Must(w.t, syscall.Unmount(dir, syscall.MNT_DETACH))
			fixture.Must(w.t, server.Close())
		},
	}
}

// mountSilent mounts a file system whose server never answers. Closing the file ends all reads of it.
func mountSilent(w worker, dir string) *os.File {
	server, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	fixture.Must(w.t, err)
	w.t.Cleanup(func() { _ = server.Close() })
	options := fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0", server.Fd())
	fixture.Must(w.t, syscall.Mount("silent", dir, "fuse", 0, options))
	return server
}

// dropping returns a fault in which the packets to the server that match are lost.
func dropping(name, match string, shows ...string) workerFault {
	rule := fmt.Sprintf("INPUT -p tcp -d %s %s -j DROP", cluster.LoadBalancerIP, match)
	return workerFault{
		name: name, reason: probe.ServerUnreachable, shows: shows,
		cause:  each(shell("iptables-legacy -A "+rule), replaceKubelet),
		byHand: each(shell("iptables-legacy -D "+rule), replaceKubelet),
	}
}

const (
	endpointLine = "containerRuntimeEndpoint: unix:///run/containerd/containerd.sock\n"
	criOffLine   = `disabled_plugins = ["io.containerd.grpc.v1.cri"]` + "\n"
	pluginWaits  = "plugin awaits an annotation"
	serverName   = "api.e2e.example"
	losingDropIn = "kubelet.service.d/20-tuning.conf"
)

var workerFaults = []workerFault{
	{
		name:   "disk pressure",
		cause:  shell("head -c 62M /dev/zero >/var/lib/kubelet/filler"),
		reason: probe.NodeUnderPressure, takesTime: true,
		shows:  []string{"DiskPressure", "file system is /var/lib/kubelet", "du -axh -d 3 /var/lib/kubelet"},
		byHand: shell("rm /var/lib/kubelet/filler"),
	},
	threshold("memory pressure", "memory.available", "1Mi", "MemoryPressure", "--sort=-rss"),
	threshold("PID pressure", "pid.available", `"1"`, "PIDPressure", "--sort=-nlwp"),
	{
		name: "full disk of the logs", part: logDisk,
		// The filler keeps running, since the runtime closes the logs of earlier pods.
		cause: shell(`cat /dev/zero >/var/log/pods/filler || true
			systemd-run --unit=filler sh -c 'while :; do cat /dev/zero >>/var/log/pods/filler 2>&- || sleep 0.02; done'`),
		reason: probe.DiskUnusable,
		shows:  []string{"/var/log/pods, which holds the pods' logs", "is full"},
		byHand: shell("systemctl stop filler; rm /var/log/pods/filler"),
	},
	{
		name: "no inodes for the runtime",
		// The filler keeps running, since the kubelet's garbage collection frees the inodes of earlier pods.
		cause: shell(`cd /var/lib/containerd; mkdir filler
			mount -o remount,nr_inodes=$(($(df --output=iused . | tail -n 1) + 100)) $PWD
			seq 200 | (cd filler; xargs touch 2>/dev/null || true)
			systemd-run --unit=filler sh -c "while :; do mktemp -qp $PWD/filler >/dev/null || sleep 0.1; done"`),
		reason: probe.DiskUnusable, takesTime: true,
		shows: []string{"/var/lib/containerd", "no inodes left", "du -x --inodes"},
		byHand: shell(`systemctl stop filler
			rm -r /var/lib/containerd/filler; mount -o remount,nr_inodes=1m /var/lib/containerd`),
	},
	{
		name:   "read-only file system of the kubelet",
		cause:  shell("mount -o remount,ro /var/lib/kubelet"),
		reason: probe.DiskUnusable,
		shows:  []string{"the file system /var/lib/kubelet, which is read-only", "fsck"},
	},
	{
		name:   "read-only mount of the kubelet",
		cause:  shell("mount --bind -o ro /var/lib/kubelet/pods /var/lib/kubelet/pods; " + readOnlyHereToo),
		reason: probe.DiskUnusable,
		shows:  []string{"the mount /var/lib/kubelet/pods, which is read-only"},
		tidy:   shell("umount --lazy /var/lib/kubelet/pods"),
	},
	deadMount("dead mount of the logs", "/var/log/pods"),
	deadMount("dead mount of the kubelet", "/var/lib/kubelet"),

	{
		name: "sandbox image gone", part: images,
		cause:  shell("ctr -n k8s.io images rm " + cluster.SandboxImage),
		reason: probe.PodsCannotStart,
		shows:  []string{"(pause) image " + cluster.SandboxImage, "failed to pull"},
		byHand: shell("ctr -n k8s.io images import " + cluster.SandboxArchivePath),
	},
	{
		name: "sandbox image under its old key", only: "2",
		cause: shell(`cd /etc/containerd; cp config.toml old.toml
			containerd config migrate | sed "/ sandbox = /d
				/^  \[plugins.'io.containerd.grpc.v1.cri'\]/a sandbox_image = '` + cluster.SandboxImage + `'" >new.toml
			mv new.toml config.toml; systemctl restart containerd`),
		reason: probe.PodsCannotStart, takesTime: true,
		shows: []string{"image registry.k8s.io/pause:3.", "ignores sandbox_image", "--image " + cluster.SandboxImage},
		byHand: replace(cluster.ContainerdConfigPath, "pinned_images]",
			"pinned_images]\nsandbox = '"+cluster.SandboxImage+"'"),
		tidy: shell("cd /etc/containerd; mv old.toml config.toml; systemctl restart containerd"),
	},
	{
		name: "CNI programs gone", part: podNetwork,
		cause:  shell("rm -r " + cluster.CNIProgramDir),
		reason: probe.PodsCannotStart,
		shows:  []string{"not in " + cluster.CNIProgramDir, "ptp", "install -D"},
	},
	{
		// A later containerd exits when that directory goes, and so is started again.
		name: "CNI directory made again", only: "1.6",
		cause: shell(`cp -r /etc/cni/net.d /etc/cni/new; rm -r /etc/cni/net.d
			until kubelet-ready doctor -o json | grep -q 'holds no CNI configuration'; do sleep 0.2; done
			mv /etc/cni/new /etc/cni/net.d`),
		reason: probe.PodsCannotStart,
		shows:  []string{"has not noticed " + cluster.NetworkConfigPath, "systemctl restart containerd"},
	},
	{
		// containerd does not notice a file that is moved in from another directory.
		name: "CNI plugin that no file names any more",
		cause: shell(`file=` + cluster.NetworkConfigPath + `; cp $file /etc/cni/good; sed -i s/ptp/absent/ $file
			until kubelet-ready doctor | grep -q absent; do sleep 0.2; done; mv /etc/cni/good $file`),
		reason: probe.PodsCannotStart,
		shows:  []string{"absent", "names them any more", "systemctl restart containerd"},
	},
	{
		name:   "runc gone",
		cause:  shell("chmod -x " + runcOfWorker),
		reason: probe.PodsCannotStart,
		shows:  []string{"runs every pod with", "permission denied"},
		byHand: shell("chmod +x " + runcOfWorker),
	},
	{
		// containerd 2 asks such a plugin for its status, and earlier ones only run it for a pod.
		name:   "CNI version too new",
		cause:  replace(cluster.NetworkConfigPath, "0.4.0", "1.1.0"),
		reason: probe.PodsCannotStart,
		shows:  []string{"1.1.0", "upgrade the CNI plugins, or set cniVersion"},
		byHand: replace(cluster.NetworkConfigPath, "1.1.0", "0.4.0"),
	},
	{
		name: "CNI plugin that says it is down", only: "2",
		cause: each(func(w worker) {
			w.Write("/run/wrapper", []byte(`#!/bin/sh
				echo '{"cniVersion": "1.1.0", "code": 50, "msg": "the agent is not reachable"}'; exit 1`))
			w.Run("install /run/wrapper " + cluster.CNIProgramDir + "/ptp")
		}, replace(cluster.NetworkConfigPath, "0.4.0", "1.1.0")),
		reason: probe.PodsCannotStart, takesTime: true,
		shows:  []string{"the agent is not reachable", "status which a plugin gives of itself", "network plugin's pod"},
		byHand: each(unwrapNetworkPlugin, replace(cluster.NetworkConfigPath, "1.1.0", "0.4.0")),
	},
	{
		// This and the next are stand-ins, for OVN-Kubernetes and for containerd 2 under a kernel without that sysctl.
		name:   pluginWaits,
		cause:  wrapNetworkPlugin(`echo '{"code": 999, "msg": "failed to get pod annotation: timed out"}'; exit 1`),
		reason: probe.PodsCannotStart,
		shows:  []string{"failed to get pod annotation", "network plugin's pod"},
		byHand: unwrapNetworkPlugin,
	},
	{
		name: "sysctl of the runtime's own",
		cause: shell(`sed -i '1a case "$*" in *" create "*) ` +
			`echo "{\\"level\\": \\"error\\", \\"msg\\": \\"open /proc/sys/net/ipv4/ping_group_range: no such file\\"}" ` +
			`>"$4"; exit 1; esac' ` + runcOfWorker),
		reason: probe.PodsCannotStart,
		shows:  []string{"ping_group_range"},
		byHand: shell("sed -i 2d " + runcOfWorker),
	},
	{
		name:   "snapshots gone",
		cause:  shell("rm -r /var/lib/containerd/io.containerd.snapshotter.v1.*/snapshots/*"),
		reason: probe.PodsCannotStart,
		shows:  []string{"crictl rmp -fa and crictl rmi -a", "--start-pod"},
		byHand: fetchImagesAgain,
	},
	{
		name: "layers gone, and another snapshotter", only: "2",
		cause: each(shell(`ctr -n k8s.io content rm $(ctr -n k8s.io content ls | awk '$2 ~ /MB/ { print $1 }')`),
			replace(cluster.ContainerdConfigPath, "disable_apparmor", nativeSnapshots+"disable_apparmor"),
			shell("systemctl restart containerd")),
		reason: probe.PodsCannotStart, takesTime: true,
		shows:  []string{"content digest", "crictl rmp -fa and crictl rmi -a"},
		byHand: fetchImagesAgain,
		tidy: each(replace(cluster.ContainerdConfigPath, nativeSnapshots, ""),
			shell("systemctl restart containerd"), fetchImagesAgain),
	},
	{
		name: "runtime upgraded without a restart", only: "2",
		cause: shell(`install "$E2E_TRIXIE_BIN/containerd" /usr/bin; systemctl restart containerd
			install "$E2E_CONTAINERD_BIN/containerd" /usr/bin`),
		reason: probe.PodsCannotStart, takesTime: true,
		shows: []string{"unsupported shim version", "has been replaced since it started", "systemctl restart containerd"},
	},
	{
		name:   "hosts file gone",
		cause:  shell("mv /etc/hosts /etc/hosts.away"),
		reason: probe.PodsCannotStart,
		shows:  []string{"restore /etc/hosts"},
		byHand: shell("mv /etc/hosts.away /etc/hosts"),
	},
	{
		name:   "resolvConf gone",
		cause:  each(extraArgs("--resolv-conf=/run/resolv.conf"), restartKubelet),
		reason: probe.PodsCannotStart,
		shows:  []string{"resolvConf, /run/resolv.conf, does not exist"},
		byHand: each(noExtraArgs, restartKubelet),
	},

	{
		name: "runtime frozen", part: runtimeProcess,
		cause:  shell("systemctl kill --kill-whom=main --signal=STOP containerd"),
		reason: probe.RuntimeNotReady,
		shows:  []string{"hangs", "stopped by a signal", "systemctl restart containerd"},
	},
	{
		name: "CRI turned off", part: runtimeProcess,
		cause: each(replace(cluster.ContainerdConfigPath, "version = 2\n", "version = 2\n"+criOffLine),
			shell("systemctl restart containerd")),
		reason: probe.RuntimeNotReady,
		shows:  []string{"line 2 of " + cluster.ContainerdConfigPath, "disabled_plugins"},
		tidy:   replace(cluster.ContainerdConfigPath, "\n# "+criOffLine, "\n"),
	},
	{
		name: "runtime's configuration broken", part: runtimeProcess,
		cause: each(replace(cluster.ContainerdConfigPath, "version = 2\n", "version = 2\n[oops\n"),
			shell("systemctl restart containerd || true")),
		reason: probe.RuntimeNotReady,
		shows:  []string{"correct line 2 of " + cluster.ContainerdConfigPath},
		byHand: replace(cluster.ContainerdConfigPath, "[oops\n", ""),
	},
	{
		name:   "endpoint of CRI-O",
		cause:  each(extraArgs("--container-runtime-endpoint=unix:///var/run/crio/crio.sock"), replaceKubelet),
		reason: probe.RuntimeNotReady,
		shows:  []string{"one does answer at /run/containerd/containerd.sock", cluster.ExtraArgsPath},
		byHand: noExtraArgs,
	},
	{
		name: "no endpoint and no runtime",
		cause: each(replace(cluster.KubeletConfigPath, endpointLine, "# no endpoint\n"),
			shell("systemctl stop containerd"), replaceKubelet),
		reason: probe.RuntimeNotReady,
		shows:  []string{"default endpoint", "systemctl restart containerd"},
		tidy:   each(replace(cluster.KubeletConfigPath, "# no endpoint\n", endpointLine), restartKubelet),
	},

	{
		name: "another client CA", part: clientCA,
		cause: each(func(w worker) { w.Write(cluster.ClientCAPath, testca.New("kubernetes").Cert) },
			restartKubelet),
		reason: probe.KubeletUnreachable,
		shows:  []string{"logs and exec fail", cluster.ClientCAPath, "unknown authority"},
		byHand: func(w worker) { w.Write(cluster.ClientCAPath, w.cluster.CA.Cert) },
	},
	{
		name: "node IP on no interface",
		cause: each(shell("systemctl stop kubelet"), extraArgs("--node-ip=192.0.2.99"),
			func(w worker) { w.cluster.Kubectl("delete", "node", cluster.NodeName) }, restartKubelet),
		reason: probe.KubeletUnreachable, takesTime: true,
		shows:  []string{"logs and exec fail", "192.0.2.99", cluster.ExtraArgsPath},
		byHand: noExtraArgs,
	},

	{
		name: "port taken", part: kubeletProcess,
		cause: func(w worker) {
			w.Install("squatter.service", "[Service]\nExecStart=busybox httpd -f -p 10250 -h /var/empty\n")
			w.Run(`mkdir -p /var/empty; systemctl daemon-reload; systemctl stop kubelet; systemctl start squatter
				until grep -q ':280A .* 0A ' /proc/net/tcp*; do sleep 0.1; done; systemctl start kubelet`)
		},
		reason: probe.KubeletNotRunning,
		shows:  []string{"port 10250 is held", "busybox", "systemctl disable --now squatter"},
	},
	{
		name: "unit disabled", part: kubeletProcess,
		cause:  shell("systemctl disable --now kubelet"),
		reason: probe.KubeletNotRunning,
		shows:  []string{"systemctl enable --now kubelet"},
		tidy:   shell("systemctl is-enabled kubelet"),
	},
	{
		name: "unit file gone",
		cause: shell(`unit=$(systemctl show -P FragmentPath kubelet); systemctl stop kubelet
			ln -s $unit /run/unit; mv $unit $unit.gone; systemctl daemon-reload`),
		reason: probe.KubeletNotRunning, takesTime: true,
		shows:  []string{"systemd has no kubelet.service"},
		byHand: shell("unit=$(readlink /run/unit); mv $unit.gone $unit; rm /run/unit"),
	},
	{
		name: "drop-in without --kubeconfig", part: kubeletProcess,
		cause: func(w worker) {
			w.Install(losingDropIn, "[Service]\nEnvironment=KUBELET_KUBECONFIG_ARGS=--max-pods=50\n")
			w.Run("systemctl daemon-reload; systemctl restart kubelet")
		},
		reason: probe.KubeletNotRunning,
		shows:  []string{"no --kubeconfig", losingDropIn},
		byHand: func(w worker) { w.Install(losingDropIn, "") },
	},

	dropping("port dropped", "", "no TCP connection was made", "firewall"),
	dropping("large packets dropped", "-m length --length 1000:", "TLS handshake did not finish", "MTU"),
	{
		name: "name does not resolve",
		cause: each(replace(cluster.KubeconfigPath, "server: https://"+cluster.LoadBalancerIP,
			"tls-server-name: localhost\n    server: https://"+serverName), replaceKubelet),
		reason: probe.ServerUnreachable,
		shows:  []string{"the name " + serverName + " was not resolved"},
		byHand: shell(fmt.Sprintf("echo %s %s >>/etc/hosts", cluster.LoadBalancerIP, serverName)),
		tidy: each(replace(cluster.KubeconfigPath, "tls-server-name: localhost\n    server: https://"+serverName,
			"server: https://"+cluster.LoadBalancerIP), restartKubelet, shell("sed -i /"+serverName+"/d /etc/hosts")),
	},
	{
		// The Node then goes back and forth between Ready and not, and so takes pods at times.
		name:   "webhook refuses the Lease",
		cause:  func(w worker) { apply(w.t, w.cluster, strings.TrimSpace(refuseLeases)) },
		reason: probe.HeartbeatStale, takesTime: true, podsStart: true,
		shows:  []string{"leases.e2e.example", "that fault is the cluster's"},
		byHand: func(w worker) { w.cluster.Kubectl("delete", "validatingwebhookconfiguration", "leases") },
	},
}

const (
	runcOfWorker = `"$(grep -o '/[^"]*/runc' ` + cluster.ContainerdConfigPath + `)"`
	// readOnlyHereToo is needed since a mount's flags do not reach the namespace in which the tests run doctor.
	readOnlyHereToo = "command mount -o remount,bind,ro /var/lib/kubelet/pods"
)

const nativeSnapshots = "containerd.snapshotter = \"native\"\n"

func fetchImagesAgain(w worker) {
	w.cluster.Kubectl("drain", cluster.NodeName, "--ignore-daemonsets", "--force")
	w.Run("systemctl stop kubelet")
	w.crictl("rmp -fa")
	w.crictl("rmi -a")
	w.Run("systemctl restart containerd; ctr -n k8s.io images import " + cluster.SandboxArchivePath)
	w.Run("ctr -n k8s.io images import " + chartArchivePath + "; systemctl start kubelet")
	w.cluster.Kubectl("uncordon", cluster.NodeName)
}

const refuseLeases = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: leases}
webhooks:
- name: leases.e2e.example
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {url: "https://127.0.0.1:1"}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-node-lease}}
  rules: [{operations: [CREATE, UPDATE], apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases]}]
`
