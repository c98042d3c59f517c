package standin

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"
)

type user struct {
	Username string              `json:"username"`
	Groups   []string            `json:"groups"`
	Extra    map[string][]string `json:"extra,omitempty"`
}

const anonymous = "system:anonymous"

func (s *Server) authenticate(r *http.Request) (user, bool) {
	chain, header := r.TLS.PeerCertificates, r.Header.Get("Authorization")
	if len(chain) > 0 {
		options := x509.VerifyOptions{
			Roots:         s.clients,
			Intermediates: x509.NewCertPool(),
			KeyUsages:     []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		}
		for _, cert := range chain[1:] {
			options.Intermediates.AddCert(cert)
		}
		if _, err := chain[0].Verify(options); err == nil {
			id := fmt.Sprintf("X509SHA256=%x", sha256.Sum256(chain[0].Raw))
			extra := map[string][]string{"authentication.kubernetes.io/credential-id": {id}}
			return user{chain[0].Subject.CommonName, chain[0].Subject.Organization, extra}, true
		}
	}
	switch strings.TrimSpace(header) {
	case "Bearer " + s.Token:
		return user{Username: "system:node:" + NodeName, Groups: []string{"system:nodes"}}, true
	case "Bearer " + s.BootstrapToken:
		return user{Username: "system:bootstrap:abcdef", Groups: []string{"system:bootstrappers"}}, true
	}
	return user{Username: anonymous}, len(chain) == 0 && !strings.HasPrefix(header, "Bearer ")
}

func (s *Server) api(w http.ResponseWriter, r *http.Request) {
	state, _ := s.current()
	if state.LendsIdentity && len(r.TLS.PeerCertificates) == 0 {
		r.Header.Set("Authorization", "Bearer "+s.Token)
	}
	who, ok := s.authenticate(r)
	if state.NoHash {
		who.Extra = nil
	}
	w.Header().Set("Content-Type", "application/json")
	resource, parent := path.Base(r.URL.Path), path.Base(path.Dir(r.URL.Path))
	switch {
	case !ok:
		Status(http.StatusUnauthorized, "Unauthorized")(w, r)
	case resource == "readyz":
		_, _ = fmt.Fprint(w, "ok")
	case !state.allows(who, r):
		Status(http.StatusForbidden, fmt.Sprintf("forbidden: User %q cannot use %s", who.Username, resource))(w, r)
	case r.Method == http.MethodPost && state.DeadWebhook:
		Status(http.StatusInternalServerError, "Internal error occurred: failed calling webhook")(w, r)
	case resource == "api":
		_, _ = fmt.Fprint(w, `{"kind":"APIVersions"}`)
	case resource == "selfsubjectreviews":
		w.WriteHeader(http.StatusCreated)
		const review = `{"apiVersion":"authentication.k8s.io/v1","kind":"SelfSubjectReview","status":{"userInfo":%s}}`
		_, _ = fmt.Fprintf(w, review, encode(who))
	case resource == "selfsubjectaccessreviews":
		w.WriteHeader(http.StatusCreated)
		const review = `{"apiVersion":"authorization.k8s.io/v1","kind":"SelfSubjectAccessReview","status":{"allowed":%t}}`
		_, _ = fmt.Fprintf(w, review, who.Username != anonymous)
	case resource == "nodes" && r.URL.Query().Has("watch"):
		s.watchNode(w, r)
	case parent == "nodes" && state.Registered:
		_, _ = fmt.Fprint(w, state.node())
	case parent == "leases" && !state.Heartbeat.IsZero():
		_, _ = fmt.Fprintf(w, `{"kind":"Lease","spec":{"leaseDurationSeconds":40,"renewTime":%s}}`, encode(state.Heartbeat))
	case resource == "pods":
		_, _ = fmt.Fprintf(w, `{"items":[%s]}`, state.Pods)
	case resource == "certificatesigningrequests":
		s.listRequests(w, r, state)
	default:
		Status(http.StatusNotFound, "not found")(w, r)
	}
}

func (s State) allows(who user, r *http.Request) bool {
	switch resource := path.Base(r.URL.Path); {
	case r.Header.Get("Impersonate-User") != "", resource == "whoami", resource == "selfsubjectreviews" && s.Old:
		return false
	case resource == "selfsubjectaccessreviews" && s.OpenReviews, resource == "api" && s.OpenDiscovery:
		return true
	}
	return who.Username != anonymous
}

// Status answers with a failure in the API's form.
func Status(code int, message string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(code)
		_, _ = fmt.Fprintf(w, `{"apiVersion":"v1","kind":"Status","status":"Failure","code":%d,"message":%s}`,
			code, encode(message))
	}
}

func (s State) node() string {
	ready := map[bool]string{true: "True", false: "False"}[s.NotReady == ""]
	const node = `{"kind":"Node","status":{"nodeInfo":{"bootID":%q,"machineID":%q},` +
		`"conditions":[{"type":"Ready","status":%q,"message":%s}]}}`
	return fmt.Sprintf(node, s.BootID, s.MachineID, ready, encode(s.NotReady))
}

func (s *Server) watchNode(w http.ResponseWriter, r *http.Request) {
	for {
		state, changed := s.current()
		if state.Registered {
			_, _ = fmt.Fprintf(w, `{"type":"ADDED","object":%s}`, state.node())
		}
		_ = http.NewResponseController(w).Flush()
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		}
	}
}

// SigningRequest is a CertificateSigningRequest for the node of that name.
type SigningRequest struct {
	Name, Node, Requester string
	Age                   time.Duration
	Conditions            []string
	Signed                bool
}

func (s *Server) listRequests(w http.ResponseWriter, r *http.Request, state State) {
	start, _ := strconv.Atoi(r.URL.Query().Get("continue"))
	page, next := state.SigningRequests[start:], ""
	if state.PageSize > 0 && len(page) > state.PageSize {
		page, next = page[:state.PageSize], strconv.Itoa(start+state.PageSize)
	}
	var items []string
	for _, request := range page {
		subject := pkix.Name{CommonName: "system:node:" + request.Node}
		der, _ := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: subject}, s.CA.Signer)
		var conditions []map[string]string
		for _, condition := range request.Conditions {
			conditions = append(conditions, map[string]string{"type": condition, "status": "True"})
		}
		var certificate []byte
		if request.Signed {
			certificate = s.CA.Cert
		}
		const item = `{"metadata":{"name":%s,"creationTimestamp":%s},` +
			`"spec":{"username":%s,"request":%s},` +
			`"status":{"conditions":%s,"certificate":%s}}`
		created := time.Now().Add(-request.Age).Truncate(time.Second)
		requestPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der})
		items = append(items, fmt.Sprintf(item,
			encode(request.Name), encode(created),
			encode(request.Requester), encode(requestPEM),
			encode(conditions), encode(certificate)))
	}
	_, _ = fmt.Fprintf(w, `{"kind":"CertificateSigningRequestList","metadata":{"continue":%q},"items":[%s]}`,
		next, strings.Join(items, ","))
}

func encode[T any](value T) []byte {
	data, _ := json.Marshal(value)
	return data
}
