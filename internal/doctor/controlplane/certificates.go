package controlplane

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
)

// Need says what fails once a certificate has expired.
type Need int

const (
	// ForExtras is for a certificate without which pods still start.
	ForExtras Need = iota
	// ForConnecting is for one that is checked only when a connection is made. Old connections go on.
	ForConnecting
	// ForWorking is for one whose expiry stops the control plane at once.
	ForWorking
)

// Certificate is one that a control plane uses.
type Certificate struct {
	*x509.Certificate
	// File holds it. InKubeconfig is set if that is a kubeconfig.
	File         string
	InKubeconfig bool
	// Written is when File was last written.
	Written time.Time
	// Pod is the name of the first pod that uses it. It is empty for a certificate that no pod uses.
	Pod  string
	Need Need
	// ReadOnce is set if that pod does not notice a new file.
	ReadOnce bool
	// IsEtcdCA is set if this machine's etcd knows its clients or its peers by it.
	IsEtcdCA bool
	// Renewable is set if kubeadm certs renew replaces it. MissingKey is the CA's key, if only its lack prevents that.
	Renewable  bool
	MissingKey string
	// RejectedBy is set for a client's certificate whose issuer is not in that file of its server's CAs.
	RejectedBy string

	// trustedBy holds the files of CAs of which one has to be its issuer, with its server's first.
	trustedBy []string
}

// A use is a flag that names a certificate or a kubeconfig.
type use struct {
	pod, flag      string
	need           Need
	isCA, readOnce bool
}

var uses = []use{
	{pod: APIServer, flag: "tls-cert-file", need: ForWorking},
	{pod: APIServer, flag: "kubelet-client-certificate", need: ForWorking, readOnce: true},
	{pod: APIServer, flag: "etcd-certfile", need: ForConnecting},
	{pod: APIServer, flag: "proxy-client-cert-file"},
	{pod: APIServer, flag: "client-ca-file", need: ForWorking, isCA: true},
	{pod: APIServer, flag: "etcd-cafile", need: ForConnecting, isCA: true},
	{pod: APIServer, flag: "kubelet-certificate-authority", need: ForConnecting, isCA: true},
	{pod: APIServer, flag: "requestheader-client-ca-file", isCA: true},
	{pod: Etcd, flag: "cert-file", need: ForConnecting},
	{pod: Etcd, flag: "peer-cert-file", need: ForConnecting},
	{pod: Etcd, flag: "trusted-ca-file", need: ForConnecting, isCA: true},
	{pod: Etcd, flag: "peer-trusted-ca-file", need: ForConnecting, isCA: true},
	{pod: ControllerManager, flag: "cluster-signing-cert-file", isCA: true},
	{pod: ControllerManager, flag: "tls-cert-file"},
	{pod: Scheduler, flag: "tls-cert-file"},
}

// signers holds the CA of each file that kubeadm renews. The names of certificates start from its --cert-dir.
var signers = map[string]string{
	"apiserver.crt": "ca", "apiserver-kubelet-client.crt": "ca", "front-proxy-client.crt": "front-proxy-ca",
	"apiserver-etcd-client.crt": "etcd/ca", "etcd/server.crt": "etcd/ca", "etcd/peer.crt": "etcd/ca",
	"etcd/healthcheck-client.crt": "etcd/ca",
	AdminKubeconfig:               "ca", superAdminKubeconfig: "ca",
	"/etc/kubernetes/controller-manager.conf": "ca", "/etc/kubernetes/scheduler.conf": "ca",
}

const superAdminKubeconfig = "/etc/kubernetes/super-admin.conf"

func (c *Files) readCertificates(m host.Machine, kubeletClientCA string) {
	c.CertDir = CertDir
	server := c.Pod(APIServer)
	if file := server.fileOf("service-account-key-file"); path.Base(file) == "sa.pub" {
		c.CertDir = path.Dir(file)
	}
	c.HasCAKey = m.IsFile(c.CertDir + "/ca.key")

	ca, _ := m.ReadFile(c.CertDir + "/ca.crt") // Without it, no API server is known to work.
	c.CA = []byte(ca)

	etcdCAs := []string{c.Pod(Etcd).fileOf("trusted-ca-file"), c.Pod(Etcd).fileOf("peer-trusted-ca-file")}
	clientCA := server.fileOf("client-ca-file")
	trustedBy := map[string][]string{
		// If the cluster's own CA has issued this one, it is the kubelet's file that is wrong.
		"kubelet-client-certificate": {kubeletClientCA, clientCA},
		"etcd-certfile":              etcdCAs[:1],
		"proxy-client-cert-file":     {server.fileOf("requestheader-client-ca-file")},
	}
	for _, u := range uses {
		cert := Certificate{Pod: u.pod, Need: u.need, ReadOnce: u.readOnce, trustedBy: trustedBy[u.flag]}
		cert.File = c.Pod(u.pod).fileOf(u.flag)
		cert.IsEtcdCA = slices.Contains(etcdCAs, cert.File)
		c.addFile(m, cert, u.isCA)
	}
	if file := path.Join(path.Dir(etcdCAs[1]), healthCheckName+".crt"); etcdCAs[1] != "" && m.IsFile(file) {
		c.addFile(m, Certificate{File: file}, false)
	}
	for _, p := range []Pod{c.Pod(ControllerManager), c.Pod(Scheduler)} {
		// A scheduler may have its --kubeconfig in a configuration file. kubeadm gives the other flag the same one.
		file := cmp.Or(p.Flags["kubeconfig"], p.Flags["authentication-kubeconfig"])
		client := Certificate{Pod: p.Name, Need: ForWorking, ReadOnce: true, trustedBy: []string{clientCA}}
		c.addKubeconfig(m, client, file, p.onHost)
	}
	for _, file := range []string{AdminKubeconfig, superAdminKubeconfig} {
		if m.IsFile(file) {
			c.addKubeconfig(m, Certificate{trustedBy: []string{clientCA}}, file, path.Clean)
		}
	}
}

func (c *Files) addFile(m host.Machine, cert Certificate, isCA bool) {
	if cert.File == "" {
		return
	}
	text, err := m.ReadFile(cert.File)
	if err != nil {
		c.Unread = append(c.Unread, err)
		return
	}
	c.add(m, cert, []byte(text), isCA)
}

// addKubeconfig adds the client certificate and the CA of a kubeconfig. onHost translates its path and those in it.
func (c *Files) addKubeconfig(m host.Machine, client Certificate, file string, onHost func(string) string) {
	client.File, client.InKubeconfig = onHost(file), true
	if client.File == "" {
		return
	}
	text, err := m.ReadFile(client.File)
	if tooLarge := kube.CheckYAMLSize([]byte(text)); tooLarge != nil {
		err = fmt.Errorf("%s %w", client.File, tooLarge)
	}
	if err != nil {
		c.Unread = append(c.Unread, err)
		return
	}
	config, err := clientcmd.Load([]byte(text))
	if err != nil || config.Contexts[config.CurrentContext] == nil {
		c.Unread = append(c.Unread, fmt.Errorf("%s is not a valid kubeconfig", client.File))
		return
	}
	addField := func(cert Certificate, data []byte, name string, isCA bool) {
		switch {
		case len(data) > 0:
			c.add(m, cert, data, isCA)
		case kube.LooksLikeData(name):
			c.Unread = append(c.Unread, fmt.Errorf("%s has data where the name of a file belongs", client.File))
		case name != "":
			if !path.IsAbs(name) {
				name = path.Join(path.Dir(file), name)
			}
			cert.File, cert.InKubeconfig = onHost(name), false
			c.addFile(m, cert, isCA)
		}
	}
	current := config.Contexts[config.CurrentContext]
	if user := config.AuthInfos[current.AuthInfo]; user != nil {
		addField(client, user.ClientCertificateData, user.ClientCertificate, false)
	}
	if cluster := config.Clusters[current.Cluster]; cluster != nil {
		if file == AdminKubeconfig && cluster.ProxyURL == "" {
			c.Endpoint = cluster.Server
		}
		ca := client
		ca.Need = min(client.Need, ForConnecting)
		addField(ca, cluster.CertificateAuthorityData, cluster.CertificateAuthority, true)
	}
}

func (c *Files) add(m host.Machine, cert Certificate, certPEM []byte, isCA bool) {
	cert.Certificate = kube.Leaf(certPEM)
	if isCA {
		cert.Certificate = kube.Authority(certPEM, nil)
	}
	if cert.Certificate == nil {
		c.Unread = append(c.Unread, fmt.Errorf("%s holds no certificate", cert.File))
		return
	}
	if slices.ContainsFunc(c.Certificates, func(known Certificate) bool { return known.Equal(cert.Certificate) }) {
		return
	}
	cert.Written = m.Changed(cert.File)
	if !isCA && isFromNone(m, cert.trustedBy, certPEM) {
		cert.RejectedBy = cert.trustedBy[0]
	}
	// kubeadm also puts the current CA into each kubeconfig that it renews.
	if signer := signers[strings.TrimPrefix(cert.File, c.CertDir+"/")]; signer != "" {
		key := path.Join(c.CertDir, signer+".key")
		if cert.Renewable = m.IsFile(key); !cert.Renewable {
			cert.MissingKey = key
		}
	}
	c.Certificates = append(c.Certificates, cert)
}

// isFromNone reports whether all those files hold CAs, and none of them has issued the certificate.
func isFromNone(m host.Machine, caFiles []string, certPEM []byte) bool {
	for _, file := range caFiles {
		text, _ := m.ReadFile(file) // One that cannot be read holds no CA.
		if kube.Leaf([]byte(text)) == nil || kube.ChainsTo([]byte(text), certPEM) {
			return false
		}
	}
	return len(caFiles) > 0
}

// RenewableNames returns kubeadm's names for the certificates that it can renew.
func (c *Files) RenewableNames() (names []string) {
	for _, cert := range c.Certificates {
		switch {
		case !cert.Renewable:
		case cert.InKubeconfig:
			names = append(names, path.Base(cert.File))
		default:
			file := strings.TrimPrefix(cert.File, c.CertDir+"/")
			names = append(names, strings.ReplaceAll(strings.TrimSuffix(file, ".crt"), "/", "-"))
		}
	}
	return slices.Compact(names)
}
