package advice

import "fmt"

// Problem selects advice. It is the name of one of a report's reasons, or one
// of the narrower causes below.
type Problem string

// Causes that need other advice than their reason's.
const (
	OwnShortage              Problem = "OwnShortage"
	LinkMountedElsewhere     Problem = "LinkMountedElsewhere"
	LinkTargetMissing        Problem = "LinkTargetMissing"
	CertDirMissing           Problem = "CertDirMissing"
	ServerMisnamed           Problem = "ServerMisnamed"
	ServerCertificateExpired Problem = "ServerCertificateExpired"
	ProxyShowsOwnCertificate Problem = "ProxyShowsOwnCertificate"
	WrongClock               Problem = "WrongClock"
	OldEmbeddedCA            Problem = "OldEmbeddedCA"
	OtherIssuer              Problem = "OtherIssuer"
	LoopbackRefused          Problem = "LoopbackRefused"
	ProxyURLIgnored          Problem = "ProxyURLIgnored"
	ServerCannotRead         Problem = "ServerCannotRead"
	NameNotTold              Problem = "NameNotTold"
	NameOfNoNode             Problem = "NameOfNoNode"
	ReadForbidden            Problem = "ReadForbidden"
	PluginUnderHostRoot      Problem = "PluginUnderHostRoot"

	NeverJoined          Problem = "NeverJoined"
	KubeletFails         Problem = "KubeletFails"
	RegistrationRefused  Problem = "RegistrationRefused"
	OthersHeartbeat      Problem = "OthersHeartbeat"
	CopiedCredential     Problem = "CopiedCredential"
	ServingRequestDenied Problem = "ServingRequestDenied"

	RequestForbidden  Problem = "RequestForbidden"
	BootstrapRejected Problem = "BootstrapRejected"
	NoRequest         Problem = "NoRequest"
	RequestPending    Problem = "RequestPending"
	RequestDenied     Problem = "RequestDenied"
	RequestNotSigned  Problem = "RequestNotSigned"
	SignerFailed      Problem = "SignerFailed"
)

var table = map[Problem]func(Facts) []Step{
	"Undetermined": say("run doctor without --offline"),
	"Starting":     say("wait for the server's answer"),
	OwnShortage:    say("this says nothing about the node: raise kubelet-ready's limits on open files, memory and processes"),

	// Any file.
	"PermissionDenied":   say("run this as root, and do not change the mode of a key"),
	"NotAFile":           say("check that the flag or the kubeconfig names the file itself", "if an empty directory is in its place, remove that with rmdir; in pods, mount directories and never single files"),
	"FileTooLarge":       say("check that the path is right, and find out what wrote the file: no credential is that large"),
	"FileUnreadable":     always(onNode("check the disk and the kernel log", "dmesg")),
	"StaleMount":         say("restart this container, which gives it a live mount"),
	"SymlinkBroken":      brokenLink,
	LinkTargetMissing:    always(restoreTarget),
	LinkMountedElsewhere: say("mount the node's directories at their own paths under one directory, because the link's target is absolute", "name that directory with --host-root"),

	// The kubeconfig.
	"KubeconfigMissing":  say("join the node, and the kubelet writes it", "if it is at another path, use --kubeconfig; in a container, check the mounts and --host-root"),
	NeverJoined:          say("join it to a cluster; if it has joined one, name its kubeconfig with --kubeconfig"),
	"KubeconfigInvalid":  say("correct the file or restore it from a backup; if it is empty, a starting kubelet may be about to fill it"),
	"NoCredentials":      say("give that user the kubelet's client-certificate and client-key, a token or an exec plugin"),
	"CAInvalid":          say("copy the cluster's CA certificate from a working node; in a container, mount its directory too"),
	"InsecureServer":     say("replace insecure-skip-tls-verify with the cluster's certificate-authority"),
	"SeveralKubeconfigs": say("name the one that the kubelet uses with --kubeconfig"),

	// The client certificate.
	"CertificateMissing":       missingCertificate,
	CertDirMissing:             after(onNode("in a container, check the mount of that directory and --host-root; on the node, go on", ""), missingCertificate),
	"CertificateExpired":       clockFirst(expiredCertificate),
	"CertificateInvalid":       badCertificate,
	"KeyMismatch":              badCertificate,
	"CertificateNotYetValid":   always(onNode("keep the certificate, which needs no repair, and set the clock", "timedatectl")),
	"RenewalOverdue":           overdueRenewal,
	"NotRotating":              notRotating,
	"StoreCertificateRejected": rejectedStore,

	// The server.
	"ServerUnreachable":      unreachableServer,
	LoopbackRefused:          refusedLoopback,
	ProxyURLIgnored:          ignoredProxyURL,
	ServerCannotRead:         always(onControlPlane("check etcd and the API server; this node needs no repair", "kubectl get --raw '/readyz?verbose'")),
	"ServerError":            say("the server failed, so the credential could not be tested: check the API server's health and log, and any load balancer before it"),
	"ServerUntrusted":        say("compare the kubeconfig's CA with a working node's", "if the cluster was rebuilt, join this node again"),
	ServerMisnamed:           say("use one of those names in the kubeconfig's server or tls-server-name, or add this one to the API server's certificate"),
	ServerCertificateExpired: clockFirst(always(onControlPlane("renew that certificate, and then restart the API server; leave this node's files alone", ""))),
	OldEmbeddedCA:            oldEmbeddedCA,
	OtherIssuer:              say("that issuer is not the cluster's, so a load balancer or proxy probably ends TLS: make it pass TLS through, and leave this node's files alone"),
	WrongClock: func(f Facts) []Step {
		return []Step{setClock, onNode("once the clock is right, restart the kubelet", f.Distribution.Restart)}
	},
	"ClockSkew": always(onNode("check time synchronization on this node and on the control plane", "timedatectl")),

	// Authentication.
	"Unauthorized":           rejectedCredential,
	"Anonymous":              always(onNode("make the proxy or load balancer pass TLS through, or point the kubeconfig at the API server itself", ""), onControlPlane("if there is no proxy, check the API server's --client-ca-file", "")),
	"IdentityMismatch":       say("check --node-name", "if that is right, this credential was copied from another node: give this node its own"),
	ProxyShowsOwnCertificate: say("a proxy ends TLS and shows its own certificate: make it pass TLS through, or point the kubeconfig at the API server itself"),
	"IdentityUnverified":     always(onControlPlane("check that the roles system:basic-user and system:discovery are bound to system:authenticated alone; a starting server needs a moment to load them", "")),
	NameNotTold:              say("on this server, leave out --node-name and --require=node,heartbeat"),
	NameOfNoNode:             say("on this node, use check or wait without --require: only a user system:node:NAME tells which Node to read"),
	"NotANode":               say("give the kubelet a credential of its own: the user system:node:NAME in the group system:nodes"),
	"CredentialPluginFailed": say("run the kubeconfig's exec command by hand, as root, with the kubelet's environment"),
	PluginUnderHostRoot:      say("run kubelet-ready on the host itself, or add --chroot-plugin, or check the files alone with --offline"),

	// The kubelet and its Node.
	"KubeletNotRunning": stoppedKubelet,
	KubeletFails:        failingKubelet,
	"NodeNameMismatch":  wrongName,
	CopiedCredential:    say("another machine is that node, so this one's credential is a copy: do not rename this host; reset it, and join it under its own name"),
	OthersHeartbeat:     say("if this machine has just booted, try again in a minute", "otherwise, check whether its files were copied from that node"),
	"NodeNotRegistered": doctorOr(unregistered),
	RegistrationRefused: func(f Facts) []Step { return []Step{correctCause, f.readLog()} },
	"HeartbeatStale":    doctorOr(silentKubelet),
	"NodeNotReady":      doctorOr(unreadyNode),
	"RotationOff": func(f Facts) []Step {
		return []Step{onNode("set rotateCertificates: true in the kubelet's configuration", ""), f.restart()}
	},
	"NodeClaimedElsewhere": say("two machines use one node's name and credential: stop the kubelet on the copy, and join that machine under its own name"),
	ReadForbidden:          always(onControlPlane("add Node to the API server's --authorization-mode, as in Node,RBAC, and check that the credential is in the group system:nodes", "")),
	"ServingCertificateNotReady": always(onControlPlane("find the kubelet's request and approve it; the kubelet makes one only with serverTLSBootstrap: true",
		"kubectl get csr --field-selector spec.signerName=kubernetes.io/kubelet-serving")),
	ServingRequestDenied: func(f Facts) []Step {
		return []Step{correctCause, onNode("restart the kubelet, so that it asks again", f.Distribution.Restart)}
	},

	// The kubelet's request for a certificate.
	RequestForbidden:  forbiddenRequest,
	BootstrapRejected: rejectedBootstrap,
	NoRequest:         noRequest,
	RequestPending:    pendingRequest,
	RequestDenied:     always(onControlPlane("find out who denied the request and why, or the next one will be denied too", "kubectl describe csr")),
	SignerFailed:      always(onControlPlane("read kube-controller-manager's log, and the signer's reason", "kubectl describe csr")),
	RequestNotSigned:  always(onControlPlane("check that kube-controller-manager is running, with its csrsigning controller and the cluster's signing key", "")),
}

// always is advice that suits every node.
func always(steps ...Step) func(Facts) []Step {
	return func(Facts) []Step { return steps }
}

// say is steps on the node that have no command.
func say(texts ...string) func(Facts) []Step {
	var steps []Step
	for _, text := range texts {
		steps = append(steps, onNode(text, ""))
	}
	return always(steps...)
}

// after puts one step before other advice.
func after(first Step, rest func(Facts) []Step) func(Facts) []Step {
	return func(f Facts) []Step { return append([]Step{first}, rest(f)...) }
}

func (f Facts) restart() Step { return onNode("restart the kubelet", f.Distribution.Restart) }

func (f Facts) readLog() Step { return onNode("read the kubelet's log", f.Distribution.Log) }

func forbiddenRequest(f Facts) []Step {
	const text = "bind the role system:node-bootstrapper to the bootstrap credential's group"
	if f.BootstrapGroup == "" {
		return []Step{onControlPlane(text, "")}
	}
	return []Step{onControlPlane(text, "kubectl create clusterrolebinding kubelet-bootstrap --clusterrole=system:node-bootstrapper --group="+quote(f.BootstrapGroup))}
}

var setClock = onNode("keep the certificates, and set the clock that is wrong: this node's, or else the control plane's", "timedatectl")

// clockFirst is for a date that has passed, which a wrong clock can explain.
func clockFirst(rest func(Facts) []Step) func(Facts) []Step {
	return func(f Facts) []Step { return f.AfterClock(rest(f)) }
}

// AfterClock puts a look at the clock before steps, unless it is known to be right.
func (f Facts) AfterClock(steps []Step) []Step {
	switch f.Clock {
	case ClockUnchecked:
		return append([]Step{onNode("check that this node's clock is right; if it is not, set it and stop here", "timedatectl")}, steps...)
	case ClockWrong:
		return append([]Step{onNode("set the clock, which differs from the server's", "timedatectl")}, steps...)
	}
	return steps
}

func noRequest(f Facts) []Step {
	return []Step{onNode("check that the kubelet is running under that name, and read its log", f.Distribution.Log)}
}

// pendingRequest prints an approval only for a single request with a plain name.
func pendingRequest(f Facts) []Step {
	if quote(f.Request) != f.Request || f.Request[0] == '-' {
		return []Step{onControlPlane("find the kubelet's own request before you approve one, since anyone with a token can claim a node's name", "kubectl get csr")}
	}
	return []Step{onControlPlane(fmt.Sprintf("if %s is this node's requester, approve it", f.Requester), "kubectl certificate approve "+f.Request)}
}
