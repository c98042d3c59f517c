package probe

// Reason is the stable name of a verdict or a warning. More may be added.
// docs/reasons.md gives the cause and the fix of each.
type Reason string

// The verdicts that are no failure. Starting is not ready: nothing is known to
// be wrong, but there is no answer from the server yet.
const (
	Ready    Reason = "Ready"
	Starting Reason = "Starting"
)

// Failures of whichever check reads the file.
const (
	PermissionDenied Reason = "PermissionDenied"
	NotAFile         Reason = "NotAFile"
	FileTooLarge     Reason = "FileTooLarge"
	FileUnreadable   Reason = "FileUnreadable"
	SymlinkBroken    Reason = "SymlinkBroken"
	StaleMount       Reason = "StaleMount"
)

// Failures of the kubeconfig check.
const (
	KubeconfigMissing Reason = "KubeconfigMissing"
	KubeconfigInvalid Reason = "KubeconfigInvalid"
	NoCredentials     Reason = "NoCredentials"
	CAInvalid         Reason = "CAInvalid"
)

// Failures of the certificate check.
const (
	CertificateMissing     Reason = "CertificateMissing"
	CertificateInvalid     Reason = "CertificateInvalid"
	KeyMismatch            Reason = "KeyMismatch"
	KeyUnsupported         Reason = "KeyUnsupported"
	CertificateExpired     Reason = "CertificateExpired"
	CertificateNotYetValid Reason = "CertificateNotYetValid"
)

// Failures of the server check. They say nothing about the credential.
const (
	ServerUnreachable Reason = "ServerUnreachable"
	ServerError       Reason = "ServerError"
)

// Failures of the authentication check.
const (
	ServerUntrusted        Reason = "ServerUntrusted"
	Unauthorized           Reason = "Unauthorized"
	Anonymous              Reason = "Anonymous"
	IdentityMismatch       Reason = "IdentityMismatch"
	IdentityUnverified     Reason = "IdentityUnverified"
	CredentialPluginFailed Reason = "CredentialPluginFailed"
)

// Failures of the checks that must be asked for. HeartbeatStale is also a
// warning of Check.
const (
	NodeNotRegistered          Reason = "NodeNotRegistered"
	HeartbeatStale             Reason = "HeartbeatStale"
	NodeNotReady               Reason = "NodeNotReady"
	ServingCertificateNotReady Reason = "ServingCertificateNotReady"
)

// Reasons that only Diagnose gives. The last four are warnings.
const (
	KubeletNotRunning              Reason = "KubeletNotRunning"
	NodeNameMismatch               Reason = "NodeNameMismatch"
	DiskUnusable                   Reason = "DiskUnusable"
	RuntimeNotReady                Reason = "RuntimeNotReady"
	NodeUnderPressure              Reason = "NodeUnderPressure"
	PodsCannotStart                Reason = "PodsCannotStart"
	KubeletUnreachable             Reason = "KubeletUnreachable"
	ControlPlaneCertificateExpired Reason = "ControlPlaneCertificateExpired"
	ControlPlaneDown               Reason = "ControlPlaneDown"
	Undetermined                   Reason = "Undetermined"
	RotationOff                    Reason = "RotationOff"
	NodeClaimedElsewhere           Reason = "NodeClaimedElsewhere"
	ExpiresSoon                    Reason = "ExpiresSoon"
	KubeletConfigInvalid           Reason = "KubeletConfigInvalid"
)

// Warnings. With Options.Strict, the first one is the verdict, unless that is BackendUnhealthy.
const (
	RenewalOverdue           Reason = "RenewalOverdue"
	NotRotating              Reason = "NotRotating"
	StoreCertificateRejected Reason = "StoreCertificateRejected"
	ClockSkew                Reason = "ClockSkew"
	InsecureServer           Reason = "InsecureServer"
	NotANode                 Reason = "NotANode"
	SeveralKubeconfigs       Reason = "SeveralKubeconfigs"
	BackendUnhealthy         Reason = "BackendUnhealthy"
)

// BootstrapState says whether waiting will bring a certificate.
type BootstrapState string

// The states of a kubelet's request for a certificate.
const (
	NoBootstrapKubeconfig BootstrapState = "NoBootstrapKubeconfig"
	CredentialRejected    BootstrapState = "CredentialRejected"
	RequestForbidden      BootstrapState = "RequestForbidden"
	NoRequest             BootstrapState = "NoRequest"
	RequestPending        BootstrapState = "RequestPending"
	RequestDenied         BootstrapState = "RequestDenied"
	RequestNotSigned      BootstrapState = "RequestNotSigned"
	BootstrapUnknown      BootstrapState = "Unknown"
)
