package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

type kubeletCSR struct {
	kube.CSR
	isServing bool
}

// listCSRs returns the kubelets' CSRs, by the node's name that they claim. It returns none after an error,
// since a later page may hold a newer CSR, or an impostor's.
func (c *client) listCSRs(ctx context.Context) (map[string][]kubeletCSR, error) {
	found := map[string][]kubeletCSR{}
	_, err := list(ctx, c, csrsPath, nil, func(object kube.CSRObject) {
		signer := object.Spec.SignerName
		if signer != kube.ClientSigner && signer != kube.ServingSigner {
			return
		}
		if name := kube.NodeName(object.Subject()); name != "" && c.wants(name) {
			csr := kubeletCSR{object.CSR(c.knownSecrets()), signer == kube.ServingSigner}
			found[name] = append(found[name], csr)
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
func (c *client) addMachinesWithoutNode(s *cluster, byName map[string][]kubeletCSR) {
	for _, name := range slices.AppendSeq(slices.Clone(c.Names), maps.Keys(byName)) {
		if s.machines[name] != nil {
			continue
		}
		m := &machine{name: name}
		m.addCSRs(byName[name])
		switch open := m.openCSR(); {
		case slices.Contains(c.Names, name):
			s.machines[name] = m
		case open == nil || c.Selector != "":
		case open.State == kube.CSRDenied:
			s.denied = append(s.denied, open)
		default:
			s.machines[name] = m
		}
	}
}

func (m *machine) addCSRs(csrs []kubeletCSR) {
	for _, csr := range csrs {
		switch {
		case !csr.isServing:
			m.clientCSRs = append(m.clientCSRs, csr.CSR)
		case csr.State == kube.CSRPending && csr.Requester == kube.NodePrefix+m.name:
			m.servingCSRs = append(m.servingCSRs, csr.CSR)
		}
	}
}

// An openCSR is one that has brought no certificate.
type openCSR struct {
	kube.CSR
	node, message string
	step          report.Step
}

// openCSR returns the machine's newest CSR, or nil if it has none or that was signed.
func (m *machine) openCSR() *openCSR {
	if len(m.clientCSRs) == 0 {
		return nil
	}
	newest, pending := kube.NewestCSR(m.clientCSRs)
	if newest.State == kube.CSRIssued {
		return nil
	}
	message := fmt.Sprintf("the CSR %s by %s %s", word(newest.Name), word(newest.Requester), newest.DescribeState())
	return &openCSR{newest, m.name, message, newest.NextStep(m.name, pending)}
}

// servingApproval is for a CSR that the node itself has made.
func servingApproval(name string, csr kube.CSR) []report.Step {
	if !kube.IsPlainName(csr.Name) {
		return []report.Step{report.OnControlPlane("find that CSR", "kubectl get csr")}
	}
	return []report.Step{
		report.OnControlPlane("see which names and addresses "+name+" asks for", "kubectl describe csr "+csr.Name),
		report.OnControlPlane("only if they are all that node's own, approve the CSR; "+
			"the node could pose as any server that it names", "kubectl certificate approve "+csr.Name),
	}
}
