package given

import (
	"errors"
	"syscall"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/disk"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/pods"
	kubeletinfo "github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// The tests of more than one check make these changes to a healthy node.

// Stopped stops the kubelet.
func Stopped(f *doctor.Facts) { f.Kubelet.Process.Value.State = kubeletinfo.Stopped }

// Crashing is CrashingWith an error that tells nothing.
var Crashing = CrashingWith("something is wrong")

// CrashingWith puts the kubelet into a crash loop, with that last error.
func CrashingWith(lastError string) func(*doctor.Facts) {
	return func(f *doctor.Facts) {
		f.Kubelet.Process.Value.State, f.Kubelet.LastError.Value = kubeletinfo.CrashLooping, redact.Quote(lastError)
	}
}

// SwapOn confirms that swap is why the kubelet exits.
func SwapOn(f *doctor.Facts) {
	f.Kubelet.Exit.Swaps, f.Kubelet.Host.Commands = []string{"/swap"}, []string{"swapoff"}
}

// ConfigChanged changes the kubelet's configuration after its start.
func ConfigChanged(f *doctor.Facts) { f.Kubelet.Config.Value.Changed = Now.Add(-time.Minute) }

// DiskFull fills the disk of the kubelet's files, even for root.
func DiskFull(f *doctor.Facts) { f.Disk.Dirs[0].Free, f.Disk.Dirs[0].FreeForRoot = 0, 16<<20 }

// Pressure gives the Node that condition.
func Pressure(condition string) func(*doctor.Facts) {
	return func(f *doctor.Facts) { f.Kubelet.Credential.Answer.Node.Pressures = []string{condition} }
}

// KubeletUnseen makes the node one that never shows its kubelet, as k3s is.
func KubeletUnseen(f *doctor.Facts) { loseKubelet(f, kubelet.NotVisible("no kubelet can be seen")) }

// SystemdHangs makes the search for the kubelet fail.
func SystemdHangs(f *doctor.Facts) { loseKubelet(f, errors.New("systemctl timed out")) }

func loseKubelet(f *doctor.Facts, why error) {
	k := &f.Kubelet
	k.Process.Value, k.Process.Err, k.Config.Value, k.Credential.Files.Sent.NodeName = nil, why, nil, ""
	f.Disk, f.Pods, f.ControlPlane.StaticPods.Value = disk.Facts{}, pods.Facts{}, nil
}

// JournalHangs makes the read of the kubelet's last error fail.
func JournalHangs(f *doctor.Facts) {
	f.Kubelet.LastError.Err = errors.New("journalctl timed out")
}

// RuntimeDown leaves nothing listening at the runtime's socket.
func RuntimeDown(f *doctor.Facts) { f.Pods.Runtime.Err = syscall.ECONNREFUSED }

// NoAnswer forgets the server's answer.
func NoAnswer(f *doctor.Facts) { f.Kubelet.Credential.Answer = nil }

// Offline sets --offline.
func Offline(f *doctor.Facts) {
	f.Kubelet.Credential.Files.Options.Offline, f.Kubelet.Credential.Answer = true, nil
}

// ServerDown makes the API server unreachable.
func ServerDown(f *doctor.Facts) {
	f.Kubelet.Credential.Answer = nil
	f.Kubelet.Credential.Outage = &credential.Fault{Reason: report.ServerUnreachable, Message: "no route"}
}

// KubeconfigFails makes the kubeconfig unusable, with that error.
func KubeconfigFails(err error) func(*doctor.Facts) {
	return func(f *doctor.Facts) {
		files := &f.Kubelet.Credential.Files
		files.Snapshot, files.Sent = &kubeconfig.Snapshot{Path: files.Path, Err: err}, credential.Sent{}
		f.Kubelet.Credential.Answer = nil
	}
}

// NeverJoined removes the kubeconfig and the certificate.
func NeverJoined(f *doctor.Facts) {
	KubeconfigFails(kubeconfig.ErrMissing)(f)
	f.Kubelet.HasRotatingCert = false
}

// CanBootstrap gives the kubelet a bootstrap kubeconfig.
func CanBootstrap(f *doctor.Facts) {
	f.Kubelet.Credential.Files.Bootstrap = "/etc/kubernetes/bootstrap-kubelet.conf"
}

// CertificateExpired lets the kubelet's certificate expire.
func CertificateExpired(f *doctor.Facts) {
	f.Kubelet.Credential.Files.Client.Leaf.NotAfter, f.Kubelet.Credential.Answer = Now.Add(-time.Minute), nil
}

// NoNode deletes the Node.
func NoNode(f *doctor.Facts) {
	missing := &credential.Fault{Reason: report.NodeNotRegistered, Message: "there is no Node"}
	f.Kubelet.Credential.Answer.Node = credential.NodeState{Known: true, Fault: missing}
}

// LeaseExpired lets the Lease expire.
func LeaseExpired(f *doctor.Facts) {
	f.Kubelet.Credential.Answer.Lease.Fault = &credential.Fault{Reason: report.HeartbeatStale,
		Message: "the Lease has expired"}
}

// OtherBootID lets another boot report as the Node.
func OtherBootID(f *doctor.Facts) { f.Kubelet.Credential.Answer.Node.BootID = "theirs" }

// RotationTurnedOff sets rotateCertificates: false.
func RotationTurnedOff(f *doctor.Facts) { f.Kubelet.Config.Value.RotateCertificates = false }

// EtcdFull makes etcd reject the renewal of the Lease, for lack of space.
func EtcdFull(f *doctor.Facts) {
	LeaseExpired(f)
	f.Kubelet.LastError.Value = redact.Quote("etcdserver: mvcc: database space exceeded")
}

// Young lets the kubelet have run for only that long.
func Young(age time.Duration) func(*doctor.Facts) {
	return func(f *doctor.Facts) { f.Kubelet.Process.Value.Age = age }
}
