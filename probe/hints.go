package probe

import (
	"cmp"
	"fmt"
)

const storeLink = "kubelet-client-current.pem"

const (
	hintMisplaced  = "the link's target is absolute: mount the node's directories at their own paths under one directory, and name that with --host-root"
	hintBrokenLink = "in a container, mount the target's directory too and check --host-root; on the node, restore the target or correct the link"
)

// fixedHints suit every node.
var fixedHints = map[Reason]string{
	Starting:               "wait for the server's answer",
	PermissionDenied:       "run as root (uid 0); do not loosen the mode of a key",
	NotAFile:               "check that the flag or the kubeconfig names the file itself; an empty directory in its place goes with rmdir, and pods should mount directories, never single files",
	FileTooLarge:           "no credential is that large: check that the path is right, and what wrote the file",
	FileUnreadable:         "check the disk and the kernel log (dmesg)",
	StaleMount:             "restart this container, which gives it a live mount",
	KubeconfigInvalid:      "correct the file or restore it from a backup; if it is empty, a starting kubelet may be about to fill it",
	NoCredentials:          "give that user the kubelet's client-certificate and client-key, a token or an exec plugin",
	CAInvalid:              "copy the cluster's CA certificate from a working node; in a container, mount its directory too",
	CertificateNotYetValid: "set the clock (timedatectl); keep the certificate, which needs no repair",
	ServerUnreachable:      "the credential is untested, not bad: check that the API server is up, and the route, DNS, firewall and proxy on the way",
	ServerError:            "the credential is untested, not bad: check the API server's health and log, and any load balancer before it",
	ServerUntrusted:        "compare the kubeconfig's CA with a working node's; if the cluster was rebuilt, join this node again",
	Anonymous:              "make the proxy or load balancer pass TLS through, or point the kubeconfig at the API server itself; check the server's --client-ca-file",
	IdentityMismatch:       "check --node-name; if it is right, this credential was copied from elsewhere and the node needs its own",
	IdentityUnverified:     "a starting server does this for a moment; if it lasts, let system:authenticated, and no one else, create self-subject reviews (the system:basic-user role)",
	CredentialPluginFailed: "run the kubeconfig's exec command by hand, as root, with the kubelet's environment",
	ServingCertificateNotReady: "the kubelet needs serverTLSBootstrap: true, and someone must approve its request: " +
		"kubectl get csr --field-selector spec.signerName=kubernetes.io/kubelet-serving",
	ClockSkew:          "check time synchronization on this node and on the control plane (timedatectl)",
	InsecureServer:     "replace insecure-skip-tls-verify with the cluster's certificate-authority",
	NotANode:           "give the kubelet a credential of its own: the user system:node:NAME in the group system:nodes",
	SeveralKubeconfigs: "name the one that the kubelet uses with --kubeconfig",
}

// A distribution is how a kubelet is run, where that is not as kubelet.service.
type distribution struct {
	restart string
	log     string
	// renew is set where the distribution issues certificates, not the kubelet.
	renew string
}

var distributions = map[string]distribution{
	"k3s":      {"systemctl restart k3s-agent, or k3s on a server", "journalctl -u 'k3s*'", "restart k3s, which renews its certificates as it starts (systemctl restart k3s-agent, or k3s on a server)"},
	"RKE2":     {"systemctl restart rke2-agent, or rke2-server", "/var/lib/rancher/rke2/agent/logs/kubelet.log", "restart RKE2, which renews its certificates as it starts (systemctl restart rke2-agent, or rke2-server)"},
	"RKE1":     {"docker restart kubelet", "docker logs kubelet", "issue new certificates with: rke cert rotate"},
	"MicroK8s": {"snap restart microk8s", "journalctl -u snap.microk8s.daemon-kubelite", "issue a new credential with microk8s refresh-certs, or join the node again"},
	"k0s":      {"systemctl restart k0sworker", "journalctl -u k0sworker", ""},
	"Talos":    {"talosctl service kubelet restart", "talosctl logs kubelet", ""},
}

func (f files) distribution() distribution {
	return cmp.Or(distributions[f.Distribution], distribution{restart: "systemctl restart kubelet", log: "journalctl -u kubelet"})
}

// hint returns the next step for this node.
func (e evidence) hint(found *fault) string {
	if hint := cmp.Or(found.hint, fixedHints[found.reason]); hint != "" {
		return hint
	}
	f, d := e.files, e.files.distribution()
	restart := fmt.Sprintf("restart the kubelet (%s)", d.restart)
	switch found.reason {
	case KubeconfigMissing:
		return "the kubelet writes it when the node joins; if it lies elsewhere use --kubeconfig, and in a container check the mounts and --host-root"
	case NodeNotRegistered, HeartbeatStale:
		return fmt.Sprintf("the credential works, so check that the kubelet is running and read its log (%s)", d.log)
	case RenewalOverdue:
		if f.Store == f.Client && d.renew == "" {
			return fmt.Sprintf("look for a pending request (kubectl get csr), check rotateCertificates, and read the kubelet's log (%s)", d.log)
		}
		return cmp.Or(d.renew, e.repoint(), "nothing renews this certificate: have a new one issued before it expires")
	case NotRotating:
		if f.Store == f.Client {
			return "rename the file to kubelet-client-DATE.pem, and make kubelet-client-current.pem a link to it"
		}
		return cmp.Or(e.repoint(), fmt.Sprintf("leave the kubeconfig as it is, since %s is not known to work for this node; the kubelet's log says whether it is in use (%s)", f.Store.CertPath, d.log))
	case StoreCertificateRejected:
		return fmt.Sprintf("keep the kubeconfig, which works; move %s aside and %s", f.Store.CertPath, restart)
	case SymlinkBroken:
		if f.Store == nil || f.Store != f.Client {
			return hintBrokenLink
		}
		return "in a container, mount the target's directory too; on the node, " + e.repair(found.reason, restart)
	case CertificateMissing:
		if found.noDirectory {
			return "in a container, check the mount of that directory and --host-root; on the node, " + e.repair(found.reason, restart)
		}
	case Unauthorized:
		if f.Client == nil {
			return "check that the token is current and that the cluster maps it to a node (on EKS, an access entry or aws-auth)"
		}
		return "if other nodes are refused too, the fault is the server's; if not, " + e.repair(found.reason, restart)
	}
	return e.repair(found.reason, restart)
}

// repoint advises the rotating link, if that is unused and there is reason to
// think that it works: the advice gives up the credential that is in use.
func (e evidence) repoint() string {
	f, store := e.files, cmp.Or(e.answer, &answer{}).store
	if f.Store == f.Client || !f.valid(f.Store, e.now) || !f.ours(f.Store) || store == rejected ||
		store == untried && !chainsToCA(f.Config, chainOf(f.Store.CertPEM)) {
		return ""
	}
	return fmt.Sprintf("point the kubeconfig at the link: keep a copy of %s, and in it set client-certificate and client-key to %s, in place of any -data fields", f.Path, f.Store.CertPath)
}

// repair says how to replace a bad client certificate. Without a bootstrap
// kubeconfig a kubelet cannot get another, so then nothing may be taken away.
func (e evidence) repair(reason Reason, restart string) string {
	f, d := e.files, e.files.distribution()
	switch repoint := e.repoint(); {
	case d.renew != "":
		return d.renew
	case repoint != "":
		return repoint + ", and " + restart
	case f.spareHelps(reason, e.now):
		return fmt.Sprintf("link to that one (ln -sfn %s %s), and if this check then passes, %s",
			shellWord(string(f.Spare.CertPath)), shellWord(string(f.CertDir.Join(storeLink))), restart)
	}

	// A kubelet asks for a new certificate only in place of a missing or expired one.
	if reason != CertificateMissing && reason != CertificateExpired {
		bad := f.Path
		if f.Store == f.Client {
			bad = f.Store.CertPath
		}
		restart = fmt.Sprintf("move %s aside and %s", bad, restart)
	}
	switch {
	case f.Bootstrap != "" && reason == CertificateMissing:
		return fmt.Sprintf("the kubelet writes it once its signing request is approved and signed: see kubectl get csr, and its log (%s)", d.log)
	case f.Bootstrap != "":
		return fmt.Sprintf("make sure that the credential in %s still works, then %s, which asks for a new certificate with it", f.Bootstrap, restart)
	case f.Distribution == "kubeadm":
		user := nodePrefix + "<this node's name>"
		if name := f.claimedNode(); name != "" {
			user = shellWord(nodePrefix + name)
		}
		return fmt.Sprintf("the kubelet has no bootstrap kubeconfig with which to get a new certificate, so: "+
			"(1) on a control-plane node, run: kubeadm kubeconfig user --org system:nodes --client-name %s "+
			"(2) save the output here as /etc/kubernetes/bootstrap-kubelet.conf, mode 0600, until the node works (3) only then %s", user, restart)
	}
	return "the kubelet has no bootstrap kubeconfig with which to get a new certificate: keep the files, and have the node's provisioner issue a new credential or replace the node"
}
