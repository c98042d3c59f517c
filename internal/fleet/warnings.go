package fleet

import (
	"fmt"

	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// warnings returns the signs of trouble that change no verdict. Of each kind that is about nodes, it has the first.
func (s *cluster) warnings(machines []*machine) (all []report.Finding) {
	if expiry := s.expiryToWarnOf(); expiry != nil {
		all = append(all, *expiry)
	}
	awaitsCloud := func(m *machine) *report.Finding { return m.node.NeverInitialized(m.name, s.now) }
	for _, warningOf := range []func(*machine) *report.Finding{awaitsCloud, (*machine).podThatMayFailItself} {
		var found []report.Finding
		for _, m := range machines {
			if m.node == nil || m.deleting || m.result.Failed() {
				continue
			}
			if warning := warningOf(m); warning != nil {
				found = append(found, *warning)
			}
		}
		if len(found) > 1 {
			found[0].Message += fmt.Sprintf("; there are %d such nodes", len(found))
		}
		all = append(all, found[:min(len(found), 1)]...)
	}
	for _, m := range machines {
		if m.leftPod != nil {
			all = append(all, *m.leftPod)
		}
	}
	return all
}

func (m *machine) podThatMayFailItself() *report.Finding {
	pod := m.stuckPod
	if pod == nil || pod.ownRisk == "" || m.trial != nil {
		return nil
	}
	return &report.Finding{
		Reason: report.PodsCannotStart,
		Message: fmt.Sprintf("the pod %s/%s gets no sandbox on %s, for which its own %s may be the cause: %s",
			pod.namespace, pod.name, m.name, pod.ownRisk, quote(pod.said)),
		Steps: []report.Step{report.StartPodStep(m.name)},
	}
}
