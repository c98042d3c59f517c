//go:build e2e

package e2e

import (
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

// readmeUse returns the code that the README gives for one use.
func readmeUse(t *testing.T, use string) string {
	return codeBlock(t, "../../README.md", `\*\*As `+use+`[^\n]*`)
}

// pasteIntoStaticPod starts a static pod that has one container of its own, and the given lines in its spec.
func pasteIntoStaticPod(t *testing.T, lines string) {
	const pod = `apiVersion: v1
kind: Pod
metadata: {name: gated-agent, namespace: kube-system}
spec:
  containers: [{name: agent, image: "busybox:1.37", command: [/bin/busybox, sleep, inf]}]
  `
	cluster.WriteFile(t, cluster.StaticPodDir+"/gated.yaml", []byte(pod+strings.ReplaceAll(lines, "\n", "\n  ")))
}

func TestReadmesInitContainerHoldsItsPod(t *testing.T) {
	c := startWorker(t)
	linkNodeCertificate(t, testca.New("another cluster"))
	pasteIntoStaticPod(t, readmeUse(t, "an init container"))
	awaitGateLog(t, gatedPod, "Unauthorized")
	pod := awaitPod(t, c, gatedPod, "to wait", func(pod corev1.Pod) bool { return gateStatus(pod).State.Running != nil })
	if agentStarted(pod) {
		t.Fatal("the agent started although the certificate is rejected")
	}
	linkNodeCertificate(t, c.CA)
	awaitPod(t, c, gatedPod, "to be Ready", podIsReady)
}

func TestReadmesProbeFollowsTheCredential(t *testing.T) {
	c := startWorker(t)
	argsLine := regexp.MustCompile(`(?m)^ *args: .*\n`)
	pasteIntoStaticPod(t, argsLine.ReplaceAllString(readmeUse(t, "an init container"), readmeUse(t, "a readiness probe")))
	awaitPod(t, c, gatedPod, "to be Ready", podIsReady)
	removePath(t, cluster.CurrentCertPath)
	awaitPod(t, c, gatedPod, "to be unready without a certificate", podIsUnready)
}

func TestReadmesHookHoldsLaterUnits(t *testing.T) {
	n := newSystemdNode(t)
	n.Install("kubelet.service.d/20-kubelet-ready.conf", readmeUse(t, "a systemd hook"))
	n.Ctl("daemon-reload")
	n.Ctl("start", "--no-block", kubeletUnit, agentUnit)

	request := n.cluster.PendingRequest()
	n.want(kubeletUnit, "SubState", "start-post")
	n.want(agentUnit, "ActiveState", "inactive")

	n.cluster.Approve(request.Name)
	n.Await(agentUnit, "ActiveState", "active")
	n.wantHookEnd("code=exited ; status=0")
	n.wantKubeletUntouched()
}
