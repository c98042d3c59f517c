package probe

import (
	"context"

	"github.com/kubelet-ready/kubelet-ready/internal/doctor"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// Diagnose says whether the node works, that is, whether a new pod can start on it and its log can be read. It only
// looks: at the credential as the kubelet uses it, the kubelet, its Node, its directories and its container runtime.
// The answer is [Report.Verdict], and the report's reason is the root cause.
//
// It waits up to 15 s for a kubelet that has just started, and ends within that
// plus opts.RequestTimeout. An error means that opts are invalid or that ctx has ended.
// A read that hangs, as on a dead mount, is reported, and its goroutine is left behind until the read ends.
func Diagnose(ctx context.Context, opts Options) (Report, error) {
	o, err := opts.complete()
	if err != nil {
		return Report{}, err
	}
	if err := doctor.ValidateCheckNames(o.Skip); err != nil {
		return Report{}, err
	}
	bounded, cancel := context.WithTimeout(ctx, sum(o.RequestTimeout, doctor.LongestWait))
	defer cancel()
	facts, judgement := doctor.Diagnose(bounded, doctor.Options{Options: *o.forCredential(), Skip: o.Skip})
	if ctx.Err() != nil {
		return Report{}, context.Cause(ctx)
	}

	k := facts.Kubelet
	r := newReport(k.Credential, judgement)
	r.Verdict, r.CheckedAt = judgement.Headline.Status.Verdict(), k.Credential.Now.UTC()
	r.Kubelet = newKubelet(k.Process.Value, k.Quote(k.LastError.Value), k.Credential.Node().KubeletVersion)
	if runtime := facts.Pods.Runtime; runtime != nil && runtime.Name != "" {
		r.Runtime = newRuntime(runtime.Name, runtime.Version.Version)
	}
	if files := facts.ControlPlane.Files; files != nil {
		for _, c := range files.Certificates {
			pair := &kubeconfig.KeyPair{CertPath: kubeconfig.Path(c.File), Leaf: c.Certificate}
			r.ControlPlaneCertificates = append(r.ControlPlaneCertificates, *newCertificate(pair))
		}
	}
	return r, nil
}
