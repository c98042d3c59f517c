package probe

import "time"

// Report is a verdict with its grounds. Fields that are not known are zero.
// Its text is safe to print: it holds no key or token, and whatever came from
// a file or a server has been escaped. Paths are as the node sees them.
//
// Kubeconfig alone is never escaped, so that it can be opened. Whoever runs
// this program or the kubelet chose it.
type Report struct {
	Ready bool `json:"ready"`
	// Verdict is filled in by Diagnose.
	Verdict Verdict `json:"verdict,omitempty"`
	// Reason is Ready, Starting or the first failure.
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
	// Untested is set by the gate if that failure says nothing about the credential, as during an outage of the server.
	Untested bool `json:"-"`
	// Hint is Steps on one line. Every verdict but Ready has one.
	Hint     string        `json:"hint,omitempty"`
	Steps    []Step        `json:"steps"`
	Checks   []CheckResult `json:"checks"`
	Warnings []Warning     `json:"warnings"`
	// WarningSteps holds the steps behind each warning's hint.
	WarningSteps map[Reason][]Step `json:"warningSteps,omitempty"`
	// Also is filled in by Diagnose. It holds the other faults, which Reason does not explain, in the order in which
	// to repair them.
	Also []Fault `json:"also,omitempty"`
	// Notes are filled in by Diagnose. Each says what keeps pods away and is no fault, such as a cordon.
	Notes []string `json:"notes,omitempty"`

	// CheckedAt is filled in by Diagnose. Version is that of kubelet-ready, which only the command doctor fills in.
	CheckedAt time.Time `json:"checkedAt,omitzero"`
	Version   string    `json:"version,omitempty"`

	// VerifiedAt is when the server accepted the credential.
	VerifiedAt time.Time `json:"verifiedAt,omitzero"`
	Kubeconfig string    `json:"kubeconfig,omitempty"`
	// KubeconfigSource says who chose it: "flag" (the options), "kubelet" or "location".
	KubeconfigSource string `json:"kubeconfigSource,omitempty"`
	CertDir          string `json:"certDir,omitempty"`
	Server           string `json:"server,omitempty"`
	// Credential is "certificate", "token", "plugin" or "password".
	Credential  string       `json:"credential,omitempty"`
	Certificate *Certificate `json:"certificate,omitempty"`
	// ServingCertificate is filled in by Watch, and where one is required, if it can be read.
	ServingCertificate *Certificate `json:"servingCertificate,omitempty"`
	// CA is the kubeconfig's, without paths, and is filled in by Watch. Of several, it is the last to expire of those that
	// issued Certificate, or else of all.
	CA *Certificate `json:"ca,omitempty"`
	// ServerCertificate is the API server's, without paths. Behind a load balancer, it is the first to expire of those
	// that were lately seen.
	ServerCertificate *Certificate `json:"serverCertificate,omitempty"`
	// ControlPlaneCertificates is filled in by Diagnose, on a kubeadm control plane.
	ControlPlaneCertificates []Certificate `json:"controlPlaneCertificates,omitempty"`
	Identity                 *Identity     `json:"identity,omitempty"`
	// NodeName is Options.NodeName, or else the name that the server saw.
	NodeName string `json:"nodeName,omitempty"`
	// Node is looked up by Check, and when a node or a heartbeat is required.
	Node *Node `json:"node,omitempty"`
	// NodeError says why the Node could not be read.
	NodeError string `json:"nodeError,omitempty"`
	// Kubelet is filled in by Diagnose. Check gives its state and PID, if it sees one.
	Kubelet *Kubelet `json:"kubelet,omitempty"`
	// Runtime is filled in by Diagnose, if the container runtime has answered.
	Runtime *Runtime `json:"runtime,omitempty"`
	// Bootstrap is filled in when the certificate is missing or expired: by Check,
	// by a Wait that timed out, and by Wait and Watch once that has lasted 30 s.
	Bootstrap *Bootstrap `json:"bootstrap,omitempty"`
}

// Warning is trouble that does not yet keep the credential from working.
type Warning struct {
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
	Hint    string `json:"hint"`
}

// Certificate describes a certificate. Only its paths are set if it
// could not be read.
type Certificate struct {
	// Path and KeyPath are empty for data embedded in the kubeconfig.
	Path    string `json:"path,omitempty"`
	KeyPath string `json:"keyPath,omitempty"`
	// Target is the file that Path leads to, if Path is a link.
	Target    string    `json:"target,omitempty"`
	Subject   string    `json:"subject,omitempty"`
	Issuer    string    `json:"issuer,omitempty"`
	Serial    string    `json:"serial,omitempty"` // It is hexadecimal.
	NotBefore time.Time `json:"notBefore,omitzero"`
	NotAfter  time.Time `json:"notAfter,omitzero"`
	SHA256    string    `json:"sha256,omitempty"`
}

// Identity is who the server takes the caller for.
type Identity struct {
	Username string   `json:"username"`
	Groups   []string `json:"groups,omitempty"`
}

// Node is what the cluster knows of the node.
type Node struct {
	Registered bool `json:"registered"`
	// LastHeartbeat is when the node's Lease was last renewed.
	LastHeartbeat time.Time `json:"lastHeartbeat,omitzero"`
	// Ready is whether its Ready condition is True, and Message what that says.
	Ready   bool   `json:"ready"`
	Message string `json:"message,omitempty"`
}

// Kubelet is what was seen of the node's kubelet.
type Kubelet struct {
	// State is "running", "stopped", "crash-looping" or "unknown".
	State string `json:"state"`
	PID   int    `json:"pid,omitempty"`
	// Restarts counts those that systemd has made since it was last started by hand.
	Restarts int    `json:"restarts,omitempty"`
	NodeName string `json:"nodeName,omitempty"`
	// LastError is from its own log.
	LastError string `json:"lastError,omitempty"`
	// Version is the one in its Node's status.
	Version string `json:"version,omitempty"`
}

// Runtime is what the container runtime says of itself.
type Runtime struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// Bootstrap says how the kubelet's request for a certificate stands.
type Bootstrap struct {
	State      BootstrapState `json:"state"`
	Message    string         `json:"message"`
	Kubeconfig string         `json:"kubeconfig,omitempty"`
	// Request is the newest CSR for this node's name.
	Request *SigningRequest `json:"request,omitempty"`
}

// SigningRequest describes a CertificateSigningRequest.
type SigningRequest struct {
	Name      string    `json:"name"`
	Requester string    `json:"requester"`
	CreatedAt time.Time `json:"createdAt"`
}
