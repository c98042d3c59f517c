package doctor_test

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/auth"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/check"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/controlplane"
	kubeletinfo "github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/given"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

func TestRootCause(t *testing.T) {
	strict := func(f *doctor.Facts) { f.Kubelet.Credential.Files.Options.Strict = true }
	notRoot := given.KubeconfigFails(fs.ErrPermission)
	for name, tc := range map[string]struct {
		change func(*doctor.Facts)
		status report.Status
		reason report.Reason
	}{
		"healthy": {given.All(), report.StatusOK, report.Ready},
		"the first of two faults": {
			given.All(given.NoNode, given.LeaseExpired), report.StatusFailed, report.NodeNotRegistered,
		},
		"a warning":         {given.RotationTurnedOff, report.StatusOK, report.Ready},
		"a warning, strict": {given.All(given.RotationTurnedOff, strict), report.StatusFailed, auth.RotationOff},
		"a fault, strict": {
			given.All(given.RotationTurnedOff, strict, given.NoNode), report.StatusFailed, report.NodeNotRegistered,
		},

		"a server that the kubelet may run": {
			given.All(given.Crashing, given.ServerDown), report.StatusFailed, report.KubeletNotRunning,
		},
		"a certificate that it would get": {
			given.All(given.Crashing, given.CertificateExpired,
				given.CanBootstrap), report.StatusFailed, report.KubeletNotRunning,
		},
		"a certificate that it could not get": {
			given.All(given.Crashing, given.CertificateExpired), report.StatusFailed, report.CertificateExpired,
		},
		"no join": {given.All(given.Crashing, given.NeverJoined), report.StatusFailed, report.KubeconfigMissing},
		"a file that crashes it": {
			given.All(given.Crashing, given.KubeconfigFails(kubeconfig.ErrInvalid),
				given.CanBootstrap), report.StatusFailed, report.KubeconfigInvalid,
		},

		"not root":                 {notRoot, report.StatusBlocked, report.PermissionDenied},
		"not root, and no kubelet": {given.All(notRoot, given.Stopped), report.StatusFailed, report.KubeletNotRunning},
		"offline":                  {given.Offline, report.StatusBlocked, report.Undetermined},
		"the kubelet is unseen":    {given.KubeletUnseen, report.StatusOK, report.Ready},
		"systemd hangs":            {given.SystemdHangs, report.StatusBlocked, report.Undetermined},
		"systemd hangs, and a fault": {
			given.All(given.SystemdHangs, given.LeaseExpired), report.StatusFailed, report.HeartbeatStale,
		},
	} {
		f := given.Healthy()
		tc.change(f)
		if got := given.Judge(f).Headline; got.Status != tc.status || got.Reason != tc.reason {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestSeveralFaults(t *testing.T) {
	rejectedToken := func(f *doctor.Facts) {
		f.Kubelet.Credential.Bootstrap = &credential.BootstrapStatus{State: "CredentialRejected"}
	}
	skip := func(names ...string) func(*doctor.Facts) { return func(f *doctor.Facts) { f.Skip = names } }
	for name, tc := range map[string]struct {
		change func(*doctor.Facts)
		want   string
	}{
		"the runtime comes first": {
			given.All(given.CrashingWith("no certificate"), given.CertificateExpired,
				given.RuntimeDown), "RuntimeNotReady CertificateExpired",
		},
		"a runtime ends the kubelet": {given.All(given.CrashingWith("no runtime"), given.RuntimeDown), "RuntimeNotReady"},
		"a runtime does not stop it": {given.All(given.Stopped, given.RuntimeDown), "RuntimeNotReady KubeletNotRunning"},
		"swap is not the certificate's": {
			given.All(given.Crashing, given.SwapOn, given.CertificateExpired), "KubeletNotRunning CertificateExpired",
		},
		"nor is an unknown error": {
			given.All(given.Crashing, given.CertificateExpired), "CertificateExpired KubeletNotRunning",
		},
		"a restart brings no certificate": {
			given.All(given.CrashingWith("no certificate"), given.CertificateExpired, given.CanBootstrap,
				rejectedToken), "CertificateExpired",
		},
		"a full disk is the pressure": {given.All(given.DiskFull, given.Pressure("DiskPressure")), "DiskUnusable"},
		"but not that of memory": {
			given.All(given.DiskFull, given.Pressure("MemoryPressure")), "DiskUnusable NodeUnderPressure",
		},
		"one is skipped":  {given.All(given.DiskFull, given.LeaseExpired, skip("disk")), "HeartbeatStale"},
		"all are skipped": {given.All(given.NoAnswer, skip(doctor.CheckNames()...)), "Ready"},
		"a runtime that starts": {
			given.All(given.RuntimeDown, func(f *doctor.Facts) { f.Pods.Runtime.Activating = true }), "Starting",
		},
		"a kubelet that starts": {given.Young(time.Second), "Starting"},
	} {
		f := given.Healthy()
		tc.change(f)
		j := given.Judge(f)
		var reasons []string
		for i, fault := range append([]report.Finding{j.Headline.Finding}, j.Also...) {
			reasons = append(reasons, string(fault.Reason))
			if i < len(j.Also) && slices.ContainsFunc(fault.Steps, func(s report.Step) bool { return s.Waits }) {
				t.Errorf("%s: the steps of %s wait for a node that has another fault", name, fault.Reason)
			}
		}
		if got := strings.Join(reasons, " "); got != tc.want {
			t.Errorf("%s: want %s, got %s", name, tc.want, got)
		}
	}
}

func TestForgottenFactIsNeverGreen(t *testing.T) {
	for name, forget := range map[string]func(*doctor.Facts){
		"the answer":      given.NoAnswer,
		"the kubelet":     func(f *doctor.Facts) { f.Kubelet.Process.Value = nil },
		"the directories": func(f *doctor.Facts) { f.Disk.Dirs = nil },
		"the Node":        func(f *doctor.Facts) { f.Kubelet.Credential.Answer.Node = credential.NodeState{} },
		"the Lease":       func(f *doctor.Facts) { f.Kubelet.Credential.Answer.Lease = credential.LeaseState{} },
		"the serving certificate": func(f *doctor.Facts) {
			f.Kubelet.Credential.Files.Options.RequireServingCertificate = true
		},
	} {
		f := given.Healthy()
		forget(f)
		if got := given.Judge(f).Headline; got.Status != report.StatusBlocked || got.Reason == "" || len(got.Steps) == 0 {
			t.Errorf("without %s: got %+v", name, got)
		}
	}
}

func TestFailedReadIsNeverGreen(t *testing.T) {
	failed := errors.New("the read has failed")
	for name, fail := range map[string]func(*doctor.Facts){
		"the unit": func(f *doctor.Facts) { f.Kubelet.Process.Value.UnitErr = failed },
		"the configuration": func(f *doctor.Facts) {
			f.Kubelet.Config, f.Pods.Runtime = check.Read[*kubeletinfo.Config](nil, failed), nil
		},
		"a drop-in":       func(f *doctor.Facts) { f.Kubelet.Config.Err = failed },
		"the log":         func(f *doctor.Facts) { f.Kubelet.Log.Err = failed },
		"the client CA":   func(f *doctor.Facts) { f.Kubelet.ClientCA.Err = failed },
		"the tlsCertFile": func(f *doctor.Facts) { f.Kubelet.ServingFile.Err = failed },
		"the addresses": func(f *doctor.Facts) {
			f.Kubelet.Host.Addresses.Err, f.Kubelet.Process.Value.NodeIP = failed, "192.0.2.9"
		},
		"a directory":                func(f *doctor.Facts) { f.Disk.Dirs[0].Err = fs.ErrPermission },
		"containerd's configuration": func(f *doctor.Facts) { f.Pods.Runtime.Config.Err = failed },
		"the sandboxes":              func(f *doctor.Facts) { f.Pods.Sandboxes.Running.Err = failed },
		"the sandbox image":          func(f *doctor.Facts) { f.Pods.Sandboxes.ImageErr = failed },
		"the static pods": given.All(given.ControlPlane,
			func(f *doctor.Facts) { f.ControlPlane.StaticPods.Err = failed }),
		"a control plane's file": given.All(given.ControlPlane,
			func(f *doctor.Facts) { f.ControlPlane.Files.Unread = []error{failed} }),
	} {
		f := given.Healthy()
		fail(f)
		if got := given.Judge(f).Headline; got.Status != report.StatusBlocked || got.Reason != report.Undetermined {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestNoWarningHidesAnother(t *testing.T) {
	f := given.Healthy()
	given.All(given.ControlPlane, given.Crashes(controlplane.Scheduler, "Error: bad flag"))(f)
	f.ControlPlane.Listed = []controlplane.Peer{{Address: "192.0.2.2"}}
	f.ControlPlane.Files.Certificates[given.OfProxy].RejectedBy = "front-proxy-ca.crt"
	warnings := given.Judge(f).Warnings
	if len(warnings) != 1 {
		t.Fatalf("got %+v", warnings)
	}
	text := warnings[0].Message + report.Hint(warnings[0].Steps)
	for _, want := range []string{"was not issued by a CA", "kubeadm certs renew", "bad flag", "kube-scheduler.yaml"} {
		if !strings.Contains(text, want) {
			t.Errorf("want %q in %s", want, text)
		}
	}
}

func TestNodeThatHasJustJoinedIsStarting(t *testing.T) {
	newCertificate := func(ago time.Duration) func(*doctor.Facts) {
		return func(f *doctor.Facts) {
			f.Kubelet.CertificateWritten, f.Kubelet.Credential.Answer.Lease.Renewed = given.Now.Add(-ago), time.Time{}
		}
	}
	noNetwork := func(age time.Duration) func(*doctor.Facts) {
		return func(f *doctor.Facts) {
			f.Kubelet.Credential.Answer.Node.Created = given.Now.Add(-age)
			f.Pods.Runtime.Status.NetworkFault = redact.Quote("no plugin")
		}
	}
	for name, tc := range map[string]struct {
		change func(*doctor.Facts)
		want   report.Reason
	}{
		"a request that was approved late": {given.All(given.LeaseExpired, newCertificate(20*time.Second)), report.Starting},
		"the same, long ago": {
			given.All(given.LeaseExpired, newCertificate(10*time.Minute)), report.HeartbeatStale,
		},
		"a network plugin to come": {noNetwork(20 * time.Second), report.Starting},
		"one that has not come":    {noNetwork(2 * time.Minute), report.PodsCannotStart},
	} {
		f := given.Healthy()
		tc.change(f)
		if got := given.Judge(f).Headline; got.Reason != tc.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
	f := given.Healthy()
	newCertificate(time.Minute)(f)
	if !f.Kubelet.PredatesCertificate(given.Now.Add(-time.Minute)) ||
		f.Kubelet.PredatesCertificate(given.Now.Add(-time.Second)) {
		t.Error("want only the errors from before the certificate to be passed over")
	}
}

func TestEachCheckNeedsOnlyAnEarlierOne(t *testing.T) {
	earlier := map[string]bool{"": true}
	for _, c := range new(doctor.Facts).Checks() {
		if (c.Name != "" && earlier[c.Name]) || !earlier[c.Needs] {
			t.Errorf("the check %q is listed twice, or before %q", c.Name, c.Needs)
		}
		earlier[c.Name] = true
	}
}

func TestStartingKubeletIsGivenTime(t *testing.T) {
	for _, tc := range []struct {
		age      time.Duration
		restarts int
		change   func(*doctor.Facts)
		waits    bool
	}{
		{10 * time.Second, 0, given.LeaseExpired, true},
		{10 * time.Second, 0, given.All(), false},
		{10 * time.Second, 0, given.Offline, false},
		{10 * time.Second, 1, given.All(), true},
		{doctor.LongestWait, 1, given.LeaseExpired, false},
	} {
		f := given.Healthy()
		tc.change(f)
		f.Kubelet.Process.Value.Age, f.Kubelet.Process.Value.Restarts = tc.age, tc.restarts
		if headline := given.Judge(f).Headline; f.MayYetChange(headline) != tc.waits {
			t.Errorf("after %s and %d restarts, with %s: want %t", tc.age, tc.restarts, headline.Reason, tc.waits)
		}
	}
}

func TestKubeletThatHasJustExitedGetsASecondLook(t *testing.T) {
	f := given.Healthy()
	f.Kubelet.Process.Value.Outdated = true
	if !f.MayYetChange(given.Judge(f).Headline) {
		t.Error("the verdict stands on a kubelet that has gone")
	}
}
