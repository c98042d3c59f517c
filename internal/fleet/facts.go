package fleet

import (
	"crypto/x509"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// cluster is all that was seen.
type cluster struct {
	server string
	// secrets are the parts of the user's credential that an error could repeat.
	secrets redact.Secrets
	// badBackend is the failure of a connection to the server after which another one worked.
	badBackend error
	// serverCertificate is the first to expire of those that the server has shown, or nil.
	serverCertificate *x509.Certificate
	// leaders holds the Leases of the scheduler and the controller manager, by their names.
	leaders map[string]heartbeat
	// now is the server's time.
	now      time.Time
	machines map[string]*machine
	// listErr is set if the Nodes could not all be listed.
	listErr error
	// denied holds the newest CSR of each name that has no Node, where that was denied.
	denied []*openCSR
	// unsampled counts the Ready nodes that the sample for logs has left out.
	unsampled int

	mu sync.Mutex
	// gaps says why each of these could not be read.
	gaps map[source]error
}

// A source is something that a user may lack the permission to read.
type source struct{ right, consequence string }

var (
	leases  = source{"list leases in kube-node-lease", "a heartbeat is judged by the Node's Ready condition alone"}
	leaders = source{"get leases in kube-system", "the scheduler and the controller manager were not seen"}
	csrs    = source{"list certificatesigningrequests", "machines that wait for a certificate are not shown"}
	events  = source{"list events", "pods that fail to start on a Ready node were not seen"}
	pods    = source{"get pods", "events about pods that fail to start could not be confirmed"}
	logs    = source{"get pods/log", "logs were not tried through every node"}
)

// podList returns the source that is the chart's namespace, or all namespaces for "".
func (opts Options) podList(namespace string) source {
	if namespace == "" {
		missed := "no log was tried through a node without a pod in " + opts.ChartNamespace
		return source{"list pods in all namespaces", missed}
	}
	return source{"list pods in " + namespace, "no log was tried, and no kubelet-ready pod was asked"}
}

func (s *cluster) addGap(from source, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil && s.gaps[from] == nil {
		s.gaps[from] = err
	}
}

func (s *cluster) sortedMachines() []*machine {
	return slices.SortedFunc(maps.Values(s.machines), func(a, b *machine) int { return strings.Compare(a.name, b.name) })
}

// A machine is a node, or a name that has no Node. What it keeps of an object is bounded.
type machine struct {
	name string
	// node is nil if there is no Node. Its taints are left out, since notes has what they mean.
	node     *kube.Node
	deleting bool
	// switchedOff says who has marked the Node as that of a machine which is off.
	switchedOff string
	// noDoctor is set where doctor cannot be run: on Windows, or without a shell.
	noDoctor bool
	notes    []string

	heartbeat heartbeat
	// clientCSRs are those in this name. servingCSRs are the node's own, and are pending.
	clientCSRs, servingCSRs []kube.CSR
	// stuckPod is the first of the suspectPods that has been seen to wait for its sandbox still.
	suspectPods []suspectPod
	stuckPod    *suspectPod

	// These two are nil if there was no such question, or no right to ask it.
	log   *logAnswer
	chart *chartAnswer
	// hasNoChart is set if a pod of the chart was looked for and there is none, and runsNoPod the same for any pod.
	hasNoChart, runsNoPod bool
	// notAsked is set if the time ran out before this node's turn.
	notAsked bool

	// trial is how --start-pod came out. leftPod is set if its pod could not be deleted.
	trial   *report.Result
	leftPod *report.Finding
	// result is set once the report is being made.
	result report.Result
}

// heartbeat is what a node's Lease shows. It is zero if the Leases could not be listed.
type heartbeat struct {
	missing, expired bool
	// at is by the server's clock, and skew is how far the node's clock was ahead of that.
	at   time.Time
	skew time.Duration
	// duration is how long a renewal lasts.
	duration time.Duration
}
