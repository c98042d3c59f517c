package controlplane

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/check"
	"github.com/kubelet-ready/kubelet-ready/internal/etcd"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
)

// Cluster holds the answers of this machine's etcd and API server, of the other members, and of the shared endpoint.
// What was not asked is zero.
type Cluster struct {
	Etcd    check.Fact[*etcd.State]
	Members check.Fact[[]etcd.Member]
	// Peers has the machine of each other member.
	Peers []Peer
	// Own is this machine's API server, and Shared whichever answers at the address in admin.conf.
	Own, Shared *Server
}

// A Peer is another control plane.
type Peer struct {
	Address string
	// Member is nil if only its API server is known.
	Member *etcd.Member
	// Shown is the certificate at that member's peer port, or nil if it did not answer.
	Shown *x509.Certificate
	// Server is nil if the address of its API server is not known.
	Server *Server
}

// A Server is an API server that was asked for /readyz, without a credential.
type Server struct {
	URL         string
	Err         error
	Certificate *x509.Certificate
}

// Serves reports whether the server is ready, as far as it tells a stranger. It is false for nil.
func (s *Server) Serves() bool { return s != nil && (s.Err == nil || s.fails(kube.Rejected)) }

// IsDown reports whether the server is known to be of no use to any client. It is false for nil.
func (s *Server) IsDown() bool { return s.fails(kube.Unreachable, kube.BadAnswer, kube.OutOfDate) }

func (s *Server) fails(kinds ...kube.Kind) bool {
	return s != nil && slices.Contains(kinds, kube.KindOf(s.Err))
}

// AskCluster fills in Cluster, within check.AnswerTime.
func (f *Facts) AskCluster(ctx context.Context) {
	if f.Files == nil || f.Kubelet.Credential.Files.Options.Offline {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, check.AnswerTime)
	defer cancel()
	var asking sync.WaitGroup
	asking.Go(func() { f.Cluster.Own = f.askServerAt(ctx, f.ownServerAddress()) })
	if f.Files.Endpoint != "" {
		asking.Go(func() {
			config := credential.WithProxyOf(&rest.Config{Host: f.Files.Endpoint}, f.Kubelet.Credential.Files.Sent.Environment())
			f.Cluster.Shared = f.ping(ctx, config)
		})
	}
	if f.Files.Pod(Etcd).Flags != nil {
		asking.Go(func() { f.askEtcd(ctx) })
	}
	asking.Wait()
}

func (f *Facts) ownServerAddress() string {
	if bound, err := netip.ParseAddr(f.Files.Pod(APIServer).Flags["bind-address"]); err == nil && !bound.IsUnspecified() {
		return bound.String()
	}
	return "127.0.0.1"
}

func (f *Facts) serverURLAt(address string) string {
	return "https://" + net.JoinHostPort(address, cmp.Or(f.Files.Pod(APIServer).Flags["secure-port"], "6443"))
}

// askServerAt goes straight to one API server, so it uses no proxy and tries no other backend.
func (f *Facts) askServerAt(ctx context.Context, address string) *Server {
	config := &rest.Config{Host: f.serverURLAt(address), TLSClientConfig: rest.TLSClientConfig{ServerName: "kubernetes"}}
	return f.ping(kube.ExpectFailure(ctx, kube.BackendDown), credential.WithProxyOf(config, nil))
}

func (f *Facts) ping(ctx context.Context, config *rest.Config) *Server {
	config.CAData = f.Files.CA
	client, err := kube.NewClient(config)
	if err != nil {
		return nil
	}
	defer client.Close()
	err = client.Ping(ctx)
	return &Server{URL: client.String(), Err: err, Certificate: client.ServerCertificate()}
}

// errNotOffered is for an etcd that lacks a flag or a file by which doctor asks it. kubeadm sets all of those up.
var errNotOffered = errors.New("it is not set up for that")

// askEtcd is the one place where a key of the control plane is read. That key is used toward this machine's etcd alone.
func (f *Facts) askEtcd(ctx context.Context) {
	p := f.Files.Pod(Etcd)
	healthCheck, healthCheckErr := readHealthCheckCredential(p)
	var asking sync.WaitGroup
	asking.Go(func() { f.Cluster.Etcd = check.Read(awaitLeader(ctx, f.ownURL(p, "listen-metrics-urls"), healthCheck)) })
	defer asking.Wait()

	peerURL := f.ownURL(p, "listen-peer-urls")
	f.Cluster.Members.Err = healthCheckErr
	if peerURL == "" || p.Flags["peer-cert-allowed-cn"]+p.Flags["peer-cert-allowed-hostname"] != "" {
		f.Cluster.Members.Err = errNotOffered
	}
	if f.Cluster.Members.Err != nil {
		return
	}
	// The other half of the time is the peers'.
	listing, cancel := context.WithTimeout(ctx, check.AnswerTime/2)
	defer cancel()
	f.Cluster.Members = check.Read(etcd.ListMembers(listing, peerURL, healthCheck))
	f.Cluster.Peers = f.askPeers(ctx, f.Cluster.Members.Value)
}

func readHealthCheckCredential(p Pod) (*tls.Config, error) {
	ca := p.fileOf("peer-trusted-ca-file")
	pair := path.Join(path.Dir(ca), healthCheckName)
	if ca == "" || host.Local.Lacks(pair+".crt") {
		return nil, errNotOffered
	}
	caPEM, caErr := host.Local.ReadFile(ca)
	certPEM, certErr := host.Local.ReadFile(pair + ".crt")
	keyPEM, keyErr := host.Local.ReadFile(pair + ".key")
	if err := cmp.Or(caErr, certErr, keyErr); err != nil {
		return nil, err
	}
	config, err := etcd.Credential(caPEM, certPEM, keyPEM)
	if err != nil {
		return nil, fmt.Errorf("%s.crt and its key cannot be used: %w", pair, err)
	}
	return config, nil
}

// ownURL returns the first URL in one of etcd's flags that leads to this machine, or "".
func (f *Facts) ownURL(p Pod, flag string) string {
	for listed := range strings.SplitSeq(p.Flags[flag], ",") {
		u, err := url.Parse(listed)
		if err != nil {
			continue
		}
		name := u.Hostname()
		if address, _ := netip.ParseAddr(name); name == "localhost" || address.IsUnspecified() || address.IsLoopback() {
			name = "localhost"
		} else if !f.Kubelet.Host.HasAddress(name) {
			continue
		}
		return u.Scheme + "://" + net.JoinHostPort(name, u.Port())
	}
	return ""
}

// awaitLeader asks again while there is no leader and time is left, since an election takes a second or two.
func awaitLeader(ctx context.Context, metricsURL string, healthCheck *tls.Config) (*etcd.State, error) {
	if metricsURL == "" {
		return nil, errNotOffered
	}
	state, err := etcd.ReadState(ctx, metricsURL, healthCheck)
	for err == nil && !state.HasLeader {
		select {
		case <-ctx.Done():
			return state, nil
		case <-time.After(250 * time.Millisecond):
		}
		if newer, err := etcd.ReadState(ctx, metricsURL, healthCheck); err == nil {
			state = newer
		}
	}
	return state, err
}

func (f *Facts) askPeers(ctx context.Context, members []etcd.Member) []Peer {
	own := f.Files.Pod(Etcd).Flags["initial-advertise-peer-urls"]
	// kubeadm gives etcd and the API server one address. If this machine differs, the others may too.
	sharesAddress := hostOf(own) == f.advertisedAddress()
	peers := make([]Peer, 0, len(members))
	var asking sync.WaitGroup
	for _, member := range members {
		u, err := url.Parse(member.PeerURLs[0])
		if err != nil || slices.Contains(strings.Split(own, ","), member.PeerURLs[0]) {
			continue
		}
		peers = append(peers, Peer{Address: u.Hostname(), Member: &member})
		peer := &peers[len(peers)-1]
		asking.Go(func() { peer.Shown = etcd.ShakeHands(ctx, u) })
		if sharesAddress {
			asking.Go(func() { peer.Server = f.askServerAt(ctx, peer.Address) })
		}
	}
	asking.Wait()
	slices.SortFunc(peers, func(a, b Peer) int { return strings.Compare(a.String(), b.String()) })
	return peers
}

func hostOf(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return u.Hostname()
}

// AskServer fills in Listed, IsListed and LacksKubeletRole, as far as those can be told. It asks the listed servers
// itself, since it runs beside AskCluster, which finds no peer where etcd is external or down.
func (f *Facts) AskServer(ctx context.Context) {
	if f.Files == nil || !f.Kubelet.Credential.LeaseIsInDate() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, credential.ExtrasTimeout)
	defer cancel()
	client, failed := f.Kubelet.Credential.Connect(ctx)
	if failed != nil {
		return
	}
	defer client.Close()
	addresses, _ := client.Servers(ctx)
	f.askKubeletRole(ctx, client)
	own := f.advertisedAddress()
	for _, address := range addresses {
		if isOwn := address == own || (own == "" && f.Kubelet.Host.HasAddress(address)); !isOwn {
			f.Listed = append(f.Listed, Peer{Address: address})
		}
	}
	f.IsListed = len(f.Listed) < len(addresses)
	if f.Kubelet.Process.Value == nil { // This may be a container, whose network is not the node's.
		return
	}
	var asking sync.WaitGroup
	for i := range f.Listed {
		asking.Go(func() { f.Listed[i].Server = f.askServerAt(ctx, f.Listed[i].Address) })
	}
	asking.Wait()
}
