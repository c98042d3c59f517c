package fleet

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
)

// This file makes the pod that --start-pod starts.

const (
	trialContainer = "trial"
	trialResources = `{"requests": {"cpu": "10m", "memory": "16Mi"}, "limits": {"cpu": "1", "memory": "64Mi"}}`
	// trialManifest passes the restricted Pod Security level. Its label is not the chart's, whose DaemonSet would adopt
	// it. It needs its deadline only if this program is killed.
	trialManifest = `{
	"apiVersion": "v1", "kind": "Pod",
	"metadata": {
		"name": %q,
		"labels": {"app.kubernetes.io/managed-by": "kubelet-ready", "sidecar.istio.io/inject": "false"}
	},
	"spec": {
		"nodeName": %q, "tolerations": [{"operator": "Exists"}],
		"restartPolicy": "Never", "activeDeadlineSeconds": %d, "terminationGracePeriodSeconds": 1,
		"automountServiceAccountToken": false, "enableServiceLinks": false,
		"securityContext": {"runAsNonRoot": true, "runAsUser": 65534, "seccompProfile": {"type": "RuntimeDefault"}},
		"containers": [{
			"name": "` + trialContainer + `", "image": %q, "imagePullPolicy": %q, "args": [%s],
			"resources": %s,
			"securityContext": {
				"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}
			}
		}]
	}
}`
)

// isPauseImage reports whether a name is one under which Kubernetes' sandbox image or a mirror of it is published.
func isPauseImage(name string) bool {
	return strings.Contains(name, "pause") && regexp.MustCompile(`(^|[/-])pause(-\w+)?([:@][^/]*)?$`).MatchString(name)
}

// IsImage reports whether an image can have that name.
func IsImage(name string) bool { return regexp.MustCompile(`^\w[\w./:@-]{0,400}$`).MatchString(name) }

// listedSandboxImage returns the smallest pause image that a Node lists, or "".
func listedSandboxImage(node nodeWithImages) string {
	for _, image := range slices.Backward(node.Status.Images) {
		// The tag comes after the digest, and reads better.
		for _, name := range slices.Backward(image.Names) {
			if isPauseImage(name) && IsImage(name) {
				return name
			}
		}
	}
	return ""
}

type nodeWithImages struct {
	Status struct{ Images []struct{ Names []string } }
}

func newTrialName() string { return "kubelet-ready-trial-" + strings.ToLower(rand.Text()[:10]) }

// manifest can ask a pause image for its version, so that it has a log and ends. Otherwise the image runs its own
// command.
func (t *trial) manifest(resources string) string {
	policy, args := "Never", ""
	if t.Image != "" {
		policy = "IfNotPresent"
	}
	if t.asksVersion {
		args = `"-v"`
	}
	deadline := int(2*t.startTime().Seconds()) + 1
	return fmt.Sprintf(trialManifest, t.name, t.machine.name, deadline, t.image, policy, args, resources)
}

// describeChange says what the cluster has added to the pod that could keep it from starting, or returns "".
func describeChange(pod kube.PodObject) string {
	if len(pod.Spec.InitContainers)+len(pod.Spec.Containers) > 1 {
		return "containers"
	}
	return pod.OwnRisk()
}
