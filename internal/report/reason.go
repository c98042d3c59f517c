package report

// Reason is the stable name of a verdict or a warning.
type Reason string

// The reasons that more than one package names. One that a single check gives is declared beside that check.
const (
	Ready                      Reason = "Ready"
	Starting                   Reason = "Starting"
	PermissionDenied           Reason = "PermissionDenied"
	NotAFile                   Reason = "NotAFile"
	FileTooLarge               Reason = "FileTooLarge"
	FileUnreadable             Reason = "FileUnreadable"
	SymlinkBroken              Reason = "SymlinkBroken"
	StaleMount                 Reason = "StaleMount"
	KubeconfigMissing          Reason = "KubeconfigMissing"
	KubeconfigInvalid          Reason = "KubeconfigInvalid"
	NoCredentials              Reason = "NoCredentials"
	CAInvalid                  Reason = "CAInvalid"
	CertificateMissing         Reason = "CertificateMissing"
	CertificateInvalid         Reason = "CertificateInvalid"
	KeyUnsupported             Reason = "KeyUnsupported"
	KeyMismatch                Reason = "KeyMismatch"
	CertificateExpired         Reason = "CertificateExpired"
	CertificateNotYetValid     Reason = "CertificateNotYetValid"
	ServerUnreachable          Reason = "ServerUnreachable"
	ServerError                Reason = "ServerError"
	ServerUntrusted            Reason = "ServerUntrusted"
	Unauthorized               Reason = "Unauthorized"
	Anonymous                  Reason = "Anonymous"
	IdentityMismatch           Reason = "IdentityMismatch"
	IdentityUnverified         Reason = "IdentityUnverified"
	CredentialPluginFailed     Reason = "CredentialPluginFailed"
	NodeNotRegistered          Reason = "NodeNotRegistered"
	HeartbeatStale             Reason = "HeartbeatStale"
	NodeNotReady               Reason = "NodeNotReady"
	Undetermined               Reason = "Undetermined"
	ServingCertificateNotReady Reason = "ServingCertificateNotReady"
	RenewalOverdue             Reason = "RenewalOverdue"
	NotRotating                Reason = "NotRotating"
	StoreCertificateRejected   Reason = "StoreCertificateRejected"
	ClockSkew                  Reason = "ClockSkew"
	InsecureServer             Reason = "InsecureServer"
	NotANode                   Reason = "NotANode"
	SeveralKubeconfigs         Reason = "SeveralKubeconfigs"
	BackendUnhealthy           Reason = "BackendUnhealthy"
	ExpiresSoon                Reason = "ExpiresSoon"
)

// The reasons that doctor and nodes both give, and the gate never does.
const (
	ControlPlaneDown   Reason = "ControlPlaneDown"
	KubeletNotRunning  Reason = "KubeletNotRunning"
	RuntimeNotReady    Reason = "RuntimeNotReady"
	NodeUnderPressure  Reason = "NodeUnderPressure"
	PodsCannotStart    Reason = "PodsCannotStart"
	KubeletUnreachable Reason = "KubeletUnreachable"
)

// PodNotDeleted is a warning that only nodes gives.
const PodNotDeleted Reason = "PodNotDeleted"

// Traits is a set of facts about a reason, by which the program treats it.
type Traits uint8

const (
	// Outage marks a reason that is about the server's absence, and so says nothing of the credential.
	Outage Traits = 1 << iota
	// NeedsCertificate marks a reason that ends when the kubelet gets a certificate.
	NeedsCertificate
	// Unreadable marks a reason for which any file may fail to be read, whatever it holds.
	Unreadable
	// Inconclusive marks a reason that keeps this process from seeing whether the node works.
	Inconclusive
	// Untested marks a reason that a working credential can have, because this program cannot prove it.
	Untested
)

// Has reports whether the table gives r that trait.
func (r Reason) Has(trait Traits) bool { return r.row().Traits&trait != 0 }

// IsKnown reports whether r is in the table.
func (r Reason) IsKnown() bool { return r.row().Name != "" }

func (r Reason) row() Row {
	for _, group := range Table {
		for _, row := range group.Rows {
			if row.Name == r {
				return row
			}
		}
	}
	return Row{}
}

// A Group is one of the tables in docs/reasons.md.
type Group struct {
	Name string
	// Headings stand over each row's name, cause and fix.
	Headings [3]string
	Rows     []Row
}

// A Row is what there is to say about one reason on any node. Back quotes in its text enclose code.
type Row struct {
	Name       Reason
	Traits     Traits
	Cause, Fix string
	// See is the page in docs that says more, if there is one.
	See string
}
