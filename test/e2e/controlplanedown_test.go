//go:build e2e

package e2e

import (
	"fmt"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/probe"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

const badFlag = "--no-such-flag"

// addFlag returns the function that takes the flag out again.
func (c controlPlane) addFlag(pod, flag string) (undo func(worker)) {
	path, command := cluster.StaticPodDir+"/"+pod+".yaml", "    - "+pod+"\n"
	broken := command + "    - " + flag + "\n"
	c.replaceIn(path, command, broken)
	return func(w worker) { w.replaceIn(path, broken, command) }
}

func (c controlPlane) breakManifests() {
	repairEtcd, repairServer := c.addFlag("etcd", badFlag), c.addFlag("kube-apiserver", badFlag)
	c.Reboot(func() {})
	c.awaitFault(probe.ControlPlaneDown, "etcd exited with status", "-no-such-flag")
	repairEtcd(c.worker)
	c.Run("systemctl restart kubelet")
	r := c.awaitFault(probe.ControlPlaneDown, "kube-apiserver exited with status 1", "unknown flag: --no-such-flag")
	fixture.Must(c.t, c.follow(r.Steps, repairServer))
	c.awaitAllWell()
}

func (c controlPlane) loseDashes() {
	undo := c.addFlag("kube-apiserver", "oidc-client-key="+plainSecret)
	c.Reboot(func() {})
	r := c.awaitFault(probe.ControlPlaneDown, "kube-apiserver exited with status 1", "does not take any arguments")
	c.Run("grep -rq " + plainSecret + " /var/log/pods")
	c.wantNotPrinted(plainSecret)
	fixture.Must(c.t, c.follow(r.Steps, undo))
	c.awaitAllWell()
}

// lookThroughLink has doctor look at a copy of the node's files, in which a certificate is about to expire.
func (c controlPlane) lookThroughLink() {
	const root = "/run/copy"
	c.Run("mkdir " + root + "; cp -a --parents /etc/kubernetes " + cluster.CertDir + " " + root)
	defer c.Run("rm -r " + root)
	cluster.AgeFile(c.t, root+"/etc/kubernetes/pki/apiserver.crt", time.Now().Add(2*day+time.Hour))
	for _, prepare := range []string{":", "mv etc/kubernetes moved; ln -s /moved etc/kubernetes"} {
		screen := c.Run("cd " + root + "; " + prepare + "; kubelet-ready doctor --host-root " + root)
		fixture.Contains(c.t, screen, "Warning: ExpiresSoon", "/etc/kubernetes/pki/apiserver.crt")
	}
}

func (c controlPlane) loseAddress() {
	c.Reboot(func() { c.Run("ip address delete " + cluster.AdvertisedIP + "/32 dev lo") })
	r := c.awaitFault(probe.ControlPlaneDown, cluster.AdvertisedIP+", which no interface has", "cannot assign")
	giveBack := func(w worker) { w.Run("ip address add " + cluster.AdvertisedIP + "/32 dev lo") }
	fixture.Must(c.t, c.follow(r.Steps, giveBack))
	c.awaitAllWell()
}

// secondServer runs another API server on the same etcd, with the flags of the first.
const secondServer = `flags=$(sed -n 's/^    - --/--/p' /etc/kubernetes/manifests/kube-apiserver.yaml)
	echo "[Service]"
	echo ExecStart=$0 $flags --secure-port=6444 --advertise-address=` + cluster.NodeIP

func (c controlPlane) breakScheduler() {
	c.addFlag("kube-scheduler", badFlag)
	c.awaitFault(probe.ControlPlaneDown, "kube-scheduler exited with status 1", "--no-such-flag")
	c.Install("second.service", cluster.Run(c.t, "sh", "-ec", secondServer, cluster.Bin("kube-apiserver")))
	c.Run("systemctl daemon-reload; systemctl start second")
	cluster.Eventually(c.t, "doctor to see the other server", func() bool { return c.doctor().Ready })
	c.wantWarning(probe.ControlPlaneDown, "cannot tell whether another control plane's kube-scheduler works")

	// A second fault of the same reason hides neither.
	c.issueFromAnotherCA()
	fixture.Contains(c.t, c.Run("kubelet-ready doctor"),
		"Warning: ControlPlaneDown", "kube-scheduler exited with status 1", toKubelets+".crt was not issued by a CA")
}

const toKubelets = "/etc/kubernetes/pki/apiserver-kubelet-client"

func (c controlPlane) issueFromAnotherCA() {
	spec := testca.Spec{Name: "kube-apiserver-kubelet-client", Groups: []string{"kubeadm:cluster-admins"}}
	pair := testca.New("kubernetes").Issue(spec)
	c.Write(toKubelets+".crt", pair.Cert)
	c.Write(toKubelets+".key", pair.Key)
}

func (c controlPlane) useAnotherCA() {
	c.Reboot(c.issueFromAnotherCA)
	r := c.awaitFault(probe.ControlPlaneDown, toKubelets+".crt was not issued by a CA in /etc/kubernetes/pki/ca.crt")
	c.repairTwice(r.Steps)
}

func (c controlPlane) replaceKey() {
	c.Reboot(func() { c.Write("/etc/kubernetes/pki/apiserver.key", testca.New("other").Key) })
	c.repairTwice(c.awaitFault(probe.ControlPlaneDown, "a wrong key for one of /etc/kubernetes/pki/apiserver.crt").Steps)
}

// leaveCopy breaks both files, since it is not certain which of them the kubelet runs.
func (c controlPlane) leaveCopy() {
	const manifest = cluster.StaticPodDir + "/kube-apiserver.yaml"
	undo := c.addFlag("kube-apiserver", "--token-auth-file=/etc/kubernetes/tokens.csv")
	c.Reboot(func() { c.Run("touch /etc/kubernetes/tokens.csv; cp " + manifest + " " + manifest + ".bak") })
	r := c.awaitFault(probe.ControlPlaneDown, "no hostPath volume mounts /etc/kubernetes/tokens.csv", ".bak defines")
	fixture.Must(c.t, c.follow(r.Steps, undo))
	c.awaitAllWell()
	c.Run("rm /etc/kubernetes/tokens.csv /etc/kubernetes/kube-apiserver.yaml.bak")
}

func (c controlPlane) fillEtcd() {
	undo := c.addFlag("etcd", "--quota-backend-bytes=100000")
	c.Reboot(func() {})
	r := c.awaitFault(probe.HeartbeatStale, "database space exceeded", "etcdctl alarm disarm")
	disarm := fmt.Sprintf("cd /etc/kubernetes/pki/etcd; %s --endpoints https://127.0.0.1:2379 "+
		"--cacert ca.crt --cert server.crt --key server.key alarm disarm", cluster.Bin("etcdctl"))
	fixture.Must(c.t, c.follow(r.Steps, func(w worker) {
		undo(w)
		c.Reboot(func() {})
		cluster.Eventually(c.t, "etcd to take the command", func() bool {
			_, status := w.Try(disarm)
			return status == 0
		})
	}))
	c.awaitAllWell()
}
