package controlplane

import (
	"fmt"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// This file is about settings with which the kubelet does not keep a sound static pod running.

// manifestsAreIgnored returns the fault of a kubelet that looks for static pods elsewhere, or nil.
func (f *Facts) manifestsAreIgnored() *report.Finding {
	if !f.Files.Ignored {
		return nil
	}
	config := f.Kubelet.Config.Value
	place := config.Place("staticPodPath")
	message := fmt.Sprintf("the control plane's manifests are in %s, but %s is %q", ManifestDir, place,
		config.StaticPodPath)
	return report.Because(message, report.OnNode(fmt.Sprintf("set %s to %s", place, ManifestDir), ""))
}

// probesAreRejected returns the fault of an API server that answers the kubelet's probes with 401, or nil.
func (f *Facts) probesAreRejected() *report.Finding {
	p := f.Files.Pod(APIServer)
	var setting string
	switch {
	case !p.HasAnonymousProbe:
		return nil
	case p.Flags["anonymous-auth"] == "false":
		setting = "--anonymous-auth=false"
	case p.Flags["authentication-config"] != "" && f.Cluster.Own.fails(kube.Rejected):
		setting = "the anonymous setting of its --authentication-config"
	default:
		return nil
	}
	message := fmt.Sprintf("%s makes %s reject the kubelet's probes, which have no credential, "+
		"so the kubelet keeps restarting it", setting, APIServer)
	return report.Because(message, report.OnNode(fmt.Sprintf("in %s, take that setting out, or let anonymous callers "+
		"reach /livez and /readyz alone with --authentication-config; the kubelet then replaces the pod, and this API "+
		"server is down until it is back", p.Manifest), ""))
}
