package kube

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// This file says which parts of a pod could make its own sandbox fail. Its lists hold what is harmless, so a field that
// a later Kubernetes adds is never blamed on a node.

var (
	harmlessFields = []string{
		"activeDeadlineSeconds", "affinity", "automountServiceAccountToken", "containers", "dnsPolicy",
		"enableServiceLinks", "ephemeralContainers", "hostAliases", "hostNetwork", "hostname", "imagePullSecrets",
		"initContainers", "nodeName", "nodeSelector", "os", "preemptionPolicy", "priority", "priorityClassName",
		"readinessGates", "restartPolicy", "schedulerName", "securityContext", "serviceAccount", "serviceAccountName",
		"subdomain", "terminationGracePeriodSeconds", "tolerations", "topologySpreadConstraints", "volumes",
	}
	// harmlessAnnotations holds the starts of keys. A network plugin or a runtime may act on any other.
	harmlessAnnotations = []string{
		"app.kubernetes.io/", "batch.kubernetes.io/", "checksum/", "cluster-autoscaler.kubernetes.io/",
		"cni.projectcalico.org/containerID", "cni.projectcalico.org/podIP", "controller.kubernetes.io/", "karpenter.sh/",
		"kubectl.kubernetes.io/", "kubernetes.io/config.", "kubernetes.io/limit-ranger", "openshift.io/scc",
		"prometheus.io/",
	}
	harmlessLimits   = []string{"cpu", "memory", "ephemeral-storage"}
	harmlessSecurity = []string{"fsGroup", "fsGroupChangePolicy", "runAsNonRoot", "runAsUser"}
)

const (
	// maxHarmlessName leaves room in the names of files and of other objects that are made from a pod's.
	maxHarmlessName = 100
	// minHarmlessMemory is several times what runc needs to start a sandbox.
	minHarmlessMemory = 32 << 20
)

// OwnNetworkRisk names a part of the pod that could make its network plugin fail, or returns "" if there is none.
func (p PodObject) OwnNetworkRisk() string {
	for key := range p.Metadata.Annotations {
		if !slices.ContainsFunc(harmlessAnnotations, func(start string) bool { return strings.HasPrefix(key, start) }) {
			return "annotations"
		}
	}
	for _, c := range p.containers() {
		for _, port := range c.Ports {
			if port.HostPort != 0 && !p.Spec.HostNetwork {
				return "hostPort"
			}
		}
		if firstUnlisted(c.Resources.Limits, harmlessLimits) != "" {
			return "resources"
		}
	}
	if len(p.Metadata.Name) > maxHarmlessName {
		return "long name"
	}
	return firstUnlisted(p.Spec.fields, harmlessFields)
}

// OwnRisk names a part of the pod that could make its sandbox fail at any stage, or returns "" if there is none. Of a
// container, only the ports, the resources and privileged reach the sandbox.
func (p PodObject) OwnRisk() string {
	for _, c := range p.containers() {
		if memory, isSet := c.Resources.Limits["memory"]; isSet && memory.CmpInt64(minHarmlessMemory) < 0 {
			return "memory limit"
		}
		if c.SecurityContext.Privileged {
			return "privileged container"
		}
	}
	security, harmless := p.Spec.SecurityContext, slices.Clone(harmlessSecurity)
	if security["runAsUser"] != nil {
		harmless = append(harmless, "runAsGroup")
	}
	if profile := string(security["seccompProfile"]); !strings.Contains(profile, "Localhost") {
		harmless = append(harmless, "seccompProfile")
	}
	return cmp.Or(firstUnlisted(security, harmless), p.OwnNetworkRisk())
}

func (p PodObject) containers() []container {
	return slices.Concat(p.Spec.InitContainers, p.Spec.Containers)
}

func firstUnlisted[Value any](fields map[string]Value, listed []string) string {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if !slices.Contains(listed, name) {
			return name
		}
	}
	return ""
}
