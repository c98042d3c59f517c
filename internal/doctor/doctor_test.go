package doctor

import (
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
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
		if headline := Judge(f).Headline; mayYetChange(f.Kubelet.Value, headline) != tc.waits {
			t.Errorf("after %s and %d restarts, with %s: want %t", tc.age, tc.restarts, headline.Reason, tc.waits)
		}
	}
}

func TestKubeletThatHasJustExitedGetsASecondLook(t *testing.T) {
	f := healthy()
	f.Kubelet.Value.JustExited = true
	if !mayYetChange(f.Kubelet.Value, Judge(f).Headline) {
		t.Error("the verdict stands on a kubelet that has gone")
	}
}
