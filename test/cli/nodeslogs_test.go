package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
)

func TestNodesSaysOnceThatLogsFailEverywhere(t *testing.T) {
	f := newFleet(t)
	for i := range 30 {
		f.add(fmt.Sprint("w", i)).kubelet = kubeletAnswers(http.StatusForbidden)
	}
	screen := f.screen(1)
	fixture.Contains(t, screen, "LOGS AND EXEC NOT WORKING", "all 30 nodes that were tried, so the fault is the cluster's")
	if strings.Count(screen, "lacks the role") != 1 {
		t.Errorf("got:\n%s", screen)
	}
	fixture.Contains(t, f.screen(1, "w1", "w2"), "KubeletUnreachable (2 nodes)")
	f.add("other").kubelet = portRefuses
	fixture.Contains(t, f.screen(1), "KubeletUnreachable (31 nodes)")
}

func TestOneFailureOfALogIsNoFault(t *testing.T) {
	f := newFleet(t)
	var failed atomic.Bool
	f.add("w").kubelet = func(w http.ResponseWriter, r *http.Request) {
		if !failed.Swap(true) {
			portRefuses(w, r)
		}
	}
	if node := f.report(0).Nodes[0]; !node.LogServed || !failed.Load() {
		t.Errorf("got %+v", node)
	}
}

func TestNodesFindsAPodOutsideTheChartsNamespace(t *testing.T) {
	f := newFleet(t)
	f.add("empty").pods = nil
	fixture.Contains(t, f.screen(0), "no log was tried through empty, where no container runs")
	n := f.add("w")
	n.pods[0].Namespace, n.kubelet = "shop", portRefuses
	fixture.Contains(t, f.screen(1), "KubeletUnreachable (1 node)")
	f.fail("/v1/pods", standin.Status(http.StatusForbidden, "forbidden"))
	fixture.Contains(t, f.screen(0), "you may not list pods in all namespaces")
}

// trialPods stands in for the pods of --start-pod. run gives each its status.
type trialPods struct {
	run func(*corev1.Pod)
	log string

	mu            sync.Mutex
	stored        map[string]*corev1.Pod
	created, most int
}

func (f *testFleet) takePods(log string, run func(*corev1.Pod)) *trialPods {
	p := &trialPods{run: run, log: log, stored: map[string]*corev1.Pod{}}
	for _, n := range f.nodes {
		n.Status.Images = []corev1.ContainerImage{{Names: []string{"example.com/pause:3"}}}
	}
	f.intercept = p.answer
	f.t.Cleanup(func() {
		if p.count() > 0 {
			f.t.Error("a pod is left")
		}
	})
	return p
}

func (p *trialPods) count() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.stored)
}

func (p *trialPods) answer(w http.ResponseWriter, r *http.Request) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	name, isLog := strings.CutSuffix(strings.TrimPrefix(r.URL.Path, "/api/v1/namespaces/default/pods/"), "/log")
	switch pod := p.stored[name]; {
	case r.Method == http.MethodPost:
		_ = json.NewDecoder(r.Body).Decode(&pod)
		p.run(pod)
		p.stored[pod.Name] = pod
		p.created, p.most = p.created+1, max(p.most, len(p.stored))
	case pod == nil:
		return false
	case r.Method == http.MethodDelete:
		delete(p.stored, name)
	case isLog:
		_, _ = io.WriteString(w, p.log)
	default:
		sends(pod)(w, r)
	}
	return true
}

func ends(reason string, code int32) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		state := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: reason, ExitCode: code}}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: pod.Spec.Containers[0].Name, State: state}}
	}
}

func TestStartPodJudgesItsPod(t *testing.T) {
	t.Parallel()
	completes, neverStarts := ends("Completed", 0), ends("StartError", 128)
	for name, tc := range map[string]struct {
		run       func(*corev1.Pod)
		log, says string
		status    int
	}{
		"it prints its version": {completes, "pause.c v3", "1 node works", 0},
		"its log is lost":       {completes, "", "its log is lost", 1},
		"its log is an error":   {completes, "unable to retrieve container logs", "unable to retrieve", 3},
		"no container starts":   {neverStarts, "", "container does not start", 1},
		"the image takes no argument": {func(pod *corev1.Pod) {
			if completes(pod); len(pod.Spec.Containers[0].Args) > 0 {
				neverStarts(pod)
			}
		}, "", "1 node works", 0},
		"a webhook has changed it": {func(pod *corev1.Pod) {
			neverStarts(pod)
			pod.Spec.RuntimeClassName = new("kata")
		}, "", "changed that pod's runtimeClassName", 3},
		"the node is full": {func(pod *corev1.Pod) { pod.Status.Reason = "OutOfpods" }, "", "node is full", 3},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			f.add("w")
			f.takePods(tc.log, tc.run)
			fixture.Contains(t, f.screen(tc.status, "w", "--start-pod"), tc.says)
		})
	}
}

func TestStartPodSettlesANodeWhoseLeaseAloneHasExpired(t *testing.T) {
	for reason, want := range map[string]struct {
		status int
		says   string
	}{"Completed": {0, "1 node works"}, "StartError": {1, "HeartbeatStale (1 node)"}} {
		t.Run(reason, func(t *testing.T) {
			f := newFleet(t)
			f.add("w").renewed(45 * time.Second).Status.Conditions[0].LastHeartbeatTime = f.ago(time.Hour)
			f.takePods("pause", ends(reason, 0))
			fixture.Contains(t, f.screen(1, "w"), "no heartbeat for 45s")
			fixture.Contains(t, f.screen(want.status, "w", "--start-pod"), want.says, "no heartbeat for 45s")
		})
	}
}

func TestStartPodTakesAFewNodesAtATime(t *testing.T) {
	f := newFleet(t)
	for i := range 23 {
		f.add(fmt.Sprint("w", i))
	}
	cutOff(f.add("dead"))
	pods := f.takePods("pause", ends("Completed", 0))
	fixture.Contains(t, f.screen(1, "-l", "pool", "--start-pod"), "23 nodes work", "HeartbeatStale (1 node)")
	if pods.count(); pods.created != 23 || pods.most > 5 {
		t.Errorf("there were %d pods, and %d at once", pods.created, pods.most)
	}
}

func TestInterruptDuringTheCreationLeavesNoPod(t *testing.T) {
	f := newFleet(t)
	f.add("w")
	arrived, interrupted := make(chan struct{}), make(chan struct{})
	f.takePods("", func(*corev1.Pod) {
		close(arrived)
		<-interrupted
	})
	p := f.command(raceBinary, "nodes", "w", "--start-pod").Go()
	<-arrived
	p.Signal(syscall.SIGINT)
	close(interrupted)
	p.Exits(128 + int(syscall.SIGINT))
}

func TestStartPodNeedsItsNodes(t *testing.T) {
	f := newFleet(t)
	for args, says := range map[string]string{
		"--start-pod": "needs the names", "w -n shop": "only for --start-pod", "w --start-pod -n ../x": "not a namespace's",
		`w --start-pod --image=a"b`: "not an image's",
	} {
		p := f.command(raceBinary, append([]string{"nodes"}, strings.Fields(args)...)...).Go().Exits(2)
		fixture.Contains(t, p.Log.String(), says)
	}
}

func TestThePortOfASilentNodeIsTriedThoughNoContainerRuns(t *testing.T) {
	f := newFleet(t)
	f.add("w").silent(time.Hour, portRefuses).pods[0].Status.ContainerStatuses[0].State.Running = nil
	fixture.Contains(t, f.screen(1), "KubeletNotRunning")
}
