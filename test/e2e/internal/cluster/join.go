//go:build e2e

package cluster

import (
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// allowJoining stores the bootstrap token and the bindings that kubeadm makes.
func (c *Cluster) allowJoining() {
	c.tb.Helper()
	id, secret, _ := strings.Cut(c.BootstrapToken, ".")
	token := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "bootstrap-token-" + id},
		Type:       corev1.SecretTypeBootstrapToken,
		StringData: map[string]string{"token-id": id, "token-secret": secret, "usage-bootstrap-authentication": "true"},
	}
	c.apiServer.await("the kube-system namespace", func() bool {
		_, err := c.Admin.CoreV1().Namespaces().Get(c.tb.Context(), metav1.NamespaceSystem, metav1.GetOptions{})
		return err == nil
	})
	_, err := c.Admin.CoreV1().Secrets(metav1.NamespaceSystem).Create(c.tb.Context(), token, metav1.CreateOptions{})
	check(c.tb, err)

	const requests = "system:certificates.k8s.io:certificatesigningrequests:"
	c.bind("system:bootstrappers", "system:node-bootstrapper")
	c.bind("system:nodes", requests+"selfnodeclient")
	if c.opts.AutoApprove {
		c.bind("system:bootstrappers", requests+"nodeclient")
	}
}

func (c *Cluster) bind(group, role string) {
	c.tb.Helper()
	_, err := c.Admin.RbacV1().ClusterRoleBindings().Create(c.tb.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "e2e:" + role},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: group}},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role},
	}, metav1.CreateOptions{})
	check(c.tb, err)
}

// PendingRequest waits for a request for a kubelet's client certificate that is
// neither approved nor denied.
func (c *Cluster) PendingRequest() *certificatesv1.CertificateSigningRequest {
	c.tb.Helper()
	var pending *certificatesv1.CertificateSigningRequest
	c.apiServer.await("a pending signing request", func() bool {
		list, err := c.Admin.CertificatesV1().CertificateSigningRequests().List(c.tb.Context(), metav1.ListOptions{
			FieldSelector: "spec.signerName=" + certificatesv1.KubeAPIServerClientKubeletSignerName,
		})
		check(c.tb, err)
		for _, request := range list.Items {
			if len(request.Status.Conditions) == 0 {
				pending = &request
			}
		}
		return pending != nil
	})
	return pending
}

// Approve approves the named signing request.
func (c *Cluster) Approve(name string) {
	c.tb.Helper()
	c.decide(name, certificatesv1.CertificateApproved)
}

// Deny denies the named signing request.
func (c *Cluster) Deny(name string) {
	c.tb.Helper()
	c.decide(name, certificatesv1.CertificateDenied)
}

func (c *Cluster) decide(name string, decision certificatesv1.RequestConditionType) {
	c.tb.Helper()
	requests := c.Admin.CertificatesV1().CertificateSigningRequests()
	request, err := requests.Get(c.tb.Context(), name, metav1.GetOptions{})
	check(c.tb, err)
	request.Status.Conditions = append(request.Status.Conditions, certificatesv1.CertificateSigningRequestCondition{
		Type: decision, Status: corev1.ConditionTrue, Reason: "EndToEndTest", Message: "decided by a test",
	})
	_, err = requests.UpdateApproval(c.tb.Context(), name, request, metav1.UpdateOptions{})
	check(c.tb, err)
}
