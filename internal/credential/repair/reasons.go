package repair

import (
	"fmt"

	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

var usualRepairs = map[report.Reason]Func{
	report.Starting: say("wait for the server's answer"),

	report.PermissionDenied: say("run this as root, and do not change the mode of a key; " +
		"if root is denied too, check SELinux, and in a container without capabilities that root owns the file"),
	report.NotAFile: say("check that the flag or the kubeconfig names the file itself",
		"if an empty directory is in its place, remove that with rmdir; in pods, mount directories and never single files"),
	report.FileTooLarge: say(
		"check that the path is right, and find out what wrote the file: no credential is that large"),
	report.FileUnreadable: Always(onNode("check the disk and the kernel log", "dmesg")),
	report.StaleMount:     say("restart this container, which gives it a live mount"),
	report.SymlinkBroken:  brokenLink,

	report.KubeconfigMissing: say(
		"if this node has joined, check --kubeconfig and --host-root, and in a container the mounts",
		"if it has not, join it, and the kubelet writes that file"),
	report.KubeconfigInvalid: say(
		"correct the file or restore it from a backup; if it is empty, a starting kubelet may be about to fill it"),
	report.NoCredentials: say(
		"give that user the kubelet's client-certificate and client-key, a token or an exec plugin"),
	report.CAInvalid: say(
		"copy the cluster's CA certificate from a working node; in a container, mount its directory too"),
	report.InsecureServer:     say("replace insecure-skip-tls-verify with the cluster's certificate-authority"),
	report.SeveralKubeconfigs: say("name the one that the kubelet uses with --kubeconfig"),

	report.CertificateMissing: kubeletOnly(missingCertificate),
	report.CertificateExpired: ClockFirst(kubeletOnly(expiredCertificate)),
	report.CertificateInvalid: kubeletOnly(badCertificate),
	report.KeyUnsupported: say("leave the files alone, since the kubelet may be able to use them: " +
		"on this node, go by the kubelet's log and its Node's status"),
	report.KeyMismatch: kubeletOnly(badCertificate),
	report.CertificateNotYetValid: Always(
		onNode("keep the certificate, which needs no repair, and see whether this node's clock is right", "timedatectl"),
		onNode(setWrongClock, "")),
	report.RenewalOverdue:           kubeletOnly(overdueRenewal),
	report.NotRotating:              notRotating,
	report.StoreCertificateRejected: kubeletOnly(badRotatingCertificate),

	report.ServerUnreachable: unreachableServer,
	report.ServerError: say("the server failed, so the credential could not be tested: " +
		"check the API server's health and log, and any load balancer before it"),
	report.ServerUntrusted: say("compare the kubeconfig's CA with a working node's, and correct it"),
	report.BackendUnhealthy: Always(onControlPlane("find the API server that fails, and repair it or take it out of "+
		"the load balancer; run doctor on each control plane, and leave this node alone", "")),
	report.ClockSkew: Always(onNode("check time synchronization on this node and on the control plane", "timedatectl")),

	report.Unauthorized: rejectedCredential,
	report.Anonymous: Always(
		onNode("make the proxy or load balancer pass TLS through, or point the kubeconfig at the API server itself", ""),
		onControlPlane("if there is no proxy, check the API server's --client-ca-file", "")),
	report.IdentityMismatch: say("check --node-name",
		"if that is right, this credential was copied from another node: give this node its own"),
	report.IdentityUnverified: Always(onControlPlane("check that the roles system:basic-user and system:discovery "+
		"are bound to system:authenticated alone; a starting server needs a moment to load them", "")),
	report.NotANode: notANode,
	report.CredentialPluginFailed: say(
		"run the kubeconfig's exec command by hand, as root, with the kubelet's environment"),

	report.NodeNotRegistered: notTheCredential,
	report.HeartbeatStale:    notTheCredential,
	report.NodeNotReady:      notTheCredential,
	report.ServingCertificateNotReady: Always(onControlPlane(
		"find the kubelet's CSR and approve it; the kubelet makes one only with serverTLSBootstrap: true",
		"kubectl get csr --field-selector spec.signerName=kubernetes.io/kubelet-serving")),
}

var notANode = say("give the kubelet a credential of its own: the user system:node:NAME in the group system:nodes")

var notTheCredential = Always(
	onNode("the credential works; if this lasts, look for another cause", "kubelet-ready doctor"))

// These repairs are for a cause that is known more exactly than its reason tells.
var (
	OwnShortage = say(
		"this says nothing about the node: raise kubelet-ready's limits on open files, memory and processes")
	LinkTargetMissing = say("in a container, mount the target's directory too and check --host-root; " +
		"on the node, restore the target or correct the symlink")
	LinkMountedElsewhere = say(
		"mount the node's directories at their own paths under one directory, because the symlink's target is absolute",
		"name that directory with --host-root")
	CertDirMissing = after(
		onNode("in a container, check the mount of that directory and --host-root; on the node, go on", ""),
		kubeletOnly(missingCertificate))
	PluginUnderHostRoot = say(
		"run kubelet-ready on the host itself, or add --chroot-plugin, or check the files alone with --offline")

	ServerMisnamed = say("use one of those names in the kubeconfig's server or tls-server-name, " +
		"or add this one to the API server's certificate")
	ServerCertificateExpired = ClockFirst(Always(
		onControlPlane("renew that certificate, and then restart the API server; leave this node's files alone", "")))
	OtherIssuer = say("that issuer is not the cluster's, so a load balancer or proxy probably terminates TLS: " +
		"make it pass TLS through, and leave this node's files alone")
	ProxyShowsOwnCertificate = say("a proxy terminates TLS and shows its own certificate: " +
		"make it pass TLS through, or point the kubeconfig at the API server itself")
	ServerCannotRead = Always(
		onControlPlane("check etcd and the API server; this node's credential needs no repair",
			"kubectl get --raw '/readyz?verbose'"),
		onControlPlane("find the cause, such as a lost quorum", "kubelet-ready doctor"))

	NameNotTold  = say("on this server, leave out --node-name and --require=node,heartbeat")
	NameOfNoNode = say(
		"on this node, use check or wait without --require: only a user system:node:NAME tells which Node to read")
)

// ReadForbidden is the repair where the credential may not read its own Node or Lease.
func ReadForbidden(f Facts) []report.Step {
	if f.NotANode {
		return notANode(f)
	}
	return []step{onControlPlane("add Node to the API server's --authorization-mode, as in Node,RBAC, "+
		"and check that the credential is in the group system:nodes", "")}
}

// WrongClock is the repair where the clock makes a good certificate look out of date.
func WrongClock(f Facts) []report.Step {
	steps := []step{
		onNode("keep the certificates, and see whether this node's clock is right", "timedatectl"),
		onNode(setWrongClock, ""),
	}
	if !f.IsKubeletKubeconfig {
		return steps
	}
	return append(steps, f.Restart("once the clock is right, restart the kubelet")...)
}

func unreachableServer(f Facts) []step {
	check := "check that the API server is up and that the kubeconfig has its address, " +
		"then DNS, the route and the firewall"
	if f.Proxy != "" {
		check = "check the proxy and the API server, and whether NO_PROXY should hold " + f.ServerHost
	}
	return []step{onNode("the server did not answer, so the credential could not be tested: "+check, "")}
}

// LoopbackRefused is the repair where the server's address is on this node, and nothing listens there.
func LoopbackRefused(f Facts) []report.Step {
	if d := f.Distribution; d.ServesLoopback {
		text := fmt.Sprintf("read the log of %s, which should serve that address on this node", d.Name)
		return append([]step{onNode(text, d.Log)}, f.Restart("restart it")...)
	}
	return []step{onNode("that address is on this node, so start what should listen there: on a worker, "+
		"its own load balancer, such as an nginx or haproxy static pod; on a control plane, its API server", "")}
}
