package fleet

import (
	"context"
	"fmt"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

// This file is about certificate signing requests. Anyone with a bootstrap token can make one in any node's name.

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
			found[name] = append(found[name], signingRequest{object.Request(c.secrets), signer == apiserver.ServingSigner})
		}
	})
	if err != nil {
		return nil, err
	}
	return found, nil
}

// addMachinesWithoutNode adds the names that the user gave, and the machines that wait for a certificate. One that has
// got its certificate is about to register, or has been deleted since. A selector leaves all out: they have no labels.
func (c *client) addMachinesWithoutNode(s *cluster, signing map[string][]signingRequest) {
	for _, name := range c.Names {
		if s.machines[name] == nil {
			s.machines[name] = &machine{name: name, named: true}
		}
	}
	for name, requests := range signing {
		m := &machine{name: name}
		m.addRequests(requests)
		if s.machines[name] == nil && c.Selector == "" && m.openRequest() != nil {
			s.machines[name] = &machine{name: name}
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
	created time.Time
	message string
	steps   []finding.Step
}

// openRequest goes by the newest request, which is the one that a kubelet waits on. It returns nil if that was signed.
func (m *machine) openRequest() *openRequest {
	if len(m.requests) == 0 {
		return nil
	}
	newest, pending := apiserver.Newest(m.requests)
	var state string
	var steps []finding.Step
	switch {
	case newest.Denied:
		state, steps = "was denied: "+quote(nil, newest.Why), advice.RequestDenied(advice.Facts{})
	case newest.Failed:
		state, steps = "has failed: "+quote(nil, newest.Why), advice.SignerFailed(advice.Facts{})
	case newest.Pending():
		state, steps = "is pending", m.approval(newest, pending)
	case !newest.Signed:
		state, steps = "is approved but not signed", advice.RequestNotSigned(advice.Facts{})
	default:
		return nil
	}
	message := fmt.Sprintf("the request %s by %s %s", word(newest.Name), word(newest.Requester), state)
	return &openRequest{newest.Created, message, steps}
}

// approval has the caution in the step with the command, so that nobody sees one without the other.
func (m *machine) approval(request apiserver.SigningRequest, pending int) []finding.Step {
	if pending != 1 || !advice.IsPlainName(request.Name) {
		return advice.FindOwnRequest(advice.Facts{})
	}
	text := fmt.Sprintf("only if %s is your machine and %s is its requester, approve the request; "+
		"anyone with a token can claim a node's name, and would get that node's rights", m.name, word(request.Requester))
	return []finding.Step{finding.OnControlPlane(text, "kubectl certificate approve "+request.Name)}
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
