package fleet

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// This file is about the chart's pod, which runs serve, and goes on running when its kubelet is cut off or stopped.

const (
	chartName = "kubelet-ready"
	maxStatus = 256 << 10
)

// A chartAnswer is what the chart's pod says of its node. Its steps are never read, since they are a node's commands.
type chartAnswer struct {
	// nodeName is the node for which the pod speaks, if it has said so.
	nodeName string
	// reason is one that this program knows. If it is empty, said says why there is none.
	reason report.Reason
	// said is the pod's message, quoted.
	said string
	// wasReady is whether the pod was ready when the kubelet last reported on it.
	wasReady bool
	// warning is the first of its warnings that this program knows.
	warning             report.Reason
	notBefore, notAfter time.Time
	// verifiedAt is when the server last accepted the credential, by the server's clock.
	verifiedAt time.Time
}

// askChart returns nil if the node has no pod of the chart, or if the user may not ask it.
func (c *client) askChart(ctx context.Context, s *cluster, m *machine) *chartAnswer {
	var target string
	var wasReady bool
	listed := c.listPodsOn(ctx, s, m, c.ChartNamespace, func(pod kube.PodObject) {
		if status := chartContainer(pod); status != nil && chartPort(pod) != 0 {
			target, wasReady = fmt.Sprintf("%s:%d", pod.Metadata.Name, chartPort(pod)), status.Ready
		}
	})
	if target == "" {
		m.hasNoChart = listed
		return nil
	}

	var status chartStatus
	address := path.Join(podsPath(c.ChartNamespace), target, "proxy/status")
	err := getObject(ctx, c, request{path: address, toNode: true, timeout: m.answerTime(s.now)}, maxStatus, &status)
	switch refused, isRefusal := errors.AsType[*refusal](err); {
	case isRefusal && isAboutUser(refused):
		s.addGap(source{"get pods/proxy in " + c.ChartNamespace, "the kubelet-ready pods were not asked"}, err)
		return nil
	case err != nil || !IsName(status.NodeName):
		return &chartAnswer{said: "the kubelet-ready pod gives no report"}
	case status.NodeName != m.name:
		said := "another machine seems to have its address: the kubelet-ready pod there speaks for " + status.NodeName
		return &chartAnswer{nodeName: status.NodeName, said: said}
	case !status.Reason.IsKnown():
		return &chartAnswer{nodeName: m.name, said: "the kubelet-ready pod gives a reason that this version does not know"}
	}
	answer := &chartAnswer{
		nodeName: m.name, reason: status.Reason, said: quote(c.quote(status.Message)), wasReady: wasReady,
		notBefore: status.Certificate.NotBefore, notAfter: status.Certificate.NotAfter,
		verifiedAt: status.VerifiedAt.Add(-m.heartbeat.skew),
	}
	for _, warning := range slices.Backward(status.Warnings) {
		if warning.Reason.IsKnown() {
			answer.warning = warning.Reason
		}
	}
	return answer
}

// isAboutUser reports whether the API server has turned a request away before it went to the pod.
func isAboutUser(r *refusal) bool {
	turnedAway := r.code == http.StatusUnauthorized || r.code == http.StatusForbidden
	return (r.isStatus && turnedAway) || r.code == http.StatusTooManyRequests
}

type chartStatus struct {
	NodeName, Message string
	Reason            report.Reason
	VerifiedAt        time.Time
	Warnings          []struct{ Reason report.Reason }
	Certificate       struct{ NotBefore, NotAfter time.Time }
}

// chartContainer returns the status of the running container, if the pod is the chart's. Labels alone prove nothing: a
// kubelet can give them to a static pod in any namespace, but it cannot make a DaemonSet that pod's owner.
func chartContainer(pod kube.PodObject) *kube.ContainerStatus {
	ownedByDaemonSet := false
	for _, owner := range pod.Metadata.OwnerReferences {
		if owner.Controller {
			ownedByDaemonSet = owner.APIVersion == "apps/v1" && owner.Kind == "DaemonSet"
		}
	}
	isCharts := ownedByDaemonSet && pod.Spec.HostNetwork && pod.Metadata.Labels["app.kubernetes.io/name"] == chartName
	for _, status := range pod.Status.ContainerStatuses {
		if isCharts && status.Name == chartName && status.State.Running != nil {
			return &status
		}
	}
	return nil
}

func chartPort(pod kube.PodObject) int {
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if container.Name == chartName && port.Name == "http" {
				return port.ContainerPort
			}
		}
	}
	return 0
}

var (
	// reasonsOfContents are about what a file holds, or what the server says to it. The pod cannot be the cause of those.
	reasonsOfContents = []report.Reason{
		report.KubeconfigInvalid, report.CertificateInvalid, report.KeyMismatch, report.CertificateExpired,
		report.CertificateNotYetValid, report.ServerUntrusted, report.Unauthorized, report.Anonymous,
		report.IdentityMismatch,
	}
	// reasonsOfReach are also what a pod says that lacks a mount, or the kubelet's proxy. Such a pod is never ready.
	reasonsOfReach = []report.Reason{
		report.KubeconfigMissing, report.CertificateMissing, report.SymlinkBroken, report.NoCredentials,
		report.CAInvalid, report.CredentialPluginFailed, report.ServerUnreachable, report.ServerError,
	}
)

// cause returns the pod's reason if it is a fault of the node, and otherwise "". The pod judges a certificate by its
// node's clock, so the server's clock has the last word.
func (a *chartAnswer) cause(now time.Time) report.Reason {
	if a == nil {
		return ""
	}
	outOfDate := a.reason == report.CertificateExpired || a.reason == report.CertificateNotYetValid
	switch {
	case outOfDate && now.After(a.notBefore) && now.Before(a.notAfter):
		return report.ClockSkew
	case slices.Contains(reasonsOfContents, a.reason), a.wasReady && slices.Contains(reasonsOfReach, a.reason):
		return a.reason
	}
	return ""
}

// seesFault reports whether the pod is not ready, whether the fault is the node's or its own.
func (a *chartAnswer) seesFault() bool {
	return a != nil && !slices.Contains([]report.Reason{"", report.Ready, report.Starting}, a.reason)
}

// describe returns what the pod has said, as a part of a message.
func (a *chartAnswer) describe(now time.Time) string {
	switch cause := a.cause(now); {
	case a.reason == "":
		return a.said
	case cause == report.ClockSkew:
		return "the node's clock is wrong: its certificate is valid now, but the kubelet-ready pod says " + a.said
	case cause != "":
		return "the kubelet-ready pod says " + a.said
	case a.reason != report.Ready:
		return fmt.Sprintf("the kubelet-ready pod says %s, which may be its own fault: %s", a.reason, a.said)
	}
	// The pod tries its credential about once a minute, so it may not have noticed an outage yet.
	worked := "the kubelet-ready pod says that the credential worked " + report.Ago(a.verifiedAt, now)
	if a.warning != "" {
		worked += ", with the warning " + string(a.warning)
	}
	return worked
}
