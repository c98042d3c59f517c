package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// This file is --start-pod, which holds the only requests of this program that write.

const (
	trialsAtOnce = 5
	removalTries = 3
	// usualStartTime gives a kubelet several tries. A healthy node takes a second or two.
	usualStartTime = time.Minute
	// A pod is read often for quickTime, and after that once a second, with its events.
	quickTime = 3 * time.Second
	// lateStatusTime is how long a kubelet may go on saying that a container runs after it has ended.
	lateStatusTime = 5 * time.Second
)

// A trial is one pod on one node.
type trial struct {
	*client
	cluster     *cluster
	machine     *machine
	name, image string
	// asksVersion is set if the image is given the argument -v. mayRejectArgument is set if it has then not started.
	asksVersion, mayRejectArgument bool
	// started is when its container was first seen to have started.
	started time.Time
}

// startPods tries each node that is not already known to take no pods.
func (c *client) startPods(ctx context.Context, s *cluster) {
	var chosen []*machine
	for _, m := range s.sortedMachines() {
		switch {
		case m.node == nil || m.deleting:
		case m.node.Ready && m.isSilent(s.now) && m.log.wasServed(): // Only its Lease may be what fails.
			chosen = append(chosen, m)
		case m.judge(s.now).Failed() || !m.node.Ready || !m.node.NetworkFault.IsEmpty():
			m.notes = append(m.notes, "no pod was started, since that fault comes first")
		default:
			chosen = append(chosen, m)
		}
	}
	if chosen == nil {
		return
	}
	lacking := c.checkTrialRights(ctx)
	c.sideBySide(chosen, trialsAtOnce, "starting pods", func(m *machine) {
		before := m.judge(s.now)
		if m.trial = lacking; lacking == nil && ctx.Err() == nil {
			m.trial = new((&trial{client: c, cluster: s, machine: m}).run(ctx))
		}
		if !before.Passes() && m.trial != nil && !m.judge(s.now).Failed() {
			m.notes = append(m.notes, before.Message)
		}
	})
}

// checkTrialRights asks about a pod that does not exist, so that none is made which could not be read or deleted.
func (c *client) checkTrialRights(ctx context.Context) *report.Result {
	pod := path.Join(podsPath(c.namespace), newTrialName())
	for _, r := range []request{{path: pod}, {path: pod + "/log"}, {path: pod, method: http.MethodDelete}} {
		if err := c.do(ctx, r); err != nil && !hasStatus(err, http.StatusNotFound) {
			return new(c.refusedTrial(err))
		}
	}
	return nil
}

// refusedTrial returns the result for a pod that the cluster has not taken.
func (c *client) refusedTrial(err error) report.Result {
	said := c.quote(err.Error())
	message := "no pod was started, which says nothing about the node: " + quote(said)
	switch {
	case !is[*refusal](err):
		return report.CouldNotLook(report.Undetermined, message, lookAgain)
	case isForbidden(err) && said.Contains(`" cannot `):
		return report.CouldNotLook(report.PermissionDenied, message, report.OnControlPlane(
			"with -n, name a namespace in which you may create, get and delete pods, and get pods/log", ""))
	}
	return report.CouldNotLook(report.Undetermined, message, report.OnControlPlane(
		"with -n, name a namespace whose quota and admission rules allow a small pod with a nodeName", ""))
}

func (t *trial) path() string { return path.Join(podsPath(t.namespace), t.name) }

func (t *trial) startTime() time.Duration { return cmp.Or(t.RequestTimeout, usualStartTime) }

func (t *trial) run(ctx context.Context) report.Result {
	if t.image = t.Image; t.image == "" {
		_, err := listNamed(ctx, t.client, nodesPath, []string{t.machine.name}, func(node nodeWithImages) {
			t.image = listedSandboxImage(node)
		})
		if err != nil {
			return t.refusedTrial(err)
		}
	}
	if t.image == "" {
		return t.needsImage("no pod was started, since the Node lists no pause image; it lists only its largest images")
	}
	t.asksVersion = isPauseImage(t.image)
	r := t.startPod(ctx)
	if t.mayRejectArgument && t.machine.leftPod == nil {
		t.asksVersion = false
		return t.startPod(ctx)
	}
	return r
}

func (t *trial) startPod(ctx context.Context) report.Result {
	t.name = newTrialName()
	// An interrupt does not cut the request short, or the pod could be stored after its deletion.
	lasting := context.WithoutCancel(ctx)
	defer t.remove(lasting)
	create := func(resources string) error {
		return t.do(lasting, request{method: http.MethodPost, path: podsPath(t.namespace), body: t.manifest(resources)})
	}
	// A quota may demand requests and limits. A LimitRange may refuse these, and gives its own to a pod without any.
	if err := create(trialResources); err != nil && (!isForbidden(err) || create("{}") != nil) {
		return t.refusedTrial(err)
	}
	return t.await(ctx)
}

func (t *trial) needsImage(message string) report.Result {
	return report.CouldNotLook(report.Undetermined, message, report.OnControlPlane(
		"with --image, name one that the node has or can pull, such as its sandbox (pause) image", ""))
}

// remove does not wait for the kubelet, which may be dead. One that runs ends a pod whose object has gone.
func (t *trial) remove(ctx context.Context) {
	deletion := request{method: http.MethodDelete, path: t.path(), query: url.Values{"gracePeriodSeconds": {"0"}}}
	var pod kube.PodObject
	var err error
	for range removalTries {
		pod = kube.PodObject{}
		err = getObject(ctx, t.client, deletion, kube.MaxObject, &pod)
		if hasStatus(err, http.StatusNotFound) || (err == nil && pod.Metadata.Finalizers == nil) {
			return
		}
		pause(ctx, secondTryPause)
	}
	why, text := "it waits for the finalizer "+quote(t.quote(strings.Join(pod.Metadata.Finalizers, ", "))),
		"see that the controller of that finalizer runs; this waits until the pod has gone"
	if err != nil {
		why, text = quote(t.quote(err.Error())), "delete it"
	}
	command := fmt.Sprintf("kubectl delete pod %s -n %s --ignore-not-found", t.name, report.ShellQuote(t.namespace))
	t.machine.leftPod = &report.Finding{
		Reason:  report.PodNotDeleted,
		Message: fmt.Sprintf("the pod %s/%s may be left: %s", t.namespace, t.name, why),
		Steps:   []report.Step{report.OnControlPlane(text, command)},
	}
}

// await reads the pod until it has started or failed. A first failure of its sandbox is not enough, since some network
// plugins fail once while they get an address.
func (t *trial) await(ctx context.Context) report.Result {
	var pod kube.PodObject
	var events trialEvents
	var err error
	for began, wait := time.Now(), quickTime/30; events.failures < 2 && time.Since(began) < t.startTime(); {
		if !pause(ctx, wait) {
			return report.CouldNotLook(report.Undetermined, "the trial was interrupted")
		}
		pod = kube.PodObject{}
		err = getObject(ctx, t.client, request{path: t.path()}, kube.MaxObject, &pod)
		if hasStatus(err, http.StatusNotFound) {
			return report.CouldNotLook(report.Undetermined, "something else has deleted the pod before it started", lookAgain)
		}
		if r := t.judgePod(ctx, pod); r != nil {
			return *r
		}
		if time.Since(began) > quickTime {
			wait, events = time.Second, t.readEvents(ctx)
		}
	}
	if err != nil {
		return report.CouldNotLook(report.Undetermined, "the pod cannot be read: "+quote(t.quote(err.Error())), lookAgain)
	}
	return t.judgeWaitingPod(pod, events)
}

// trialEvents is what the kubelet's events say of a trial's pod.
type trialEvents struct {
	// failures counts the tries that have failed before any container, and said is the last warning.
	failures  int
	said      string
	isPulling bool
}

func (t *trial) readEvents(ctx context.Context) (seen trialEvents) {
	address := path.Join("/api/v1/namespaces", t.namespace, "events")
	query := url.Values{"fieldSelector": {"source=kubelet,reason!=MissingClusterDNS,involvedObject.name=" + t.name}}
	_, err := list(ctx, t.client, address, query, func(event eventObject) {
		said := t.quote(event.Message)
		if failsEarly(event.Reason, said) {
			seen.failures += max(event.Count, 1)
		}
		if event.Type == "Warning" {
			seen.said = quote(said)
		}
		seen.isPulling = event.Reason == "Pulling"
	})
	if !errors.Is(err, context.Canceled) {
		t.cluster.addGap(source{"list events in " + t.namespace, "a pod that does not start is not explained"}, err)
	}
	return seen
}

// judgePod returns nil while the pod may yet start.
func (t *trial) judgePod(ctx context.Context, pod kube.PodObject) *report.Result {
	var status kube.ContainerStatus
	for _, one := range pod.Status.ContainerStatuses {
		if one.Name == trialContainer {
			status = one
		}
	}
	says := func(reason, message string) string { return quote(t.quote(reason + ": " + message)) }
	switch waiting, ended := status.State.Waiting, status.State.Terminated; {
	case pod.Status.Reason == "Evicted":
		return new(broken(report.NodeUnderPressure, "the kubelet rejects a new pod: "+quote(t.quote(pod.Status.Message))))
	case pod.Status.Reason != "":
		return new(unsure(report.Undetermined, "the kubelet rejects the pod, as it does when the node is full: "+
			says(pod.Status.Reason, pod.Status.Message)))
	case strings.Contains(waiting.Reason, "Image"):
		return new(t.needsImage("the pod has its sandbox, but not its image: " + says(waiting.Reason, waiting.Message)))
	case strings.HasSuffix(waiting.Reason, "Error"):
		return new(t.failedContainer(pod, says(waiting.Reason, waiting.Message)))
	case ended != nil && ended.Reason != "Completed" && ended.Reason != "Error":
		return new(t.failedContainer(pod, says(ended.Reason, ended.Message)))
	case ended != nil || status.State.Running != nil:
		return t.judgeLog(ctx, status)
	}
	return nil
}

func (t *trial) failedContainer(pod kube.PodObject, said string) report.Result {
	t.mayRejectArgument = t.asksVersion
	if !isPauseImage(t.image) {
		return t.needsImage("the pod's container does not start, which may be its image's fault: " + said)
	}
	return failedTrial(pod, "a new pod's container does not start: "+said)
}

func (t *trial) judgeWaitingPod(pod kube.PodObject, events trialEvents) report.Result {
	late := fmt.Sprintf("a new pod has not started in %v", t.startTime())
	switch {
	case events.failures > 1:
		return failedTrial(pod, "a new pod gets no sandbox: "+events.said)
	case events.isPulling:
		return t.needsImage(late + ", since its image is still being pulled")
	case events.said != "":
		return failedTrial(pod, late+": "+events.said)
	case pod.Status.ContainerStatuses == nil:
		return broken(report.PodsCannotStart, late+": its kubelet has not reported on it, so it may be down or hang")
	}
	return failedTrial(pod, late+", with no error, as when the network plugin or the runtime hangs")
}

// failedTrial blames the node only if the cluster has left the pod as harmless as it was sent.
func failedTrial(pod kube.PodObject, message string) report.Result {
	if added := describeChange(pod); added != "" {
		return unsure(report.Undetermined, fmt.Sprintf("%s; the cluster has changed that pod's %s, which may be the cause",
			message, added), report.OnControlPlane("with -n, name a namespace in which no webhook changes pods", ""))
	}
	return report.Fail("", report.PodsCannotStart, message, runDoctor, report.OnNode("if that finds nothing, look for "+
		"kubelet-ready-trial in the container runtime's log, and check its configuration and the network plugin", ""))
}

// judgeLog is for a container that has started. It returns nil while that may yet print its version.
func (t *trial) judgeLog(ctx context.Context, status kube.ContainerStatus) *report.Result {
	t.started = cmp.Or(t.started, time.Now())
	m, source := t.machine, logSource{t.machine, t.namespace, t.name, trialContainer}
	if m.log = t.askForLog(ctx, t.cluster, source, url.Values{}); !m.log.wasServed() && pause(ctx, secondTryPause) {
		m.log = t.askForLog(ctx, t.cluster, source, url.Values{})
	}
	const started = "a new pod has started, "
	switch ended := status.State.Terminated; {
	case m.log == nil:
		return new(report.CouldNotLook(report.Undetermined, started+"but the API server gave no log", lookAgain))
	case m.log.fails():
		return new(m.judgeLogs())
	case !t.asksVersion || strings.Contains(m.log.log, "pause"):
	case ended == nil && time.Since(t.started) < lateStatusTime:
		return nil
	case ended == nil || ended.ExitCode != 0: // This image does not take -v as Kubernetes' own does.
	case m.log.log == "":
		return new(broken(report.PodsCannotStart, started+"but its log is lost, as when the disk of logs is full"))
	default:
		return new(unsure(report.Undetermined, started+"but its log is not a pause image's: "+quote(t.quote(m.log.log))))
	}
	return new(report.AllPass(started + "and its log was read"))
}
