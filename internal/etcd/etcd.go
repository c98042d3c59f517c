// Package etcd asks an etcd member about its cluster, and reads none of its data. It uses the member's peer port and
// its metrics, since the client port of a member that starts without a quorum does not answer.
package etcd

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
)

// ID identifies a member.
type ID uint64

// String returns the ID as etcdctl and the metrics write it.
func (id ID) String() string { return strconv.FormatUint(uint64(id), 16) }

// Member is one member of a cluster. Its Name is empty until it has started for the first time.
type Member struct {
	ID        ID
	Name      string
	PeerURLs  []string
	IsLearner bool
}

// State is a member's own view of its cluster.
type State struct {
	// Connected holds the IDs of the members to which it has a connection.
	Connected []string
	HasLeader bool
}

const (
	maxAnswer  = 4 << 20
	maxMembers = 32
)

// ReadState reads the metrics at one of a member's --listen-metrics-urls.
func ReadState(ctx context.Context, metricsURL string, credential *tls.Config) (*State, error) {
	metrics, err := get(ctx, metricsURL+"/metrics", credential)
	if err != nil {
		return nil, err
	}
	values := func(pattern string) (found []string) {
		for _, match := range regexp.MustCompile(`(?m)^`+pattern+`$`).FindAllSubmatch(metrics, maxMembers) {
			found = append(found, string(match[1]))
		}
		return found
	}
	hasLeader := values(`etcd_server_has_leader ([01])`)
	if hasLeader == nil {
		return nil, errors.New("its answer is not etcd's metrics")
	}
	connected := values(`etcd_network_active_peers\{.*Remote="(\w+)"\} [1-9]`)
	return &State{Connected: connected, HasLeader: hasLeader[0] == "1"}, nil
}

// ListMembers asks the member at that peer URL, as a member does that joins it.
func ListMembers(ctx context.Context, peerURL string, credential *tls.Config) (members []Member, _ error) {
	answer, err := get(ctx, peerURL+"/members", credential)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(answer, &members)
	lacksURL := func(m Member) bool { return len(m.PeerURLs) == 0 }
	if err != nil || len(members) == 0 || len(members) > maxMembers || slices.ContainsFunc(members, lacksURL) {
		return nil, errors.New("its answer is not a list of members")
	}
	return members, nil
}

// Credential returns the TLS settings of a client that trusts those CAs, and shows that certificate.
func Credential(caPEM, certPEM, keyPEM string) (*tls.Config, error) {
	pair, err := tls.X509KeyPair([]byte(certPEM), []byte(keyPEM))
	if err != nil {
		return nil, errors.New("they are not a certificate and its key") // Go's error can quote the files.
	}
	config := &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{pair}}
	config.RootCAs.AppendCertsFromPEM([]byte(caPEM))
	return config, nil
}

// get uses no proxy, and follows no redirect.
func get(ctx context.Context, address string, credential *tls.Config) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, errors.New("that is not a valid URL")
	}
	transport := &http.Transport{TLSClientConfig: credential, DisableKeepAlives: true, DisableCompression: true}
	defer transport.CloseIdleConnections()
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered with the status %d", response.StatusCode)
	}
	return io.ReadAll(io.LimitReader(response.Body, maxAnswer))
}

// ShakeHands returns the certificate that a member shows at its peer URL, or nil if it does not answer. It sends no
// credential and no request, and verifies nothing.
func ShakeHands(ctx context.Context, peerURL *url.URL) (shown *x509.Certificate) {
	dialer := tls.Dialer{Config: &tls.Config{
		InsecureSkipVerify: true,
		// The member goes on to reject a caller that has no certificate.
		VerifyConnection: func(state tls.ConnectionState) error {
			shown = state.PeerCertificates[0]
			return nil
		},
	}}
	if conn, err := dialer.DialContext(ctx, "tcp", peerURL.Host); err == nil {
		_ = conn.Close()
	}
	return shown
}
