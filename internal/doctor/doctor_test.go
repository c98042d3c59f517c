package doctor

import (
	"io/fs"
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

		"a server that the kubelet may run": {all(crashing, serverDown), finding.Failed, kubeletNotRunning},
		"a certificate that it would get": {
			all(crashing, certificateExpired, canBootstrap), finding.Failed, kubeletNotRunning,
		},
		"a certificate that it could not get": {
			all(crashing, certificateExpired), finding.Failed, finding.CertificateExpired,
		},
		"a join without a runtime": {
			all(crashing, certificateExpired, runtimeDown), finding.Failed, kubeletNotRunning,
		},
		"no join": {
			all(crashing, neverJoined, runtimeDown), finding.Failed, finding.KubeconfigMissing,
		},
		"a file that crashes it": {
			all(crashing, kubeconfigFails(kubeconfig.ErrInvalid), canBootstrap), finding.Failed, finding.KubeconfigInvalid,
		},

		"not root":                   {notRoot, finding.Unknown, finding.PermissionDenied},
		"not root, and no kubelet":   {all(notRoot, stopped), finding.Failed, kubeletNotRunning},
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

func TestForgottenFactIsNeverGreen(t *testing.T) {
	for name, forget := range map[string]func(*Facts){
		"the answer":              noAnswer,
		"the kubelet":             func(f *Facts) { f.Kubelet.Value = nil },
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
	for _, check := range checks {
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
