package report

//go:generate go run ../../hack/reasons ../..

// Table holds every reason, warning and bootstrap state. The command explain prints from it, and docs/reasons.md and
// the constants of the package probe are generated from it. A name may be in more than one group.
var Table = []Group{
	{Name: "no failure", Headings: [3]string{"Reason", "Meaning", "Next step"}, Rows: []Row{{
		Name:  Ready,
		Cause: "The API server accepted the credential at `verifiedAt`. With `--offline`, the files are in order",
		Fix:   "None",
	}, {
		Name: Starting, Traits: Outage,
		Cause: "The server has not answered yet, or kubelet-ready is short of file descriptors, memory or processes. In " +
			"`doctor` and `nodes`, the node is still starting",
		Fix: "Wait, or raise its limits",
	}}},

	{Name: "any file", Headings: [3]string{"Reason", "Cause", "Fix"}, Rows: []Row{{
		Name: PermissionDenied, Traits: Unreadable | Inconclusive,
		Cause: "This user may not read the file or enter its directory. In `nodes`, you may not list Nodes, or start a pod",
		Fix:   "Run as root. If root is denied too, check SELinux and the file's owner. For `nodes`, get the RBAC role",
	}, {
		Name: NotAFile, Traits: Unreadable,
		Cause: "A directory, FIFO, socket or device is in the file's place. Mounting a file that does not exist yet " +
			"makes a directory",
		Fix: "Name the file itself, or `rmdir` the empty directory. Mount directories only",
	}, {
		Name: FileTooLarge, Traits: Unreadable,
		Cause: "The file is over 4 MiB, or a kubeconfig is over 1 MiB or 10,000 values",
		Fix:   "Check the path, and what wrote the file",
	}, {
		Name: FileUnreadable, Traits: Unreadable,
		Cause: "Any other error from the file system",
		Fix:   "Check the disk and the kernel log",
	}, {
		Name: SymlinkBroken, Traits: Unreadable,
		Cause: "A symlink's target is gone or not mounted, or there are more than 40 symlinks",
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
		Cause: "It is empty, truncated or rejected by client-go, or its server is not `https://`",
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
		Cause: "The certificate or key is empty, truncated or not plain PEM",
		Fix:   "Point the symlink at the certificate that the message names, or replace it",
	}, {
		Name: KeyMismatch, See: replacing,
		Cause: "The key belongs to another certificate, or the CA comes first in the file",
		Fix:   "Restore the pair or its order, or replace it",
	}, {
		Name: KeyUnsupported, Traits: Inconclusive | Untested,
		Cause: "This build cannot use that kind of key, such as ML-DSA",
		Fix:   "Leave the files alone. The kubelet's log says whether it can use them",
	}, {
		Name: CertificateExpired, Traits: NeedsCertificate, See: replacing,
		Cause: "The node was down and missed the rotation, or the kubeconfig does not name the rotating certificate",
		Fix:   "Point the kubeconfig at the symlink if that is valid, or else replace it",
	}, {
		Name:  CertificateNotYetValid,
		Cause: "The node's clock is behind, and the server has not accepted the certificate either",
		Fix:   "Set the clock. The certificate needs no repair",
	}}},

	{Name: "server", Headings: [3]string{"Reason", "Cause", "Fix"}, Rows: []Row{{
		Name: ServerUnreachable, Traits: Outage,
		Cause: "No connection, or no answer within `--request-timeout`",
		Fix: "Check the API server, the route, DNS, firewall and proxy. At a loopback address, check the node's own " +
			"load balancer",
	}, {
		Name: ServerError, Traits: Outage,
		Cause: "429, 5xx, a redirect, or an answer that is over 4 MiB or not an API server's. Or the server " +
			"authenticates but cannot read",
		Fix: "Check the API server's health, etcd, and any load balancer",
	}}},

	{Name: "authentication", Headings: [3]string{"Reason", "Cause", "Fix"}, Rows: []Row{{
		Name:  ServerUntrusted,
		Cause: "The server's certificate is from another CA, for another name, or expired",
		Fix: "Correct the CA, `server` or `tls-server-name`, turn on TLS passthrough, or renew the certificate. After " +
			"a rebuilt cluster, join again",
	}, {
		Name: Unauthorized, See: replacing,
		Cause: "The server rejects the credential: an earlier cluster's, a missing intermediate, a stale token, or a " +
			"wrong clock",
		Fix: "If other nodes work, replace it, or check the token's mapping to a node",
	}, {
		Name:  Anonymous,
		Cause: "The server saw no credential, usually because a proxy terminates TLS",
		Fix:   "Turn on TLS passthrough in the proxy",
	}, {
		Name:  IdentityMismatch,
		Cause: "The credential is not that of `--node-name`, or the server saw another certificate than the one sent",
		Fix:   "Give the node its own credential, or turn on TLS passthrough",
	}, {
		Name: IdentityUnverified, Traits: Inconclusive | Untested, See: "design.md#how-a-credential-is-proved",
		Cause: "The server forbids every proof, as it does while it starts, or grants them all to anyone. Or the node's " +
			"name is needed and not known",
		Fix: "Bind `system:basic-user` to `system:authenticated` alone, or leave out the flag that needs the name",
	}, {
		Name: CredentialPluginFailed,
		Cause: "The exec plugin is missing, fails, hangs or prints no ExecCredential, or `--host-root` keeps it from " +
			"running",
		Fix: "Run its command by hand. Under `--host-root`, add `--chroot-plugin`",
	}}},

	{Name: "node", Headings: [3]string{"Reason", "Cause", "Fix"}, Rows: []Row{{
		Name:  KubeletNotRunning,
		Cause: "The kubelet is stopped, or in a crash loop",
		Fix:   "Remove the cause that `doctor` names, such as swap or a port in use, and start it",
	}, {
		Name:  "NodeNameMismatch",
		Cause: "The kubelet's name is not the one in its credential, as after a change of hostname",
		Fix:   "Restore the hostname, or set `--hostname-override`",
	}, {
		Name:  NodeNotRegistered,
		Cause: "The Node object does not exist, or the credential may not read it",
		Fix:   "Restart the kubelet, which registers only as it starts. For a 403, add `Node` to `--authorization-mode`",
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
		Cause: "`doctor` found no fault, but could not look at everything. Or `nodes` saw a sign of trouble that proves " +
			"no cause",
		Fix: "Repair what the message names, and leave out `--offline`. After `nodes`, run `doctor` on the node",
	}, {
		Name:  ServingCertificateNotReady,
		Cause: "There is no valid `kubelet-server-current.pem`",
		Fix:   "Set `serverTLSBootstrap: true`, and approve the kubelet's serving CSR",
	}, {
		Name:  "DiskUnusable",
		Cause: "A directory that pods need is full, out of inodes or read-only. Or a read hangs",
		Fix:   "Free disk space, or repair the disk or the mount",
	}, {
		Name:  RuntimeNotReady,
		Cause: "The container runtime is stopped or hangs, has its CRI turned off, or is at another endpoint",
		Fix:   "Restart it, or correct the setting that `doctor` names",
	}, {
		Name:  NodeUnderPressure,
		Cause: "The Node reports disk, memory or PID pressure, and so rejects new pods",
		Fix:   "Free disk space, memory or PIDs. By default, the condition lasts 5 minutes longer",
	}, {
		Name: PodsCannotStart,
		Cause: "Pod sandboxes fail for a cause that is the node's: the pause image, the network plugin, the cgroup " +
			"driver, or a missing file",
		Fix: "Restore or correct what `doctor` names. Pending pods then start by themselves",
	}, {
		Name: KubeletUnreachable, See: "doctor.md#kubelet-api",
		Cause: "The API server cannot connect to the kubelet, so `kubectl logs` and `exec` fail",
		Fix:   "Correct what `nodes` or `doctor` names: the port, a proxy, a certificate, a role or the Node's address",
	}, {
		Name: "ControlPlaneCertificateExpired", See: expired,
		Cause: "A certificate of a kubeadm control plane has expired, on disk or in a static pod that still uses the old " +
			"one",
		Fix: "`kubeadm certs renew all`, and restart the static pods",
	}, {
		Name: ControlPlaneDown, See: "doctor.md#control-plane",
		Cause: "A static pod of a kubeadm control plane fails for another cause, or etcd has no quorum. In `nodes`: " +
			"no scheduler or no controller manager works",
		Fix: "Correct what the message names, on the machine that it names",
	}}},

	{Name: "warnings", Headings: [3]string{"Warning", "Cause", "Fix"}, Rows: []Row{{
		Name: RenewalOverdue,
		Cause: "The certificate is past 90% of its lifetime. Where the distribution issues it, a lifetime counts as a " +
			"year at most",
		Fix: "Look for a pending CSR, and check `rotateCertificates`. On k3s and RKE2, restart the service",
	}, {
		Name:  NotRotating,
		Cause: "The kubeconfig does not name `kubelet-client-current.pem`, or that is not a symlink",
		Fix:   "Point the kubeconfig at the symlink, or make it one again",
	}, {
		Name: StoreCertificateRejected,
		Cause: "The kubeconfig's certificate is good, but the kubelet prefers the broken or rejected one in its pki " +
			"directory. `wait` tries that only with `--strict`",
		Fix: "Move the symlink away, and restart the kubelet",
	}, {
		Name: ClockSkew,
		Cause: "The node's clock is over a minute from the server's. It is `doctor`'s reason if that makes a good " +
			"certificate look out of date",
		Fix: "Check time synchronization on both",
	}, {
		Name:  InsecureServer,
		Cause: "`insecure-skip-tls-verify` is set",
		Fix:   "Name the cluster's CA instead",
	}, {
		Name:  NotANode,
		Cause: "The identity is not in `system:nodes`, or has a name that no node can have",
		Fix:   "Give the kubelet its own credential. With a kubeconfig of yours, use `kubelet-ready nodes`",
	}, {
		Name:  SeveralKubeconfigs,
		Cause: "More than one known location holds one",
		Fix:   "Name the kubelet's with `--kubeconfig`",
	}, {
		Name:  HeartbeatStale,
		Cause: "In a plain `check`: the credential works, but the node's Lease has expired",
		Fix:   "Run `kubelet-ready doctor`",
	}, {
		Name: BackendUnhealthy, Traits: Outage, See: "design.md#one-bad-backend",
		Cause: "A connection to the server failed and the next one worked, as with one bad API server behind a load " +
			"balancer",
		Fix: "Repair that API server, or take it out of the load balancer",
	}, {
		Name:  "KubeletConfigInvalid",
		Cause: "In `doctor`: the kubelet runs, and its configuration is now missing or is not valid YAML",
		Fix:   "Correct that file before the kubelet's next start",
	}, {
		Name:  "RotationOff",
		Cause: "In `doctor`: the kubeconfig names the rotating certificate, and `rotateCertificates` is off",
		Fix:   "Turn it on, and restart the kubelet",
	}, {
		Name:  "NodeClaimedElsewhere",
		Cause: "In `doctor`: the Lease is in date, and the Node's boot ID is another machine's",
		Fix:   "Stop the kubelet on the copy, and join that machine under its own name",
	}, {
		Name: RuntimeNotReady, See: "doctor.md#runtime",
		Cause: "In `doctor`: a changed configuration will fail at the next start of the kubelet or of containerd",
		Fix:   "Correct it before then",
	}, {
		Name: PodsCannotStart, See: "doctor.md#pods",
		Cause: "In `doctor` and `nodes`: a sign that sandboxes fail, without proof. Or no cloud controller manager has " +
			"initialized the Node",
		Fix: "Run `nodes NAME --start-pod`, which settles the first",
	}, {
		Name: PodNotDeleted, See: "nodes.md#start-a-pod",
		Cause: "`nodes --start-pod` could not delete its pod",
		Fix:   "Run the command that it prints",
	}, {
		Name: KubeletUnreachable, See: "doctor.md#kubelet-api",
		Cause: "In `doctor`: a sign that `kubectl logs` fails, without proof",
		Fix:   "Run `nodes NAME`, which settles it",
	}, {
		Name: ControlPlaneDown, See: "control-planes.md",
		Cause: "In `doctor`: a static pod, another control plane or the load balancer fails while the node still works. " +
			"Or a certificate on disk is from an untrusted CA",
		Fix: "Correct what the message names, on the machine that it names",
	}, {
		Name: ExpiresSoon, See: expired,
		Cause: "In `doctor` and `nodes`: a control plane's certificate, a CA or the `tlsCertFile` is about to expire, or " +
			"has. Or a static pod missed a renewal",
		Fix: "Renew it, and restart what uses it",
	}}},

	{Name: "bootstrap", Headings: [3]string{"State", "Will waiting help?", "Next step"}, Rows: []Row{{
		Name: "NoBootstrapKubeconfig", See: replacing,
		Cause: "Only while a distribution that issues certificates starts, or if a `kubeadm join` that gave up has left " +
			"a pending CSR",
		Fix: "Approve that CSR, or else replace the certificate",
	}, {
		Name:  "CredentialRejected",
		Cause: "No: the bootstrap token is wrong or has expired",
		Fix:   "Put a new token into the bootstrap kubeconfig, and restart the kubelet",
	}, {
		Name:  "RequestForbidden",
		Cause: "No: the bootstrap credential may not create a CSR",
		Fix:   "Bind `system:node-bootstrapper` to its group",
	}, {
		Name:  "NoRequest",
		Cause: "Only if the kubelet is about to start",
		Fix:   "Check that it runs, under that name",
	}, {
		Name:  "RequestPending",
		Cause: "Yes, once someone approves the CSR",
		Fix:   "Check the requester first, since anyone with a token can claim a node's name",
	}, {
		Name:  "RequestDenied",
		Cause: "No",
		Fix:   "Find out who denied the CSR, and why",
	}, {
		Name:  "RequestNotSigned",
		Cause: "Only if the signer is running, and has not failed on the CSR",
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
