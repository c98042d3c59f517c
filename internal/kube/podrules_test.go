package kube

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestOwnRisksOfAPod(t *testing.T) {
	inContainer := func(fields string) string { return `"spec": {"initContainers": [{` + fields + `}]}` }
	security := func(fields string) string { return `"spec": {"securityContext": {` + fields + `}}` }
	const hostPort = `"containers": [{"ports": [{"hostPort": 80}]}]`
	for fields, want := range map[string]struct{ anyStage, inNetwork string }{
		`"spec": {"volumes": [], "tolerations": [], "dnsPolicy": "Default"}`:               {},
		`"metadata": {"annotations": {"prometheus.io/scrape": "true"}}`:                    {},
		security(`"runAsUser": 1, "runAsGroup": 1, "seccompProfile": {"type": "Runtime"}`): {},
		inContainer(`"resources": {"limits": {"cpu": "1m", "memory": "1Gi"}}`):             {},
		`"spec": {"hostNetwork": true, ` + hostPort + `}`:                                  {},

		`"spec": {"fieldOfTomorrow": 1}`:                              {"fieldOfTomorrow", "fieldOfTomorrow"},
		`"spec": {"runtimeClassName": "kata"}`:                        {"runtimeClassName", "runtimeClassName"},
		`"metadata": {"annotations": {"example.com/network": "a"}}`:   {"annotations", "annotations"},
		`"metadata": {"name": "` + strings.Repeat("n", 200) + `"}`:    {"long name", "long name"},
		`"spec": {` + hostPort + `}`:                                  {"hostPort", "hostPort"},
		inContainer(`"resources": {"limits": {"example.com/vf": 1}}`): {"resources", "resources"},

		inContainer(`"resources": {"limits": {"memory": "100m"}}`): {anyStage: "memory limit"},
		inContainer(`"securityContext": {"privileged": true}`):     {anyStage: "privileged container"},
		security(`"runAsGroup": 1`):                                {anyStage: "runAsGroup"},
		security(`"seccompProfile": {"type": "Localhost"}`):        {anyStage: "seccompProfile"},
		security(`"sysctls": [{}]`):                                {anyStage: "sysctls"},
	} {
		var pod PodObject
		err := json.Unmarshal([]byte("{"+fields+"}"), &pod)
		if err != nil || pod.OwnRisk() != want.anyStage || pod.OwnNetworkRisk() != want.inNetwork {
			t.Errorf("%s: got %q, %q and %v", fields, pod.OwnRisk(), pod.OwnNetworkRisk(), err)
		}
	}
}
