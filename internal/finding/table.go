package finding

//go:generate go run ../../hack/reasons ../../docs/reasons.md

// Table holds every reason, warning and bootstrap state. The command explain prints from it, and docs/reasons.md is
// generated from it. A name may be in more than one group.
var Table = []Group{
	{Name: "no failure", Headings: [3]string{"Reason", "Meaning", "Next step"}, Rows: []Row{{
		Name:  Ready,
		Cause: "The API server accepted the credential at `verifiedAt`",
		Fix:   "None",
	}, {
		Name: Starting, Traits: Outage,
		Cause: "The files are in order, and the server has not answered about them, or not lately. " +
			"Or kubelet-ready itself is short of resources. " +
			"In `doctor` and `nodes`, the kubelet or its runtime may be still starting",
		Fix: "Wait, or raise its limits",
	}}},

	{Name: "any file", Headings: [3]string{"Reason", "Cause", "Fix"}, Rows: []Row{{
		Name: PermissionDenied, Traits: Unreadable | Inconclusive,
		Cause: "This user may not read the file or enter its directory",
		Fix:   "Run as root. Do not loosen a key's mode",
	}, {
		Name: NotAFile, Traits: Unreadable,
		Cause: "A directory, FIFO, socket or device is in the file's place. " +
			"A container mount of a file that did not exist yet makes a directory",
		Fix: "Name the file itself, or `rmdir` an empty directory in its place. Mount directories only",
	}, {
		Name: FileTooLarge, Traits: Unreadable,
		Cause: "The file is over 4 MiB, or a kubeconfig is over 1 MiB or 10,000 values with its aliases expanded",
		Fix:   "Check the path, and what wrote the file",
	}, {
		Name: FileUnreadable, Traits: Unreadable,
		Cause: "Any other error from the file system",
		Fix:   "Check the disk and the kernel log",
	}, {
		Name: SymlinkBroken, Traits: Unreadable,
		Cause: "A link's target is gone or outside the mounts, or there are more than 40 links",
		Fix:   "Mount the node's directories at their own paths below `--host-root`, or restore the target",
	}, {
		Name: StaleMount, Traits: Unreadable | Inconclusive,
		Cause: "The host has deleted, renamed or replaced a path that is mounted into this container",
		Fix:   "Restart the container. `wait` exits and `/livez` fails, so that this happens by itself",
	}}},

	{Name: "kubeconfig", Headings: [3]string{"Reason", "Cause", "Fix"}, Rows: []Row{{
		Name: KubeconfigMissing, Traits: NeedsCertificate, See: "distributions.md",
		Cause: "The node has not joined, or the file is at no known location",
		Fix:   "Join, or use `--kubeconfig`. In a container, check the mounts",
	}, {
		Name:  KubeconfigInvalid,
		Cause: "It is empty, cut off or refused by client-go, or its server is not `https://`",
		Fix:   "Correct what the message names. A starting kubelet leaves it empty for a moment",
	}, {
		Name:  NoCredentials,
		Cause: "Its user has no certificate, token or plugin, or the token file is missing or empty",
		Fix:   "Give the user the kubelet's credential",
	}, {
		Name:  CAInvalid,
		Cause: "Its CA is missing, empty or not PEM",
		Fix:   "Copy the cluster's CA certificate from a working node",
	}}},

	{Name: "certificate", Headings: [3]string{"Reason", "Cause", "Fix"}, Rows: []Row{{
		Name: CertificateMissing, Traits: NeedsCertificate, See: "reasons.md#will-waiting-help",
		Cause: "The kubelet has no certificate yet, or the pki directory is not mounted",
		Fix:   "See whether waiting will help",
	}, {
		Name: CertificateInvalid, See: replacing,
		Cause: "The certificate or key is empty, cut off or not plain PEM",
		Fix:   "Link to the certificate that the message names, or replace it",
	}, {
		Name: KeyMismatch, See: replacing,
		Cause: "The key belongs to another certificate, or the CA comes first in the file",
		Fix:   "Restore the pair or its order, or replace it",
	}, {
		Name: KeyUnsupported, Traits: Inconclusive | Untested,
		Cause: "This build cannot use that kind of key, such as ML-DSA. The kubelet may be able to",
		Fix:   "Leave the files alone. The kubelet's log says whether it can use them",
	}, {
		Name: CertificateExpired, Traits: NeedsCertificate, See: replacing,
		Cause: "The node was off past the renewal, or the kubeconfig does not name the rotating link",
		Fix:   "Point the kubeconfig at the link if that is valid, or else replace it",
	}, {
		Name:  CertificateNotYetValid,
		Cause: "The node's clock is behind, and the server has not accepted the certificate either",
		Fix:   "Set the clock. The certificate needs no repair",
	}}},

	{Name: "server", Headings: [3]string{"Reason", "Cause", "Fix"}, Rows: []Row{{
		Name: ServerUnreachable, Traits: Outage,
		Cause: "No connection, or no answer within `--request-timeout`",
		Fix: "Check the API server, and the route, DNS, firewall and proxy. " +
			"At a loopback address, check the node's own load balancer. Only `doctor` uses the kubelet's proxy variables",
	}, {
		Name: ServerError, Traits: Outage,
		Cause: "429, 5xx, a redirect, an answer over 4 MiB, or one that is not an API server's, such as a bare 404. " +
			"Or the server authenticates but cannot read",
		Fix: "Check the API server's health, etcd, and any load balancer",
	}}},

	{Name: "authentication", Headings: [3]string{"Reason", "Cause", "Fix"}, Rows: []Row{{
		Name:  ServerUntrusted,
		Cause: "The server's certificate is from another CA, for another name, or out of date",
		Fix: "Correct the CA, `server` or `tls-server-name`. Make a load balancer pass TLS through. " +
			"Renew an expired one, and restart the API server. If the cluster was rebuilt, reset a worker and join it again",
	}, {
		Name: Unauthorized, See: replacing,
		Cause: "The server rejects the credential: an earlier cluster's, a missing intermediate, a stale token, " +
			"or a wrong clock",
		Fix: "If other nodes work, replace it, or check the token's mapping to a node",
	}, {
		Name:  Anonymous,
		Cause: "The server saw no credential, or never asked for the certificate, usually because a proxy ends TLS",
		Fix:   "Make the proxy pass TLS through",
	}, {
		Name:  IdentityMismatch,
		Cause: "The credential is not that of `--node-name`, or the server saw another certificate than the one sent",
		Fix:   "Give the node its own credential, or make the proxy pass TLS through",
	}, {
		Name: IdentityUnverified, Traits: Inconclusive | Untested, See: "distributions.md#how-a-credential-is-proved",
		Cause: "The server forbids every proof or grants them all to anyone, or a node's name is needed and not known. " +
			"A starting API server forbids them for a moment",
		Fix: "Bind `system:basic-user` to `system:authenticated` alone, or leave out the flag that needs the name",
	}, {
		Name:  CredentialPluginFailed,
		Cause: "The plugin is missing, fails, hangs or prints something else, or `--host-root` keeps it from running",
		Fix:   "Run its command by hand, as root. Under `--host-root`, add `--chroot-plugin`, or run on the host",
	}}},

	{Name: "node", Headings: [3]string{"Reason", "Cause", "Fix"}, Rows: []Row{{
		Name:  KubeletNotRunning,
		Cause: "The kubelet is stopped, or exits again and again",
		Fix:   "Remove the cause that `doctor` names, such as swap or a port that is taken, and start it",
	}, {
		Name:  "NodeNameMismatch",
		Cause: "The kubelet's name is not the one in its credential, as after the host was renamed",
		Fix:   "Restore the host's name, or set `--hostname-override`. The credential needs no repair",
	}, {
		Name:  NodeNotRegistered,
		Cause: "The Node object does not exist, or the credential may not read it",
		Fix: "Restart the kubelet, which registers only as it starts. " +
			"For a 403, add `Node` to the API server's `--authorization-mode`",
	}, {
		Name:  HeartbeatStale,
		Cause: "The node's Lease is absent or has expired, or has not been renewed since the kubelet or `wait` started",
		Fix:   "Read the kubelet's log, and restart it",
	}, {
		Name:  NodeNotReady,
		Cause: "The Node's Ready condition is not True",
		Fix:   "Correct what the message quotes: usually the container runtime or the network plugin",
	}, {
		Name: Undetermined,
		Cause: "`doctor` found no fault, but ran with `--offline`; or a check could not read or parse what it needs; " +
			"or it sees no kubelet, and the heartbeat is not from this machine's boot. " +
			"Or `nodes` has seen a sign of trouble that proves no cause",
		Fix: "Run it without `--offline`, or repair what the message names. Try again after a boot, " +
			"or check whether the machine is a copy. After `nodes`, run `doctor` on the node",
	}, {
		Name:  ServingCertificateNotReady,
		Cause: "There is no valid `kubelet-server-current.pem`",
		Fix:   "Set `serverTLSBootstrap: true`, and approve the kubelet's serving request",
	}, {
		Name: "DiskUnusable",
		Cause: "A directory of the kubelet, the container runtime or the pods' logs is full, out of inodes or read-only. " +
			"Or a read hangs, as on a dead mount",
		Fix: "Make room, or repair the disk or the mount",
	}, {
		Name: RuntimeNotReady,
		Cause: "The container runtime does not answer a CRI call: it is stopped or hangs, has its CRI turned off, " +
			"or is at another endpoint",
		Fix: "Restart it, or correct the setting that `doctor` names",
	}, {
		Name:  NodeUnderPressure,
		Cause: "The Node reports disk, memory or PID pressure, and so turns new pods away",
		Fix:   "Free what is short. By default, the condition lasts 5 minutes longer",
	}, {
		Name: PodsCannotStart,
		Cause: "Sandboxes fail for a cause that is the node's: " +
			"the sandbox image, the network plugin, the cgroup driver, or a missing program or file",
		Fix: "Restore or correct what `doctor` names. The pods that wait then start by themselves",
	}, {
		Name: KubeletUnreachable,
		Cause: "The API server cannot get into the kubelet, so `kubectl logs` and `exec` fail: " +
			"`clientCAFile` lacks its CA, `--node-ip` is on no interface, or the kubelet's server is off",
		Fix: "Correct that setting, and restart the kubelet",
	}, {
		Name: "ControlPlaneCertificateExpired", See: expired,
		Cause: "On a kubeadm control plane, a certificate that it needs has expired. " +
			"Or it was renewed on disk, and a static pod still fails with the old one",
		Fix: "`kubeadm certs renew all`, and restart the static pods",
	}, {
		Name: "ControlPlaneDown",
		Cause: "On a kubeadm control plane, a static pod fails for another cause, or the machine has lost its address. " +
			"The message names the first in the chain, and quotes its last words. " +
			"Or a pod uses a certificate of a CA that its server does not trust",
		Fix: "Correct what they name, and restart the kubelet",
	}}},

	{Name: "warnings", Headings: [3]string{"Warning", "Cause", "Fix"}, Rows: []Row{{
		Name: RenewalOverdue,
		Cause: "The certificate is past 90% of its lifetime, by when a kubelet has renewed it. " +
			"Where the distribution issues it, a lifetime counts as a year at most",
		Fix: "Look for a pending request, and check `rotateCertificates`. On k3s and RKE2, restart the service",
	}, {
		Name:  NotRotating,
		Cause: "The kubeconfig does not name the pki directory's `kubelet-client-current.pem`, or that is not a link",
		Fix:   "Point the kubeconfig at the link, or make it a link again",
	}, {
		Name: StoreCertificateRejected,
		Cause: "The kubeconfig names a good certificate, but the kubelet prefers the one in its pki directory, " +
			"which is broken or which the server rejects. Given in place of `NotRotating`, whose fix would break this node. " +
			"`wait` tries it only with `--strict`",
		Fix: "Move the link away, and restart the kubelet",
	}, {
		Name: ClockSkew,
		Cause: "The server's `Date` is over a minute from the node's clock. " +
			"It is `doctor`'s reason when that makes a good certificate look out of date",
		Fix: "Check time synchronization on both",
	}, {
		Name:  InsecureServer,
		Cause: "`insecure-skip-tls-verify` is set",
		Fix:   "Name the cluster's CA instead",
	}, {
		Name: NotANode,
		Cause: "The identity is not in `system:nodes`: a bootstrap token, or a copied administrator's file. " +
			"Or it has a name that no node can have, which also fails `--node-name`",
		Fix: "Give the kubelet a credential of its own. With a kubeconfig of yours, use `kubelet-ready nodes`",
	}, {
		Name:  SeveralKubeconfigs,
		Cause: "More than one known location holds one",
		Fix:   "Name the kubelet's with `--kubeconfig`",
	}, {
		Name:  HeartbeatStale,
		Cause: "In a plain `check`: the credential works, but the node's Lease has expired",
		Fix:   "Run `kubelet-ready doctor`",
	}, {
		Name: BackendUnhealthy, Traits: Outage,
		Cause: "A connection to the server failed and the next one worked, as when one API server behind a load balancer " +
			"is down or has an expired certificate. `--strict` does not fail on it, since it is not about this node",
		Fix: "Repair that API server, or take it out of the load balancer",
	}, {
		Name:  "KubeletConfigInvalid",
		Cause: "In `doctor`: the kubelet runs, and a file of its configuration is now missing or cannot be parsed",
		Fix:   "Correct that file before the kubelet's next start, which would fail",
	}, {
		Name:  "RotationOff",
		Cause: "In `doctor`: the kubeconfig names the rotating link, and `rotateCertificates` is off",
		Fix:   "Turn it on, and restart the kubelet",
	}, {
		Name:  "NodeClaimedElsewhere",
		Cause: "In `doctor`: the Lease is in date, and the Node's boot ID is another machine's",
		Fix:   "Stop the kubelet on the copy, and join that machine under its own name",
	}, {
		Name: RuntimeNotReady,
		Cause: "In `doctor`: the kubelet's configuration has changed since its start, to an endpoint where nothing " +
			"listens. Or containerd runs, and its configuration can no longer be parsed",
		Fix: "Correct it before that program's next start",
	}, {
		Name: PodsCannotStart,
		Cause: "In `doctor`, without proof: a sandbox fails and none has started since, " +
			"the sandbox image is not on the node, or the kubelet uses the cgroup driver `systemd` and containerd does not",
		Fix: "Start a pod on the node, which settles it",
	}, {
		Name: KubeletUnreachable,
		Cause: "In `doctor`, without proof: kubeadm's `clientCAFile` lacks the cluster's CA, " +
			"the kubelet listens at no address of its Node, " +
			"or `--node-ip` is on no interface while the Node keeps an older address",
		Fix: "Run `kubectl logs` for a pod on the node, which settles it",
	}, {
		Name: "ControlPlaneDown",
		Cause: "In `doctor`: a static pod fails, but the node works, as it does through another control plane. " +
			"Or a certificate on disk is from a CA that its server does not trust",
		Fix: "Correct what its last words name, and restart the kubelet",
	}, {
		Name: "ExpiresSoon", See: expired,
		Cause: "In `doctor`: a control plane's certificate, a CA or the `tlsCertFile` ends within 30 days " +
			"and a tenth of its lifetime, or has ended without stopping the node. " +
			"Or a static pod still holds a certificate that has been renewed on disk",
		Fix: "Renew it, and restart what uses it",
	}}},

	{Name: "bootstrap", Headings: [3]string{"State", "Will waiting help?", "Next step"}, Rows: []Row{{
		Name: "NoBootstrapKubeconfig", See: replacing,
		Cause: "No, unless the distribution issues certificates itself",
		Fix:   "Replace the certificate",
	}, {
		Name:  "CredentialRejected",
		Cause: "No: the bootstrap token is wrong or has expired",
		Fix:   "Put a new token into the bootstrap kubeconfig, and restart the kubelet",
	}, {
		Name:  "RequestForbidden",
		Cause: "No: the bootstrap credential may not ask for a certificate",
		Fix:   "Bind `system:node-bootstrapper` to its group",
	}, {
		Name:  "NoRequest",
		Cause: "Only if the kubelet is about to start",
		Fix:   "Check that it runs, under that name",
	}, {
		Name:  "RequestPending",
		Cause: "Yes, once someone approves it",
		Fix: "Check the requester, since anyone with a token can claim a name. " +
			"The command is printed only for a single pending match",
	}, {
		Name:  "RequestDenied",
		Cause: "No",
		Fix:   "Find out who denied it, and why",
	}, {
		Name:  "RequestNotSigned",
		Cause: "Only if the signer is at work",
		Fix:   "Check kube-controller-manager's `csrsigning` controller and its key",
	}, {
		Name:  "Unknown",
		Cause: "It cannot be told; the message says why",
		Fix:   "Look with `kubectl get csr`",
	}}},
}

const (
	replacing = "reasons.md#replacing-a-certificate"
	expired   = "expired-certificates.md"
)
