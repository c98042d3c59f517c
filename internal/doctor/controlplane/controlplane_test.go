package controlplane_test

import (
	"crypto/x509"
	"io/fs"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/doctor"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/controlplane"
	kubeletinfo "github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
	"github.com/kubelet-ready/kubelet-ready/internal/runtime"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/given"
)

func endsIn(which int, left time.Duration) func(*doctor.Facts) {
	return func(f *doctor.Facts) { f.ControlPlane.Files.Certificates[which].Certificate = given.YearEndingIn(left) }
}

func schedulerRenewed(f *doctor.Facts) {
	endsIn(given.OfScheduler, 365*day)(f)
	f.ControlPlane.Files.Certificates[given.OfScheduler].Written = given.Now.Add(-time.Minute)
}

func logs(pod string, ago time.Duration, text string) func(*doctor.Facts) {
	return func(f *doctor.Facts) {
		last := f.ControlPlane.StaticPods.Value[pod].Last
		last.Log = append(last.Log, kubeletinfo.LogEntry{Time: given.Now.Add(-ago), Text: redact.Quote(text)})
	}
}

func runsAgain(pod string, since time.Duration) func(*doctor.Facts) {
	return func(f *doctor.Facts) {
		again := &controlplane.Run{Container: runtime.Container{Running: true, Created: given.Now.Add(-since)}}
		f.ControlPlane.StaticPods.Value[pod] = controlplane.Runs{Last: again,
			Before: f.ControlPlane.StaticPods.Value[pod].Last}
	}
}

func TestControlPlaneCertificates(t *testing.T) {
	const rejected = "error retrieving lease: Unauthorized"
	keyless := func(f *doctor.Facts) {
		c := &f.ControlPlane.Files.Certificates[given.OfServer]
		c.Renewable, c.MissingKey, f.ControlPlane.Files.HasCAKey = false, "ca.key", false
	}
	expired := given.All(given.ControlPlane, endsIn(given.OfServer, -day))
	given.Run(t, "control-plane", map[string]given.Case{
		"a worker": {},
		"healthy":  {Change: given.ControlPlane, Status: report.StatusOK, Says: "expires in 100d"},
		"expired": {
			Change: given.All(expired, given.ServerDown),
			Status: report.StatusFailed, Reason: controlplane.CertificateExpired,
			Says: "kubeadm certs renew all", Omits: "kubelet-renewal",
		},
		"no kubelet is starting a container when it is restarted": {
			Change: expired,
			Status: report.StatusFailed, Reason: controlplane.CertificateExpired,
			Says: "systemctl stop kubelet; for pod in kube-apiserver",
		},
		"with the kubelet's": {
			Change: given.All(expired, given.CertificateExpired, given.Crashing),
			Status: report.StatusFailed, Reason: controlplane.CertificateExpired,
			Says: "--server https://192.0.2.1:6443", Omits: "token",
		},
		"without the CA's key": {
			Change: given.All(expired, keyless),
			Status: report.StatusFailed, Reason: controlplane.CertificateExpired,
			Says: "lacks ca.key", Omits: "certs renew",
		},
		"with an external etcd": {
			Change: given.All(expired, func(f *doctor.Facts) { f.ControlPlane.Files.Pods = f.ControlPlane.Files.Pods[1:] }),
			Status: report.StatusFailed, Reason: controlplane.CertificateExpired,
			Says: "for name in apiserver ", Omits: "renew all",
		},
		"without the key of another CA": {
			Change: given.All(expired, func(f *doctor.Facts) {
				f.ControlPlane.Files.Certificates[given.OfProxy].MissingKey = "front-proxy-ca.key"
			}),
			Status: report.StatusFailed, Reason: controlplane.CertificateExpired,
			Says: "for name in apiserver ", Omits: "renew all",
		},
		"beside another control plane": {
			Change: given.All(expired, besideAnother),
			Status: report.StatusFailed, Reason: controlplane.CertificateExpired,
			Says: "only then go on to 192.0.2.2, one at a time",
		},
		"one that pods do not need": {
			Change: given.All(given.ControlPlane, endsIn(given.OfProxy, -day)), Status: report.StatusOK,
		},
		"etcd's, with an old connection": {
			Change: given.All(given.ControlPlane, endsIn(given.OfEtcd, -day)), Status: report.StatusOK,
		},
		"etcd's, without one": {
			Change: given.All(given.ControlPlane, endsIn(given.OfEtcd, -day), given.ServerDown),
			Status: report.StatusFailed, Reason: controlplane.CertificateExpired,
		},
		"renewed, and the old one fails": {
			Change: given.All(given.ControlPlane, schedulerRenewed, logs(controlplane.Scheduler, time.Second, rejected)),
			Status: report.StatusFailed, Reason: controlplane.CertificateExpired,
			Says: "tasks kill", Omits: "certs renew",
		},
		"renewed, with an old error": {
			Change: given.All(given.ControlPlane, schedulerRenewed, logs(controlplane.Scheduler, time.Hour/4, rejected)),
			Status: report.StatusOK,
		},
	})
}

func TestCertificatesOfAnotherCA(t *testing.T) {
	foreign := func(which int, written time.Duration) func(*doctor.Facts) {
		return given.All(given.ControlPlane, func(f *doctor.Facts) {
			c := &f.ControlPlane.Files.Certificates[which]
			c.RejectedBy, c.Written = "ca.crt", given.Now.Add(-written)
		})
	}
	const warning = "warning: "
	given.Run(t, "control-plane", map[string]given.Case{
		"the API server holds it": {
			Change: foreign(given.OfServer, time.Hour),
			Status: report.StatusFailed, Reason: controlplane.Down,
			Says: "kubeadm certs renew all", Omits: "admin.conf",
		},
		"it has yet to read it": {Change: foreign(given.OfServer, time.Minute), Status: report.StatusOK, Says: warning},
		"the scheduler is rejected": {
			Change: given.All(foreign(given.OfScheduler, time.Hour),
				logs(controlplane.Scheduler, time.Second, "lease: Unauthorized")),
			Status: report.StatusFailed, Reason: controlplane.Down,
			Says: "scheduler.conf was not issued by a CA in ca.crt",
		},
		"the scheduler is not": {Change: foreign(given.OfScheduler, time.Hour), Status: report.StatusOK, Says: warning},
		"pods do not need it":  {Change: foreign(given.OfProxy, time.Hour), Status: report.StatusOK, Says: warning},
		"an old connection":    {Change: foreign(given.OfEtcd, time.Hour), Status: report.StatusOK, Says: warning},
		"no connection": {
			Change: given.All(foreign(given.OfEtcd, time.Hour), given.ServerDown),
			Status: report.StatusFailed, Reason: controlplane.Down,
		},
	})
}

func TestCrashesOfTheAPIServer(t *testing.T) {
	says := func(words string) func(*doctor.Facts) {
		return given.All(given.ControlPlane, given.ServerDown, given.Crashes(controlplane.APIServer, words))
	}
	policyFlag := func(f *doctor.Facts) { f.ControlPlane.Files.Pods[1].Flags["audit-policy-file"] = "/etc/audit.yaml" }
	manifestChanged := func(f *doctor.Facts) { f.ControlPlane.Files.Pods[1].Changed = given.Now.Add(-time.Second) }
	given.Run(t, "control-plane", map[string]given.Case{
		"a wrong key": {
			Change: says("Error: tls: private key does not match public key"),
			Status: report.StatusFailed, Reason: controlplane.Down,
			Says: "kubeadm certs renew all",
		},
		"a file without a volume": {
			Change: given.All(says("Error: open /etc/audit.yaml: no such file or directory"), policyFlag),
			Status: report.StatusFailed, Reason: controlplane.Down,
			Says: "no hostPath volume mounts /etc/audit.yaml",
		},
		"a copy with another etcd": {
			Change: given.All(says("Error creating storage factory"),
				func(f *doctor.Facts) { f.ControlPlane.Files.Pods[1].Copy = "/k/m/a.bak" }),
			Status: report.StatusFailed, Reason: controlplane.Down,
			Says: "mv --backup=numbered /k/m/a.bak /k", Omits: "from etcd at",
		},
		"it makes way for a new one, and the scheduler loses its Lease": {
			Change: given.All(given.ControlPlane, given.ServerDown, manifestChanged,
				given.Crashes(controlplane.Scheduler, "Leaderelection lost")),
			Status: report.StatusBlocked, Reason: report.Starting,
			Says: "kube-apiserver is still starting",
		},
	})
}

func TestStaticPods(t *testing.T) {
	etcd, server := given.Crashes(controlplane.Etcd, "panic: disk"), given.Crashes(controlplane.APIServer, "Error: flag")
	scheduler := given.All(given.ControlPlane, given.Crashes(controlplane.Scheduler, "Error: \x00http://me:hunter2@proxy"))
	given.Run(t, "control-plane", map[string]given.Case{
		"etcd comes first": {
			Change: given.All(given.ControlPlane, etcd, server, given.ServerDown),
			Status: report.StatusFailed, Reason: controlplane.Down,
			Says: "its last log line is: panic: disk", Omits: "Error: flag",
		},
		"the scheduler": {Change: scheduler, Status: report.StatusFailed, Reason: controlplane.Down, Omits: "hunter2"},
		"the scheduler, between two crashes": {
			Change: given.All(scheduler, runsAgain(controlplane.Scheduler, time.Second)),
			Status: report.StatusFailed, Reason: controlplane.Down,
		},
		"the scheduler, after one crash": {
			Change: given.All(scheduler, runsAgain(controlplane.Scheduler, 30*time.Second)),
			Status: report.StatusOK,
		},
		"the scheduler, beside another control plane": {
			Change: given.All(scheduler, besideAnother),
			Status: report.StatusOK, Says: "cannot tell whether another control plane's kube-scheduler works",
		},
		"the scheduler, without its Lease": {
			Change: given.All(given.ControlPlane, given.Crashes(controlplane.Scheduler, "Leaderelection lost")),
			Status: report.StatusFailed, Reason: controlplane.Down,
			Says: "could not renew its Lease", Omits: "kube-scheduler.yaml",
		},
		"a full etcd": {Change: given.All(given.ControlPlane, given.EtcdFull), Status: report.StatusBlocked},
		"a lost address": {
			Change: given.All(given.ControlPlane, etcd, given.ServerDown,
				func(f *doctor.Facts) { f.Kubelet.Host.Addresses.Value = []string{"192.0.2.9"} }),
			Status: report.StatusFailed, Reason: controlplane.Down,
			Says: "192.0.2.1, which no interface has",
		},
		"a lost manifest": {
			Change: given.All(given.ControlPlane, given.ServerDown,
				func(f *doctor.Facts) { f.ControlPlane.Files.Pods[1].Err = fs.ErrNotExist }),
			Status: report.StatusFailed, Reason: controlplane.Down,
			Says: "put that file back",
		},
		"a crash before the kubelet's start": {
			Change: given.All(given.ControlPlane, etcd, given.ServerDown,
				func(f *doctor.Facts) { f.Kubelet.Process.Value.Age = time.Second }),
			Status: report.StatusBlocked, Reason: report.Starting,
		},
		"a stopped kubelet": {Change: given.All(given.ControlPlane, etcd, given.Stopped), Status: report.StatusBlocked},
		"an unseen kubelet": {
			Change: given.All(given.ControlPlane,
				given.KubeletUnseen), Status: report.StatusOK, Says: "whether its static", NeverHasIt: true,
		},
	})
}

func TestExpiry(t *testing.T) {
	servingFile := func(c *x509.Certificate) func(*doctor.Facts) {
		return func(f *doctor.Facts) { f.Kubelet.ServingFile.Value = c }
	}
	given.RunWarning(t, report.ExpiresSoon, map[string]given.Case{
		"healthy": {Change: given.ControlPlane, Status: report.StatusOK},
		"31 days": {Change: given.All(given.ControlPlane, endsIn(given.OfServer, 31*day)), Status: report.StatusOK},
		"29 days": {
			Change: given.All(given.ControlPlane, endsIn(given.OfServer, 29*day), endsIn(given.OfProxy, -day)),
			Status: report.StatusFailed, Reason: report.ExpiresSoon,
			Says: "; apiserver.crt expires in 29d",
		},
		"already a failure": {Change: given.All(given.ControlPlane, endsIn(given.OfServer, -day)), Status: report.StatusOK},
		"renewed, and still held": {
			Change: given.All(given.ControlPlane, schedulerRenewed),
			Status: report.StatusFailed, Reason: report.ExpiresSoon,
			Says: "kube-scheduler", Omits: "certs renew",
		},
		"only written again": {
			Change: given.All(given.ControlPlane, schedulerRenewed, endsIn(given.OfScheduler, 100*day)),
			Status: report.StatusOK,
		},
		"written again, and issued just before the pod began": {
			Change: given.All(given.ControlPlane, schedulerRenewed, func(f *doctor.Facts) {
				issued := given.Now.Add(-time.Hour/2 - time.Second)
				c := f.ControlPlane.Files.Certificates[given.OfScheduler]
				c.NotBefore, c.NotAfter = issued.Add(-5*time.Minute), issued.Add(3650*day)
			}),
			Status: report.StatusOK,
		},
		"renewed by an old kubeadm": {
			Change: given.All(given.ControlPlane, schedulerRenewed, func(f *doctor.Facts) {
				c := f.ControlPlane.Files.Certificates[given.OfScheduler]
				c.NotBefore, c.NotAfter = given.Now.Add(-400*day), c.Written.Add(365*day)
			}),
			Status: report.StatusFailed, Reason: report.ExpiresSoon,
		},
		"tlsCertFile": {
			Change: servingFile(given.YearEndingIn(-day)), Status: report.StatusFailed, Reason: report.ExpiresSoon,
		},
		"short-lived by design": {
			Change: servingFile(&x509.Certificate{NotBefore: given.Now.Add(-day), NotAfter: given.Now.Add(day)}),
			Status: report.StatusOK,
		},
	})
}

const day = 24 * time.Hour
