package probe

import (
	"context"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
)

// Check judges the node once. A node that is not ready is no error: an error
// means that opts are invalid or that ctx has ended.
func Check(ctx context.Context, opts Options) (Report, error) {
	o, err := opts.complete()
	if err != nil {
		return Report{}, err
	}
	files := credential.NewSource(ctx, o.forCredential()).ReadPastGap(ctx, credential.RotationGap)
	report := judge(credential.Gather(ctx, files, time.Now))
	if ctx.Err() != nil {
		return Report{}, context.Cause(ctx)
	}
	if k := files.Kubelet; k != nil {
		report.Kubelet = &Kubelet{State: string(k.State), PID: k.PID}
	}
	return report, nil
}

// judge returns the gate's verdict on the evidence.
func judge(e credential.Evidence) Report { return newReport(e, e.Judge()) }
