package doctor

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/controlplane"
	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/redact"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

func TestRootCause(t *testing.T) {
	strict := func(f *Facts) { f.Credential.Files.Options.Strict = true }
	notRoot := kubeconfigFails(fs.ErrPermission)
	for name, tc := range map[string]struct {
		change func(*Facts)
		status finding.Status
		reason finding.Reason
	}{
		"healthy":                 {all(), finding.Passed, finding.Ready},
		"the first of two faults": {all(noNode, leaseExpired), finding.Failed, finding.NodeNotRegistered},
		"a warning":               {rotationTurnedOff, finding.Passed, finding.Ready},
		"a warning, strict":       {all(rotationTurnedOff, strict), finding.Failed, rotationOff},
		"a fault, strict":         {all(rotationTurnedOff, strict, noNode), finding.Failed, finding.NodeNotRegistered},

		"a server that the kubelet may run": {all(crashing, serverDown), finding.Failed, finding.KubeletNotRunning},
		"a certificate that it would get": {
			all(crashing, certificateExpired, canBootstrap), finding.Failed, finding.KubeletNotRunning,
		},
		"a certificate that it could not get": {
			all(crashing, certificateExpired), finding.Failed, finding.CertificateExpired,
		},
		"no join": {all(crashing, neverJoined), finding.Failed, finding.KubeconfigMissing},
		"a file that crashes it": {
			all(crashing, kubeconfigFails(kubeconfig.ErrInvalid), canBootstrap), finding.Failed, finding.KubeconfigInvalid,
		},

		"not root":                   {notRoot, finding.Unknown, finding.PermissionDenied},
		"not root, and no kubelet":   {all(notRoot, stopped), finding.Failed, finding.KubeletNotRunning},
		"offline":                    {offline, finding.Unknown, finding.Undetermined},
		"the kubelet is unseen":      {kubeletUnseen, finding.Passed, finding.Ready},
		"systemd hangs":              {systemdHangs, finding.Unknown, finding.Undetermined},
		"systemd hangs, and a fault": {all(systemdHangs, leaseExpired), finding.Failed, finding.HeartbeatStale},
	} {
		f := healthy()
		tc.change(f)
		if got := Judge(f).Headline; got.Status != tc.status || got.Reason != tc.reason {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestSeveralFaults(t *testing.T) {
	rejectedToken := func(f *Facts) { f.Credential.Bootstrap = &credential.BootstrapStatus{State: "CredentialRejected"} }
	skip := func(names ...string) func(*Facts) { return func(f *Facts) { f.Skip = names } }
	for name, tc := range map[string]struct {
		change func(*Facts)
		want   string
	}{
		"the runtime comes first": {
			all(crashingWith("no certificate"), certificateExpired, runtimeDown), "RuntimeNotReady CertificateExpired",
		},
		"a runtime ends the kubelet":    {all(crashingWith("no runtime"), runtimeDown), "RuntimeNotReady"},
		"a runtime does not stop it":    {all(stopped, runtimeDown), "RuntimeNotReady KubeletNotRunning"},
		"swap is not the certificate's": {all(crashing, swapOn, certificateExpired), "KubeletNotRunning CertificateExpired"},
		"nor is an unknown error":       {all(crashing, certificateExpired), "CertificateExpired KubeletNotRunning"},
		"a restart brings no certificate": {
			all(crashingWith("no certificate"), certificateExpired, canBootstrap, rejectedToken), "CertificateExpired",
		},
		"a full disk is the pressure": {all(diskFull, pressure("DiskPressure")), "DiskUnusable"},
		"but not that of memory":      {all(diskFull, pressure("MemoryPressure")), "DiskUnusable NodeUnderPressure"},
		"one is skipped":              {all(diskFull, leaseExpired, skip("disk")), "HeartbeatStale"},
		"all are skipped":             {all(noAnswer, skip(finding.DoctorsChecks...)), "Ready"},
		"a runtime that starts":       {all(runtimeDown, func(f *Facts) { f.Runtime.Activating = true }), "Starting"},
		"a kubelet that starts":       {young(time.Second), "Starting"},
	} {
		f := healthy()
		tc.change(f)
		j := Judge(f)
		var reasons []string
		for i, fault := range append([]finding.Result{j.Headline}, j.Also...) {
			reasons = append(reasons, string(fault.Reason))
			if i < len(j.Also) && slices.ContainsFunc(fault.Steps, func(s finding.Step) bool { return s.Waits }) {
				t.Errorf("%s: the steps of %s wait for a node that has another fault", name, fault.Reason)
			}
		}
		if got := strings.Join(reasons, " "); got != tc.want {
			t.Errorf("%s: want %s, got %s", name, tc.want, got)
		}
	}
}

func TestForgottenFactIsNeverGreen(t *testing.T) {
	for name, forget := range map[string]func(*Facts){
		"the answer":              noAnswer,
		"the kubelet":             func(f *Facts) { f.Kubelet.Value = nil },
		"the directories":         func(f *Facts) { f.Dirs = nil },
		"the Node":                func(f *Facts) { f.Credential.Answer.Node = credential.NodeState{} },
		"the Lease":               func(f *Facts) { f.Credential.Answer.Lease = credential.LeaseState{} },
		"the serving certificate": func(f *Facts) { f.Credential.Files.Options.RequireServingCertificate = true },
	} {
		f := healthy()
		forget(f)
		if got := Judge(f).Headline; got.Status != finding.Unknown || got.Reason == "" || len(got.Steps) == 0 {
			t.Errorf("without %s: got %+v", name, got)
		}
	}
}

func TestFailedReadIsNeverGreen(t *testing.T) {
	failed := errors.New("the read has failed")
	for name, fail := range map[string]func(*Facts){
		"the unit":                   func(f *Facts) { f.Kubelet.Value.UnitErr = failed },
		"the configuration":          func(f *Facts) { f.Config, f.Runtime = fact[*kubelet.Config](nil, failed), nil },
		"a drop-in":                  func(f *Facts) { f.Config.Err = failed },
		"the log":                    func(f *Facts) { f.Log.Err = failed },
		"the client CA":              func(f *Facts) { f.ClientCA.Err = failed },
		"the tlsCertFile":            func(f *Facts) { f.ServingFile.Err = failed },
		"the addresses":              func(f *Facts) { f.Addresses.Err, f.Kubelet.Value.NodeIP = failed, "192.0.2.9" },
		"a directory":                func(f *Facts) { f.Dirs[0].Err = fs.ErrPermission },
		"containerd's configuration": func(f *Facts) { f.Runtime.Config.Err = failed },
		"the sandboxes":              func(f *Facts) { f.Pods.Running.Err = failed },
		"the sandbox image":          func(f *Facts) { f.Pods.ImageErr = failed },
		"the static pods":            all(controlPlane, func(f *Facts) { f.StaticPods.Err = failed }),
		"a control plane's file":     all(controlPlane, func(f *Facts) { f.ControlPlane.Unread = []error{failed} }),
	} {
		f := healthy()
		fail(f)
		if got := Judge(f).Headline; got.Status != finding.Unknown || got.Reason != finding.Undetermined {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestNoWarningHidesAnother(t *testing.T) {
	f := healthy()
	all(controlPlane, crashes(controlplane.Scheduler, "Error: bad flag"))(f)
	f.OtherServers, f.ControlPlane.Certificates[ofProxy].RejectedBy = []string{"192.0.2.2"}, "front-proxy-ca.crt"
	warnings := Judge(f).Warnings
	if len(warnings) != 1 {
		t.Fatalf("got %+v", warnings)
	}
	text := warnings[0].Message + finding.Hint(warnings[0].Steps)
	for _, want := range []string{"is from no CA", "kubeadm certs renew", "bad flag", "kube-scheduler.yaml"} {
		if !strings.Contains(text, want) {
			t.Errorf("want %q in %s", want, text)
		}
	}
}

func TestNodeThatHasJustJoinedIsStarting(t *testing.T) {
	newCertificate := func(ago time.Duration) func(*Facts) {
		return func(f *Facts) { f.CertificateWritten, f.Credential.Answer.Lease.Renewed = now.Add(-ago), time.Time{} }
	}
	noNetwork := func(age time.Duration) func(*Facts) {
		return func(f *Facts) {
			f.Credential.Answer.Node.Created, f.Runtime.Status.NetworkFault = now.Add(-age), redact.Quote("no plugin")
		}
	}
	for name, tc := range map[string]struct {
		change func(*Facts)
		want   finding.Reason
	}{
		"a request that was approved late": {all(leaseExpired, newCertificate(20*time.Second)), finding.Starting},
		"the same, long ago":               {all(leaseExpired, newCertificate(10*time.Minute)), finding.HeartbeatStale},
		"a network plugin to come":         {noNetwork(20 * time.Second), finding.Starting},
		"one that has not come":            {noNetwork(2 * time.Minute), finding.PodsCannotStart},
	} {
		f := healthy()
		tc.change(f)
		if got := Judge(f).Headline; got.Reason != tc.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
	f := healthy()
	newCertificate(time.Minute)(f)
	if !f.predatesCertificate(now.Add(-time.Minute)) || f.predatesCertificate(now.Add(-time.Second)) {
		t.Error("want only the errors from before the certificate to be passed over")
	}
}

func TestEachCheckNeedsOnlyAnEarlierOne(t *testing.T) {
	earlier := map[string]bool{"": true}
	for i, check := range checks {
		if i >= len(finding.DoctorsChecks) || finding.DoctorsChecks[i] != check.Name {
			t.Errorf("finding.DoctorsChecks lacks %q at its place", check.Name)
		}
		if earlier[check.Name] || !earlier[check.Needs] {
			t.Errorf("the check %q is listed twice, or before %q", check.Name, check.Needs)
		}
		earlier[check.Name] = true
	}
}

func TestStartingKubeletIsGivenTime(t *testing.T) {
	for _, tc := range []struct {
		age      time.Duration
		restarts int
		change   func(*Facts)
		waits    bool
	}{
		{10 * time.Second, 0, leaseExpired, true},
		{10 * time.Second, 0, all(), false},
		{10 * time.Second, 0, offline, false},
		{10 * time.Second, 1, all(), true},
		{StartUpTime, 1, leaseExpired, false},
	} {
		f := healthy()
		tc.change(f)
		f.Kubelet.Value.Age, f.Kubelet.Value.Restarts = tc.age, tc.restarts
		if headline := Judge(f).Headline; f.mayYetChange(headline) != tc.waits {
			t.Errorf("after %s and %d restarts, with %s: want %t", tc.age, tc.restarts, headline.Reason, tc.waits)
		}
	}
}

func TestKubeletThatHasJustExitedGetsASecondLook(t *testing.T) {
	f := healthy()
	f.Kubelet.Value.JustExited = true
	if !f.mayYetChange(Judge(f).Headline) {
		t.Error("the verdict stands on a kubelet that has gone")
	}
}
