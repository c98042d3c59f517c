package doctor

import (
	"crypto/x509"
	"io/fs"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/controlplane"
	"github.com/kubelet-ready/kubelet-ready/internal/cri"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/redact"
)

const (
	day        = 24 * time.Hour
	ownAddress = "192.0.2.1"
)

// The places of the certificates that controlPlane gives a node.
const (
	ofServer = iota
	ofScheduler
	ofEtcd
	ofProxy
)

func yearEndingIn(left time.Duration) *x509.Certificate {
	return &x509.Certificate{NotBefore: now.Add(left - 365*day), NotAfter: now.Add(left)}
}

// controlPlane makes a node the only control plane, whose pods have run for half an hour.
func controlPlane(f *Facts) {
	c := &controlplane.ControlPlane{CertDir: controlplane.CertDir, HasCAKey: true}
	f.ControlPlane, f.StaticPods.Value = c, map[string]Runs{}
	flags := map[string]string{"advertise-address": ownAddress, "listen-peer-urls": "https://" + ownAddress + ":2380"}
	for _, name := range []string{controlplane.Etcd, controlplane.APIServer, controlplane.Scheduler} {
		c.Pods = append(c.Pods, controlplane.Pod{Name: name, Manifest: "/m/" + name + ".yaml", Flags: flags})
		f.StaticPods.Value[name] = Runs{Last: &Run{Container: cri.Container{Running: true, Created: now.Add(-time.Hour / 2)}}}
	}
	c.Certificates = []controlplane.Certificate{
		ofServer:    {File: "apiserver.crt", Pod: controlplane.APIServer, Need: controlplane.ForWorking},
		ofScheduler: {File: "scheduler.conf", Pod: controlplane.Scheduler, Need: controlplane.ForWorking, ReadOnce: true},
		ofEtcd:      {File: "server.crt", Pod: controlplane.Etcd, Need: controlplane.ForConnecting},
		ofProxy:     {File: "front-proxy-client.crt", Pod: controlplane.APIServer},
	}
	for i := range c.Certificates {
		c.Certificates[i].Certificate, c.Certificates[i].Renewable = yearEndingIn(100*day), true
	}
	f.Addresses.Value, f.Commands = []string{ownAddress}, []string{"pkill"}
	f.Credential.Files.Config.Host = "https://" + ownAddress + ":6443"
}

func endsIn(which int, left time.Duration) func(*Facts) {
	return func(f *Facts) { f.ControlPlane.Certificates[which].Certificate = yearEndingIn(left) }
}

func schedulerRenewed(f *Facts) {
	endsIn(ofScheduler, 365*day)(f)
	f.ControlPlane.Certificates[ofScheduler].Written = now.Add(-time.Minute)
}

func logs(pod string, ago time.Duration, text string) func(*Facts) {
	return func(f *Facts) {
		last := f.StaticPods.Value[pod].Last
		last.Log = append(last.Log, host.Entry{Time: now.Add(-ago), Text: redact.Quote(text)})
	}
}

func crashes(pod, lastWords string) func(*Facts) {
	return func(f *Facts) {
		f.StaticPods.Value[pod] = Runs{Last: &Run{
			Container: cri.Container{Exited: true, Created: now.Add(-time.Minute)},
			Outcome:   cri.Outcome{ExitCode: 1, Finished: now.Add(-time.Minute), LogPath: "/logs/0.log"},
			Log:       []host.Entry{{Text: redact.Quote(lastWords)}, {Text: redact.Quote("Usage: ...")}},
		}}
	}
}

func runsAgain(pod string, since time.Duration) func(*Facts) {
	return func(f *Facts) {
		again := &Run{Container: cri.Container{Running: true, Created: now.Add(-since)}}
		f.StaticPods.Value[pod] = Runs{Last: again, Before: f.StaticPods.Value[pod].Last}
	}
}

func TestControlPlaneCertificates(t *testing.T) {
	const rejected = "error retrieving lease: Unauthorized"
	keyless := func(f *Facts) {
		c := &f.ControlPlane.Certificates[ofServer]
		c.Renewable, c.MissingKey, f.ControlPlane.HasCAKey = false, "ca.key", false
	}
	expired := all(controlPlane, endsIn(ofServer, -day))
	testCheck(t, checkControlPlane, map[string]testCase{
		"a worker": {status: finding.Omitted},
		"healthy":  {change: controlPlane, status: finding.Passed, says: "expires in 100d"},
		"expired": {
			change: all(expired, serverDown),
			status: finding.Failed, reason: controlPlaneCertificateExpired,
			says: "kubeadm certs renew all", omits: "kubelet-renewal",
		},
		"with the kubelet's": {
			change: all(expired, certificateExpired, crashing),
			status: finding.Failed, reason: controlPlaneCertificateExpired,
			says: "--server https://192.0.2.1:6443", omits: "token",
		},
		"without the CA's key": {
			change: all(expired, keyless),
			status: finding.Failed, reason: controlPlaneCertificateExpired,
			says: "lacks ca.key", omits: "certs renew",
		},
		"with an external etcd": {
			change: all(expired, func(f *Facts) { f.ControlPlane.Pods = f.ControlPlane.Pods[1:] }),
			status: finding.Failed, reason: controlPlaneCertificateExpired,
			says: "for name in apiserver ", omits: "renew all",
		},
		"without the key of another CA": {
			change: all(expired, func(f *Facts) { f.ControlPlane.Certificates[ofProxy].MissingKey = "front-proxy-ca.key" }),
			status: finding.Failed, reason: controlPlaneCertificateExpired,
			says: "for name in apiserver ", omits: "renew all",
		},
		"beside another control plane": {
			change: all(expired, func(f *Facts) { f.OtherServers = []string{"192.0.2.2"} }),
			status: finding.Failed, reason: controlPlaneCertificateExpired,
			says: "one at a time, since each has certificates of its own; that includes 192.0.2.2",
		},
		"one that pods do not need":      {change: all(controlPlane, endsIn(ofProxy, -day)), status: finding.Passed},
		"etcd's, with an old connection": {change: all(controlPlane, endsIn(ofEtcd, -day)), status: finding.Passed},
		"etcd's, without one": {
			change: all(controlPlane, endsIn(ofEtcd, -day), serverDown),
			status: finding.Failed, reason: controlPlaneCertificateExpired,
		},
		"renewed, and the old one fails": {
			change: all(controlPlane, schedulerRenewed, logs(controlplane.Scheduler, time.Second, rejected)),
			status: finding.Failed, reason: controlPlaneCertificateExpired,
			says: "pkill", omits: "certs renew",
		},
		"renewed, with an old error": {
			change: all(controlPlane, schedulerRenewed, logs(controlplane.Scheduler, time.Hour/4, rejected)),
			status: finding.Passed,
		},
	})
}

func TestCertificatesOfAnotherCA(t *testing.T) {
	foreign := func(which int, written time.Duration) func(*Facts) {
		return all(controlPlane, func(f *Facts) {
			c := &f.ControlPlane.Certificates[which]
			c.RejectedBy, c.Written = "ca.crt", now.Add(-written)
		})
	}
	const warning = "warning: "
	testCheck(t, checkControlPlane, map[string]testCase{
		"the API server holds it": {
			change: foreign(ofServer, time.Hour),
			status: finding.Failed, reason: controlPlaneDown,
			says: "kubeadm certs renew all", omits: "admin.conf",
		},
		"it has yet to read it": {change: foreign(ofServer, time.Minute), status: finding.Passed, says: warning},
		"the scheduler is rejected": {
			change: all(foreign(ofScheduler, time.Hour), logs(controlplane.Scheduler, time.Second, "lease: Unauthorized")),
			status: finding.Failed, reason: controlPlaneDown,
			says: "scheduler.conf is from no CA in ca.crt",
		},
		"the scheduler is not": {change: foreign(ofScheduler, time.Hour), status: finding.Passed, says: warning},
		"pods do not need it":  {change: foreign(ofProxy, time.Hour), status: finding.Passed, says: warning},
		"an old connection":    {change: foreign(ofEtcd, time.Hour), status: finding.Passed, says: warning},
		"no connection": {
			change: all(foreign(ofEtcd, time.Hour), serverDown),
			status: finding.Failed, reason: controlPlaneDown,
		},
	})
}

func TestCrashesOfTheAPIServer(t *testing.T) {
	says := func(words string) func(*Facts) {
		return all(controlPlane, serverDown, crashes(controlplane.APIServer, words))
	}
	policyFlag := func(f *Facts) { f.ControlPlane.Pods[1].Flags["audit-policy-file"] = "/etc/audit.yaml" }
	manifestChanged := func(f *Facts) { f.ControlPlane.Pods[1].Changed = now.Add(-time.Second) }
	testCheck(t, checkControlPlane, map[string]testCase{
		"a wrong key": {
			change: says("Error: tls: private key does not match public key"),
			status: finding.Failed, reason: controlPlaneDown,
			says: "kubeadm certs renew all",
		},
		"a file without a volume": {
			change: all(says("Error: open /etc/audit.yaml: no such file or directory"), policyFlag),
			status: finding.Failed, reason: controlPlaneDown,
			says: "no hostPath volume brings /etc/audit.yaml",
		},
		"a copy with another etcd": {
			change: all(says("Error creating storage factory"), func(f *Facts) { f.ControlPlane.Pods[1].Copy = "/k/m/a.bak" }),
			status: finding.Failed, reason: controlPlaneDown,
			says: "mv --backup=numbered /k/m/a.bak /k", omits: "from etcd at",
		},
		"it makes way for a new one, and the scheduler loses its Lease": {
			change: all(controlPlane, serverDown, manifestChanged, crashes(controlplane.Scheduler, "Leaderelection lost")),
			status: finding.Unknown, reason: finding.Starting,
			says: "kube-apiserver is still starting",
		},
	})
}

func TestStaticPods(t *testing.T) {
	etcd, server := crashes(controlplane.Etcd, "panic: disk"), crashes(controlplane.APIServer, "Error: flag")
	scheduler := all(controlPlane, crashes(controlplane.Scheduler, "Error: \x00http://me:hunter2@proxy"))
	testCheck(t, checkControlPlane, map[string]testCase{
		"etcd comes first": {
			change: all(controlPlane, etcd, server, serverDown),
			status: finding.Failed, reason: controlPlaneDown,
			says: "its last words are: panic: disk", omits: "Error: flag",
		},
		"the scheduler": {change: scheduler, status: finding.Failed, reason: controlPlaneDown, omits: "hunter2"},
		"the scheduler, between two crashes": {
			change: all(scheduler, runsAgain(controlplane.Scheduler, time.Second)),
			status: finding.Failed, reason: controlPlaneDown,
		},
		"the scheduler, after one crash": {
			change: all(scheduler, runsAgain(controlplane.Scheduler, 30*time.Second)),
			status: finding.Passed,
		},
		"the scheduler, beside another control plane": {
			change: all(scheduler, func(f *Facts) { f.OtherServers = []string{"192.0.2.2"} }),
			status: finding.Passed, says: "another control plane is up, at 192.0.2.2",
		},
		"the scheduler, without its Lease": {
			change: all(controlPlane, crashes(controlplane.Scheduler, "Leaderelection lost")),
			status: finding.Failed, reason: controlPlaneDown,
			says: "could not renew its Lease", omits: "kube-scheduler.yaml",
		},
		"a full etcd": {change: all(controlPlane, etcdFull), status: finding.Unknown},
		"a lost address": {
			change: all(controlPlane, etcd, serverDown, func(f *Facts) { f.Addresses.Value = []string{"192.0.2.9"} }),
			status: finding.Failed, reason: controlPlaneDown,
			says: "192.0.2.1, which is on no interface",
		},
		"a lost manifest": {
			change: all(controlPlane, serverDown, func(f *Facts) { f.ControlPlane.Pods[1].Err = fs.ErrNotExist }),
			status: finding.Failed, reason: controlPlaneDown,
			says: "put that file back",
		},
		"a crash before the kubelet's start": {
			change: all(controlPlane, etcd, serverDown, func(f *Facts) { f.Kubelet.Value.Age = time.Second }),
			status: finding.Unknown, reason: finding.Starting,
		},
		"a stopped kubelet": {change: all(controlPlane, etcd, stopped), status: finding.Unknown},
		"an unseen kubelet": {
			change: all(controlPlane, kubeletUnseen), status: finding.Passed, says: "whether its static", neverHasIt: true,
		},
	})
}

func TestExpiry(t *testing.T) {
	servingFile := func(c *x509.Certificate) func(*Facts) { return func(f *Facts) { f.ServingFile.Value = c } }
	testCheck(t, warnOfExpiry, map[string]testCase{
		"healthy": {change: controlPlane, status: finding.Passed},
		"31 days": {change: all(controlPlane, endsIn(ofServer, 31*day)), status: finding.Passed},
		"29 days": {
			change: all(controlPlane, endsIn(ofServer, 29*day), endsIn(ofProxy, -day)),
			status: finding.Failed, reason: expiresSoon,
			says: "front-proxy-client.crt; others expire in 29d",
		},
		"already a failure": {change: all(controlPlane, endsIn(ofServer, -day)), status: finding.Passed},
		"renewed, and still held": {
			change: all(controlPlane, schedulerRenewed),
			status: finding.Failed, reason: expiresSoon,
			says: "kube-scheduler", omits: "certs renew",
		},
		"only written again": {
			change: all(controlPlane, schedulerRenewed, endsIn(ofScheduler, 100*day)),
			status: finding.Passed,
		},
		"written again, and issued just before the pod began": {
			change: all(controlPlane, schedulerRenewed, func(f *Facts) {
				issued := now.Add(-time.Hour/2 - time.Second)
				c := f.ControlPlane.Certificates[ofScheduler]
				c.NotBefore, c.NotAfter = issued.Add(-5*time.Minute), issued.Add(3650*day)
			}),
			status: finding.Passed,
		},
		"renewed by an old kubeadm": {
			change: all(controlPlane, schedulerRenewed, func(f *Facts) {
				c := f.ControlPlane.Certificates[ofScheduler]
				c.NotBefore, c.NotAfter = now.Add(-400*day), c.Written.Add(365*day)
			}),
			status: finding.Failed, reason: expiresSoon,
		},
		"tlsCertFile": {change: servingFile(yearEndingIn(-day)), status: finding.Failed, reason: expiresSoon},
		"short-lived by design": {
			change: servingFile(&x509.Certificate{NotBefore: now.Add(-day), NotAfter: now.Add(day)}),
			status: finding.Passed,
		},
	})
}
