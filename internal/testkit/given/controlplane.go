package given

import (
	"crypto/x509"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/doctor"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/controlplane"
	kubeletinfo "github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
	"github.com/kubelet-ready/kubelet-ready/internal/runtime"
)

const (
	day        = 24 * time.Hour
	ownAddress = "192.0.2.1"
)

// The places of the certificates that controlPlane gives a node.
const (
	OfServer = iota
	OfScheduler
	OfEtcd
	OfProxy
)

// YearEndingIn returns a certificate for a year, with that much time left.
func YearEndingIn(left time.Duration) *x509.Certificate {
	return &x509.Certificate{NotBefore: Now.Add(left - 365*day), NotAfter: Now.Add(left)}
}

// ControlPlane makes a node the only control plane, whose pods have run for half an hour.
func ControlPlane(f *doctor.Facts) {
	c := &controlplane.Files{CertDir: controlplane.CertDir, HasCAKey: true}
	f.ControlPlane.Files, f.ControlPlane.StaticPods.Value = c, map[string]controlplane.Runs{}
	flags := map[string]string{"advertise-address": ownAddress, "listen-peer-urls": "https://" + ownAddress + ":2380"}
	for _, name := range []string{controlplane.Etcd, controlplane.APIServer, controlplane.Scheduler} {
		c.Pods = append(c.Pods, controlplane.Pod{Name: name, Manifest: "/m/" + name + ".yaml", Flags: flags})
		running := runtime.Container{Running: true, Created: Now.Add(-time.Hour / 2)}
		f.ControlPlane.StaticPods.Value[name] = controlplane.Runs{Last: &controlplane.Run{Container: running}}
	}
	c.Certificates = []controlplane.Certificate{
		OfServer:    {File: "apiserver.crt", Pod: controlplane.APIServer, Need: controlplane.ForWorking},
		OfScheduler: {File: "scheduler.conf", Pod: controlplane.Scheduler, Need: controlplane.ForWorking, ReadOnce: true},
		OfEtcd:      {File: "server.crt", Pod: controlplane.Etcd, Need: controlplane.ForConnecting},
		OfProxy:     {File: "front-proxy-client.crt", Pod: controlplane.APIServer},
	}
	for i := range c.Certificates {
		c.Certificates[i].Certificate, c.Certificates[i].Renewable = YearEndingIn(100*day), true
	}
	f.Kubelet.Host.Addresses.Value, f.Kubelet.Host.Commands = []string{ownAddress}, []string{"ctr"}
	f.Kubelet.Credential.Files.Config.Host = "https://" + ownAddress + ":6443"
}

// Crashes lets a static pod exit, with that line in its log.
func Crashes(pod, lastLine string) func(*doctor.Facts) {
	return func(f *doctor.Facts) {
		f.ControlPlane.StaticPods.Value[pod] = controlplane.Runs{Last: &controlplane.Run{
			Container: runtime.Container{Exited: true, Created: Now.Add(-time.Minute)},
			Outcome:   runtime.Outcome{ExitCode: 1, Finished: Now.Add(-time.Minute), LogPath: "/logs/0.log"},
			Log:       []kubeletinfo.LogEntry{{Text: redact.Quote(lastLine)}, {Text: redact.Quote("Usage: ...")}},
		}}
	}
}
