// Package standin is a loopback stand-in for kube-apiserver, for fast tests,
// faults and the demo. It answers only the requests that kubelet-ready makes.
package standin

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
)

// NodeName is the node that Server.Token authenticates as.
const NodeName = "node-1"

// Server is a stand-in that can be stopped and started again at one address.
type Server struct {
	URL string
	// CA signs the server's certificate and its clients'; ClientCA only clients'.
	CA, ClientCA          *testca.CA
	Token, BootstrapToken string
	// Requests and Connections count all that have come in.
	Requests, Connections atomic.Int64
	// Open counts the connections that have yet to close.
	Open atomic.Int64

	address          string
	serving, expired tls.Certificate
	handshakes       atomic.Int64
	clients          *x509.CertPool
	running          *http.Server
	stopped          chan struct{}

	mu      sync.Mutex
	state   State
	changed chan struct{}
}

// State is what a Server does.
type State struct {
	// Old forbids SelfSubjectReviews with 403, as Kubernetes 1.25 does.
	Old bool
	// OpenReviews lets a caller without credentials create access reviews, and
	// OpenDiscovery lets it read /api.
	OpenReviews, OpenDiscovery bool
	// DeadWebhook fails every review in admission.
	DeadWebhook bool
	// LendsIdentity is a front end that asks for no certificate, and passes each request on with the node's token.
	LendsIdentity bool
	// BadBackend makes the server a load balancer, which sends every third connection to such a backend.
	BadBackend Backend
	// NoHash leaves the certificate's hash out of a SelfSubjectReview.
	NoHash bool
	// Registered says whether the Node exists.
	Registered bool
	// NotReady, if set, is the message of the Node's Ready condition, which is then False.
	NotReady string
	// BootID and MachineID are those in the Node's status.
	BootID, MachineID string
	// Heartbeat is when the Lease was renewed, if it exists.
	Heartbeat time.Time
	// Pods holds the items of the list of pods, as JSON.
	Pods string
	// SigningRequests are listed in pages of PageSize, if that is set.
	SigningRequests []SigningRequest
	PageSize        int
	// Fault, if set, gets every request, and the ordinary handler to pass it to.
	Fault func(w http.ResponseWriter, r *http.Request, next http.Handler)
}

// A Backend is a way in which one server behind a load balancer fails.
type Backend string

// A dead backend's connections are closed at once, and those of a silent one are never answered. One that is failing
// ends the handshake with an internal error, and one that is dying closes the connection after it.
const (
	ExpiredBackend Backend = "expired"
	DeadBackend    Backend = "dead"
	SilentBackend  Backend = "silent"
	FailingBackend Backend = "failing"
	DyingBackend   Backend = "dying"
)

// Start returns a running Server. It panics if it cannot listen.
func Start() *Server {
	return start(testca.New("kubernetes"), testca.New("kubernetes-clients"), rand.Text(), rand.Text())
}

// Twin returns another running server of the same cluster.
func (s *Server) Twin() *Server { return start(s.CA, s.ClientCA, s.Token, s.BootstrapToken) }

func start(ca, clientCA *testca.CA, token, bootstrapToken string) *Server {
	s := &Server{
		CA:             ca,
		ClientCA:       clientCA,
		Token:          token,
		BootstrapToken: bootstrapToken,
		clients:        x509.NewCertPool(),
		changed:        make(chan struct{}),
	}
	s.clients.AddCert(s.CA.Leaf)
	s.clients.AddCert(s.ClientCA.Leaf)

	// On an address of its own, no other socket takes the port while the server is stopped.
	ip := net.IP{127, 0, 0, 1}
	if runtime.GOOS == "linux" {
		_, _ = rand.Read(ip[1:3])
		ip[3] = 2
	}
	s.address = net.JoinHostPort(ip.String(), "0")
	spec := testca.Spec{Name: "stand-in", Hosts: []string{ip.String(), "localhost"}}
	s.serving, s.expired = s.CA.Issue(spec).TLS(), s.CA.Issue(spec.Valid(-2*time.Hour, -time.Hour)).TLS()
	s.Restart()
	s.URL = "https://" + s.address
	return s
}

// Restart listens again, after Stop.
func (s *Server) Restart() {
	if s.running != nil {
		return
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", s.address)
	if err != nil {
		panic(fmt.Errorf("stand-in server: %w", err))
	}
	s.address = listener.Addr().String()
	listener = tls.NewListener(listener, &tls.Config{GetConfigForClient: s.tlsConfig})
	server := &http.Server{
		Handler:           http.HandlerFunc(s.serve),
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0),
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				s.Connections.Add(1)
				s.Open.Add(1)
			case http.StateClosed, http.StateHijacked:
				s.Open.Add(-1)
			}
		},
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = server.Serve(listener)
	}()
	s.running, s.stopped = server, done
}

// tlsConfig takes any certificate in the handshake, as the real server does. It is judged for each request.
func (s *Server) tlsConfig(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	config := &tls.Config{Certificates: []tls.Certificate{s.serving}, ClientAuth: tls.RequestClientCert}
	state, _ := s.current()
	if state.LendsIdentity {
		config.ClientAuth = tls.NoClientCert
	}
	if state.BadBackend == "" || s.handshakes.Add(1)%3 != 1 {
		return config, nil
	}
	switch state.BadBackend {
	case ExpiredBackend:
		config.Certificates = []tls.Certificate{s.expired}
	case SilentBackend:
		_, _ = io.Copy(io.Discard, hello.Conn)
	case FailingBackend:
		return nil, errors.New("this backend fails")
	case DyingBackend:
		config.VerifyConnection = func(tls.ConnectionState) error { return hello.Conn.Close() }
	case DeadBackend:
		_ = hello.Conn.Close()
	}
	return config, nil
}

// Stop closes the port and every connection.
func (s *Server) Stop() {
	if s.running == nil {
		return
	}
	_ = s.running.Close()
	<-s.stopped
	s.running = nil
	// A child that another test is just starting can hold the socket until its exec.
	for range 1000 {
		conn, err := new(net.Dialer).DialContext(context.Background(), "tcp", s.address)
		if errors.Is(err, syscall.ECONNREFUSED) {
			return
		} else if err == nil {
			_ = conn.Close()
		}
		time.Sleep(time.Millisecond)
	}
}

// Change edits the state.
func (s *Server) Change(edit func(*State)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit(&s.state)
	close(s.changed)
	s.changed = make(chan struct{})
}

// Fail answers every request with h, or as usual again if h is nil.
func (s *Server) Fail(h http.HandlerFunc) {
	s.Change(func(state *State) {
		state.Fault = nil
		if h != nil {
			state.Fault = func(w http.ResponseWriter, r *http.Request, _ http.Handler) { h(w, r) }
		}
	})
}

func (s *Server) current() (State, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state, s.changed
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	s.Requests.Add(1)
	body, _ := io.ReadAll(r.Body) // Until then, net/http does not notice a client leave.
	r.Body = io.NopCloser(bytes.NewReader(body))
	if state, _ := s.current(); state.Fault != nil {
		state.Fault(w, r, http.HandlerFunc(s.api))
	} else {
		s.api(w, r)
	}
}

// Hang answers nothing until the client leaves.
func Hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// Stream sends head, and then chunk after chunk until the client leaves.
func Stream(head, chunk string, pause time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer func() { _ = conn.Close() }()
		for _, err := io.WriteString(conn, head); err == nil; time.Sleep(pause) {
			_, err = io.WriteString(conn, chunk)
		}
	}
}

// Reply answers with the given status and body.
func Reply(code int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body)
	}
}
