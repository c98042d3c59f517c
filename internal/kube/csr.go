package kube

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// The signers of a kubelet's client and serving certificates.
const (
	ClientSigner  = "kubernetes.io/kube-apiserver-client-kubelet"
	ServingSigner = "kubernetes.io/kubelet-serving"
)

// CSRState is how far a CSR has come.
type CSRState int

// The states. CSRUnsigned is that of a CSR which is approved, and has no certificate yet.
const (
	CSRPending CSRState = iota
	CSRDenied
	CSRFailed
	CSRUnsigned
	CSRIssued
)

// CSR is a CertificateSigningRequest. Anyone with a bootstrap token can make one in any node's name.
type CSR struct {
	Name, Requester string
	// Created is in whole seconds.
	Created time.Time
	State   CSRState
	// Why is what was said of a denial or a failure.
	Why redact.Text
}

// NewestCSR returns the newest of one or more CSRs, which is the one that a kubelet waits on, and how many are pending.
// Of two that were made in the same second, the pending one is the newer, since a kubelet asks again only after a
// decision.
func NewestCSR(csrs []CSR) (newest CSR, pending int) {
	newest = csrs[0]
	for _, csr := range csrs {
		if csr.State == CSRPending {
			pending++
		}
		if csr.Created.After(newest.Created) || (csr.Created.Equal(newest.Created) && csr.State == CSRPending) {
			newest = csr
		}
	}
	return newest, pending
}

// DescribeState returns the end of a sentence whose subject is the CSR.
func (c CSR) DescribeState() string {
	switch c.State {
	case CSRDenied:
		return fmt.Sprintf("was denied: %q", c.Why)
	case CSRFailed:
		return fmt.Sprintf("has failed: %q", c.Why)
	case CSRUnsigned:
		return "is approved but not signed"
	case CSRIssued:
		return "has been signed"
	}
	return "is pending"
}

// NextStep returns what to do about a node's newest CSR, which has brought no certificate. It prints the approval only
// if that is the node's one pending CSR.
func (c CSR) NextStep(node string, pending int) report.Step {
	// The caution stands in the same step as the command, so that nobody sees one without the other.
	const caution = "anyone with a token can claim a node's name, and would get that node's permissions"
	step := func(format, command string) report.Step {
		return report.OnControlPlane(fmt.Sprintf(format, node), command)
	}
	describe := "kubectl describe csr"
	if IsPlainName(c.Name) {
		describe += " " + c.Name
	}
	switch {
	case c.State == CSRDenied:
		return step("find out who denied the CSR of %s and why, or the next one will be denied too", describe)
	case c.State == CSRFailed:
		return step("read kube-controller-manager's log, and why it has not signed the CSR of %s", describe)
	case c.State == CSRUnsigned:
		return step("for %s, check that kube-controller-manager runs, with its csrsigning controller and the signing key", "")
	case pending > 1 || !IsPlainName(c.Name):
		return step("find the CSR that %s itself has made before you approve one; "+caution, "kubectl get csr")
	}
	return step("only if %s is your machine and that requester is its own, approve the CSR; "+caution,
		"kubectl certificate approve "+c.Name)
}

// IsPlainName reports whether a name that a requester has chosen can stand in a command as it is.
func IsPlainName(name string) bool {
	return len(name) <= 253 && report.ShellQuote(name) == name && name[0] != '-' && !strings.Contains(name, "/")
}

// CSRObject is a CertificateSigningRequest as the server sends it.
type CSRObject struct {
	Metadata struct {
		Name              string
		CreationTimestamp time.Time
	}
	Spec struct {
		Request              []byte
		Username, SignerName string
	}
	Status struct {
		Certificate []byte
		Conditions  []struct{ Type, Reason, Message string }
	}
}

// CSR returns what the object says, without the secrets.
func (object CSRObject) CSR(secrets redact.Secrets) CSR {
	csr := CSR{
		Name:      secrets.Name(object.Metadata.Name),
		Requester: secrets.Name(object.Spec.Username),
		Created:   object.Metadata.CreationTimestamp,
	}
	conditions := map[string]redact.Text{}
	for _, c := range object.Status.Conditions {
		conditions[c.Type] = redact.Quote(cmp.Or(c.Message, c.Reason, "no reason was given")).Without(secrets)
	}
	denial, denied := conditions["Denied"]
	failure, failed := conditions["Failed"]
	_, approved := conditions["Approved"]
	switch {
	case denied:
		csr.State, csr.Why = CSRDenied, denial
	case failed:
		csr.State, csr.Why = CSRFailed, failure
	case len(object.Status.Certificate) > 0:
		csr.State = CSRIssued
	case approved:
		csr.State = CSRUnsigned
	}
	return csr
}

// Subject returns the user name that the CSR claims, or "".
func (object CSRObject) Subject() string {
	block, _ := pem.Decode(object.Spec.Request)
	if block == nil {
		return ""
	}
	parsed, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return ""
	}
	return parsed.Subject.CommonName
}
