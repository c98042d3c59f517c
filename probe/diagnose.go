package probe

import (
	"context"
	"fmt"
	"slices"
	"strings"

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
	skip, err := checksToSkip(o.Skip)
	if err != nil {
		return Report{}, err
	}
	bounded, cancel := context.WithTimeout(ctx, sum(o.RequestTimeout, doctor.StartUpTime))
	defer cancel()
	facts, judgement := doctor.Diagnose(bounded, doctor.Options{Options: *o.forCredential(), Skip: skip})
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
	r.CheckedAt = facts.Credential.Now.UTC()
	r.Kubelet = newKubelet(facts.Kubelet.Value, facts.QuoteLastError(), facts.Node().KubeletVersion)
	if runtime := facts.Runtime; runtime != nil && runtime.Name != "" {
		r.Runtime = newRuntime(runtime.Name, runtime.Version.Version)
	}
	return r, nil
}

func checksToSkip(list string) ([]string, error) {
	names := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
	for _, name := range names {
		if !slices.Contains(finding.DoctorsChecks, name) {
			return nil, fmt.Errorf("there is no check named %q to skip", name)
		}
	}
	return names, nil
}
