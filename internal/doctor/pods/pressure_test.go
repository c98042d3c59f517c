package pods_test

import (
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/doctor"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/given"
)

func TestPressure(t *testing.T) {
	fails := func(says, omits string, changes ...func(*doctor.Facts)) given.Case {
		return given.Case{
			Change: given.All(changes...), Status: report.StatusFailed, Reason: report.NodeUnderPressure,
			Says: says, Omits: omits,
		}
	}
	hasPS := func(f *doctor.Facts) { f.Kubelet.Host.Commands = []string{"ps"} }
	given.Run(t, "pressure", map[string]given.Case{
		"healthy":                   {Status: report.StatusOK},
		"no answer":                 {Change: given.NoAnswer, Status: report.StatusBlocked},
		"disk":                      fails("the fullest file system is /var", "", given.Pressure("DiskPressure")),
		"disk of an unseen kubelet": fails("df -h", "/var", given.Pressure("DiskPressure"), given.KubeletUnseen),
		"memory":                    fails("--sort=-rss", "", given.Pressure("MemoryPressure"), hasPS),
		"PIDs on a node without ps": fails("threads", "ps -", given.Pressure("PIDPressure")),
	})
}
