package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

// This file is about certificate signing requests. Anyone with a bootstrap token can make one in any node's name.

// caution stands in the same step as the command, so that nobody sees one without the other.
const caution = "anyone with a token can claim a node's name, and would get that node's rights"

type signingRequest struct {
	apiserver.SigningRequest
	isServing bool
}

// listRequests returns the kubelets' requests, by the node's name that they claim. It returns none after an error,
// since a later page may hold a newer request, or an impostor's.
func (c *client) listRequests(ctx context.Context) (map[string][]signingRequest, error) {
	found := map[string][]signingRequest{}
	_, err := list(ctx, c, requestsPath, nil, func(object apiserver.SigningRequestObject) {
		signer := object.Spec.SignerName
		if signer != apiserver.ClientSigner && signer != apiserver.ServingSigner {
			return
		}
		if name := apiserver.NodeName(object.Subject()); name != "" && c.wants(name) {
			request := signingRequest{object.Request(c.knownSecrets()), signer == apiserver.ServingSigner}
			found[name] = append(found[name], request)
		}
	})
	if err != nil {
		return nil, err
	}
	return found, nil
}

// addMachinesWithoutNode adds the names that the user gave, and the machines that wait for a certificate. One that has
// got its certificate is about to register, or has been deleted since. One that was denied has been dealt with. A
// selector leaves all out: they have no labels.
func (c *client) addMachinesWithoutNode(s *cluster, signing map[string][]signingRequest) {
	for _, name := range slices.AppendSeq(slices.Clone(c.Names), maps.Keys(signing)) {
		if s.machines[name] != nil {
			continue
		}
		m := &machine{name: name}
		m.addRequests(signing[name])
		switch open := m.openRequest(); {
		case slices.Contains(c.Names, name):
			s.machines[name] = m
		case open == nil || c.Selector != "":
		case open.denied:
			s.denied = append(s.denied, open)
		default:
			s.machines[name] = m
		}
	}
}

func (m *machine) addRequests(requests []signingRequest) {
	for _, request := range requests {
		switch {
		case !request.isServing:
			m.requests = append(m.requests, request.SigningRequest)
		case request.Pending() && request.Requester == apiserver.NodePrefix+m.name:
			m.servingRequests = append(m.servingRequests, request.SigningRequest)
		}
	}
}

// An openRequest is one that has brought no certificate.
type openRequest struct {
	node    string
	created time.Time
	denied  bool
	message string
	steps   []finding.Step
}

// openRequest goes by the newest request, which is the one that a kubelet waits on. It returns nil if that was signed.
func (m *machine) openRequest() *openRequest {
	if len(m.requests) == 0 {
		return nil
	}
	newest, pending := apiserver.Newest(m.requests)
	describe := "kubectl describe csr"
	if advice.IsPlainName(newest.Name) {
		describe += " " + newest.Name
	}
	var state, advised, command string
	switch {
	case newest.Denied:
		state = "was denied: " + quote(newest.Why)
		advised, command = "find out who denied the request of %s and why, or the next one will be denied too", describe
	case newest.Failed:
		state = "has failed: " + quote(newest.Why)
		advised, command = "read kube-controller-manager's log, and why it has not signed the request of %s", describe
	case newest.Signed:
		return nil
	case newest.Approved:
		state = "is approved but not signed"
		advised = "for %s, check that kube-controller-manager runs, with its csrsigning controller and the signing key"
	case pending > 1 || !advice.IsPlainName(newest.Name):
		state = "is pending"
		advised = "find the request that %s itself has made before you approve one; " + caution
		command = "kubectl get csr"
	default:
		state = "is pending"
		advised = "only if %s is your machine and that requester is its own, approve the request; " + caution
		command = "kubectl certificate approve " + newest.Name
	}
	message := fmt.Sprintf("the request %s by %s %s", word(newest.Name), word(newest.Requester), state)
	step := finding.OnControlPlane(fmt.Sprintf(advised, m.name), command)
	return &openRequest{m.name, newest.Created, newest.Denied, message, []finding.Step{step}}
}

// servingApproval is for a request that the node itself has made.
func servingApproval(name string, request apiserver.SigningRequest) []finding.Step {
	if !advice.IsPlainName(request.Name) {
		return []finding.Step{finding.OnControlPlane("find that request", "kubectl get csr")}
	}
	return []finding.Step{
		finding.OnControlPlane("see which names and addresses "+name+" asks for", "kubectl describe csr "+request.Name),
		finding.OnControlPlane("only if they are all that node's own, approve the request; "+
			"the node could pose as any server that it names", "kubectl certificate approve "+request.Name),
	}
}
