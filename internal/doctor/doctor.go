// Package doctor says whether a node works and, if it does not, which fault to repair first. Each folder below this one
// is one subject, with its facts, their reading, its checks and their repairs. This package only runs them: gather.go
// says when each subject reads, judge.go runs the checks, and causes.go chooses the root cause.
package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/auth"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/check"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/controlplane"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/disk"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/node"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/pods"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// Options say which node to look at, and which checks to leave out.
type Options struct {
	credential.Options
	Skip []string
}

// Facts holds the facts of each subject. No subject sees it.
type Facts struct {
	// Skip names the checks to leave out.
	Skip []string

	Auth         auth.Facts
	Kubelet      kubelet.Facts
	Node         node.Facts
	Disk         disk.Facts
	Pods         pods.Facts
	ControlPlane controlplane.Facts
}

// Connect hands each subject the facts of others that it needs. Call it after any of them has changed or been copied.
func (f *Facts) Connect() {
	k := &f.Kubelet
	f.Auth.Kubelet, f.Node.Kubelet, f.Disk.Kubelet, f.Pods.Kubelet, f.ControlPlane.Kubelet = k, k, k, k, k
	f.Auth.ControlPlane, f.Pods.Disk = &f.ControlPlane, &f.Disk
	f.ControlPlane.RuntimeFails = f.Pods.Runtime != nil && f.Pods.Runtime.Err != nil
	k.OnControlPlane, k.ReadHung = f.ControlPlane.Exists(), f.Disk.Hung != nil
	k.OtherSecrets = slices.Concat(f.Pods.Secrets(), f.ControlPlane.Secrets())
}

// Checks returns all checks, in the order of the report.
func (f *Facts) Checks() []check.Check {
	return slices.Concat(
		f.Auth.Checks(), f.Kubelet.Checks(), f.Node.Checks(), f.Disk.Checks(), f.Pods.Checks(), f.ControlPlane.Checks())
}

// CheckNames returns the names that Options.Skip takes.
func CheckNames() (names []string) {
	for _, c := range new(Facts).Checks() {
		if c.Name != "" {
			names = append(names, c.Name)
		}
	}
	return names
}

// ValidateCheckNames returns an error if one of the names is that of no check.
func ValidateCheckNames(names []string) error {
	known := CheckNames()
	for _, name := range names {
		if !slices.Contains(known, name) {
			return fmt.Errorf("there is no check named %q: use %s", name, strings.Join(known, ", "))
		}
	}
	return nil
}

// skips reports whether a check is left out. Its facts are then not read either, so that a user can get past a part of
// the node that hangs.
func (f *Facts) skips(name string) bool {
	return slices.Contains(f.Skip, name) || (name == pods.Check && slices.Contains(f.Skip, pods.RuntimeCheck))
}

// LongestWait is how long Diagnose waits for a kubelet to register and to send a heartbeat.
const LongestWait = 15 * time.Second

// Diagnose gathers the facts and judges them. If the kubelet has just started, it does so again every second, for at
// most LongestWait. Give ctx that much time, and the options' RequestTimeout besides.
func Diagnose(ctx context.Context, opts Options) (*Facts, report.Judgement) {
	deadline := time.Now().Add(LongestWait)
	facts := gather(ctx, opts, 0)
	judgement, restarts := facts.Judge(), 0
	for facts.MayYetChange(judgement.Headline) && time.Now().Before(deadline) {
		if k := facts.Kubelet.Process.Value; k.UnitErr == nil { // Otherwise its count of restarts is not known.
			restarts = k.Restarts
		}
		select {
		case <-ctx.Done():
		case <-time.After(min(time.Second, time.Until(deadline))):
		}
		newer := gather(ctx, opts, restarts)
		if ctx.Err() != nil {
			break // These facts were cut short, so they would blame whatever was asked last.
		}
		facts, judgement = newer, newer.Judge()
	}
	return facts, judgement
}

// MayYetChange reports whether a kubelet that has just started may soon end the fault, or may be about to crash again.
// A kubelet that has exited or started while it was being looked at, or is yet to be started, needs another look too.
func (f *Facts) MayYetChange(headline report.Result) bool {
	k := f.Kubelet.Process.Value
	if k != nil && (k.Outdated || k.AwaitsSupervisor) {
		return true
	}
	if !f.Kubelet.Runs() || f.Kubelet.TimeToReport() >= LongestWait {
		return false
	}
	if headline.Reason == disk.Unusable || headline.Reason == report.RuntimeNotReady {
		return false
	}
	mayCrashAgain := k.Restarts > 0 && k.Age < LongestWait
	return mayCrashAgain || (!headline.Passes() && headline.Reason != report.Undetermined)
}
