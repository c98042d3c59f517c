package kube

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"regexp"
	"strings"
	"sync/atomic"
	"time"
)

// This file gets a request past a load balancer's bad backend. A balancer chooses a backend for each connection, so a
// connection that fails says little about the next one.

const (
	// maxTries leaves two requests in a million to fail, where each try meets the one bad backend of three by chance.
	maxTries = 12
	// stallTime is how long a connection may take before another is made beside it. The first one goes on, and net/http
	// hands it to whichever try is waiting, so a slow link still gets through.
	stallTime = time.Second
)

var (
	// errStalled is the failure of a connection that was still not made when a later one was.
	errStalled = errors.New("timed out")
	errNoRoute = errors.New("the load balancer answered with an error of its own")
)

// A BackendFailure is a way in which all backends may fail.
type BackendFailure int

// The kinds of BackendFailure. BackendUntrusted is a certificate that does not verify, and BackendDown is any other.
const (
	BackendDown BackendFailure = iota + 1
	BackendUntrusted
)

type expectedKey struct{}

// ExpectFailure returns a context for a server that is already known to fail in that way. A request that does so is not
// tried again, which keeps an outage from multiplying the load.
func ExpectFailure(ctx context.Context, failure BackendFailure) context.Context {
	return context.WithValue(ctx, expectedKey{}, failure)
}

// Redialer tries a request again, on a new connection, while no API server has begun to answer it. One that has been
// sent and only takes long is left to wait, since asking twice would double the load on a server that is slow.
type Redialer struct {
	Next http.RoundTripper
	// Recovered is given the failure of the first try, if a later one has got an answer.
	Recovered func(error)
	// Shown is given the server's certificate for each try, which is nil unless it was trusted apart from its dates.
	Shown func(*x509.Certificate)
}

// RoundTrip implements http.RoundTripper. A request with a body needs GetBody.
func (t Redialer) RoundTrip(r *http.Request) (*http.Response, error) {
	expected, _ := r.Context().Value(expectedKey{}).(BackendFailure)
	first := &try{}
	var untrusted error
	for current, left := first, maxTries-1; ; current, left = new(try), left-1 {
		response, err := current.run(t.Next, r, left > 0 && expected != BackendDown)
		t.Shown(certificateShown(response, err))
		kind := BackendDown
		if _, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err); isUntrusted {
			kind, untrusted = BackendUntrusted, err
		}
		switch {
		case current.failure != nil && kind != expected && left > 0 && r.Context().Err() == nil:
			if response != nil {
				_ = response.Body.Close()
			}
			continue
		case current.failure != nil && err != nil && untrusted != nil:
			return nil, untrusted // Among dead backends, the one that answers tells the most, and so every time.
		case current.failure == nil && err == nil && first.hasFailed():
			t.Recovered(first.failure)
		}
		return response, err
	}
}

// A try sends the request once.
type try struct {
	// failure is set if another connection may fare better.
	failure                         error
	connected, shookHands, answered atomic.Bool
}

// hasFailed is false for a connection that was only slow.
func (t *try) hasFailed() bool {
	return t.failure != nil && (!errors.Is(t.failure, errStalled) || !t.shookHands.Load())
}

func (t *try) run(next http.RoundTripper, r *http.Request, mayStall bool) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(r.Context())
	stall := time.AfterFunc(stallTime, func() {
		if mayStall && !t.connected.Load() {
			cancel(errStalled)
		}
	})
	defer stall.Stop()
	r = r.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn:              func(httptrace.GotConnInfo) { t.connected.Store(true) },
		GotFirstResponseByte: func() { t.answered.Store(true) },
		TLSHandshakeDone:     func(_ tls.ConnectionState, err error) { t.shookHands.Store(err == nil) },
	}))
	if r.GetBody != nil {
		r.Body, _ = r.GetBody() // A body in memory cannot fail.
	}
	start := time.Now()
	response, err := next.RoundTrip(r)
	// An API server that gives up on a request, as when a webhook hangs, resets it without an answer.
	wasTaken := t.answered.Load() || (t.connected.Load() && time.Since(start) > stallTime)
	switch {
	case err == nil && isFromBalancer(response):
		t.failure = errNoRoute
	case err != nil && errors.Is(context.Cause(ctx), errStalled):
		t.failure = errStalled
	case err != nil && !wasTaken && !isSameForAll(err):
		t.failure = err
	}
	return response, err
}

// isFromBalancer reports whether a response is that of a balancer which terminates TLS, and has reached no backend.
// An API server's has an Audit-Id or is JSON, and whatever is busy says how long to wait.
func isFromBalancer(response *http.Response) bool {
	isGatewayError := response.StatusCode >= http.StatusBadGateway && response.StatusCode <= http.StatusGatewayTimeout
	isJSON := strings.Contains(response.Header.Get("Content-Type"), "json")
	return isGatewayError && !isJSON && response.Header.Get("Audit-Id") == "" && response.Header.Get("Retry-After") == ""
}

// isSameForAll reports whether an error does not depend on the backend: a failed lookup, or one of the TLS
// alerts by which a server rejects a credential in the handshake.
func isSameForAll(err error) bool {
	_, isLookup := errors.AsType[*net.DNSError](err)
	operation, _ := errors.AsType[*net.OpError](err)
	isAlert := operation != nil && operation.Op == "remote error"
	rejection := regexp.MustCompile(`certificate|handshake failure|access denied`)
	return isLookup || (isAlert && rejection.MatchString(err.Error()))
}
