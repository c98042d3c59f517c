package doctor

import (
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

func TestPressure(t *testing.T) {
	fails := func(says, omits string, changes ...func(*Facts)) testCase {
		return testCase{
			change: all(changes...), status: finding.Failed, reason: finding.NodeUnderPressure,
			says: says, omits: omits,
		}
	}
	hasPS := func(f *Facts) { f.Commands = []string{"ps"} }
	testCheck(t, checkPressure, map[string]testCase{
		"healthy":                   {status: finding.Passed},
		"no answer":                 {change: noAnswer, status: finding.Unknown},
		"disk":                      fails("the fullest file system is /var", "", pressure("DiskPressure")),
		"disk of an unseen kubelet": fails("df -h", "/var", pressure("DiskPressure"), kubeletUnseen),
		"memory":                    fails("--sort=-rss", "", pressure("MemoryPressure"), hasPS),
		"PIDs on a node without ps": fails("threads", "ps -", pressure("PIDPressure")),
	})
}
