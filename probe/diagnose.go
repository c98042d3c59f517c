package probe

import (
	"context"

	"github.com/kubelet-ready/kubelet-ready/internal/doctor"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

// Verdict is Diagnose's answer to whether the node works.
type Verdict string

// The verdicts. VerdictUnknown means that no check has failed, and that one could not look.
const (
	VerdictWorks   Verdict = "works"
	VerdictBroken  Verdict = "broken"
	VerdictUnknown Verdict = "unknown"
)

// Diagnose says whether the node works: its credential as the kubelet uses it, the kubelet, its Node and its heartbeat.
// The answer is [Report.Verdict], and the report's reason is the root cause.
//
// It waits up to 15 s for a kubelet that has just started, and ends within that
// plus opts.RequestTimeout. An error means that opts are invalid or that ctx has ended.
func Diagnose(ctx context.Context, opts Options) (Report, error) {
	o, err := opts.complete()
	if err != nil {
		return Report{}, err
	}
	bounded, cancel := context.WithTimeout(ctx, sum(o.RequestTimeout, doctor.StartUpTime))
	defer cancel()
	facts, judgement := doctor.Diagnose(bounded, *o.forCredential())
	if ctx.Err() != nil {
		return Report{}, context.Cause(ctx)
	}

	r := newReport(facts.Credential, judgement)
	switch judgement.Headline.Status {
	case finding.Passed:
		r.Verdict = VerdictWorks
	case finding.Failed:
		r.Verdict = VerdictBroken
	default:
		r.Verdict = VerdictUnknown
	}
	r.Kubelet = newKubelet(facts.Kubelet.Value, facts.LastError.Value)
	return r, nil
}
