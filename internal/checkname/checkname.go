// Package checkname holds the names of a report's checks. They are part of the
// JSON report and of the /readyz routes.
package checkname

// The checks, in the order in which a report lists them.
const (
	Kubeconfig         = "kubeconfig"
	Certificate        = "certificate"
	Server             = "server"
	Authentication     = "authentication"
	Kubelet            = "kubelet"
	Node               = "node"
	Heartbeat          = "heartbeat"
	NodeReady          = "node-ready"
	ServingCertificate = "serving-certificate"
	Warnings           = "warnings"
)
