package kube

import (
	"crypto/x509"
	"errors"
	"fmt"
	"time"
)

// Kind is a way in which a request fails.
type Kind int

// The kinds of Error.
const (
	// BadConfig: client-go cannot make a client from the config.
	BadConfig Kind = iota + 1
	// Unreachable: no answer came.
	Unreachable
	// BadAnswer: the server failed, or is no API server.
	BadAnswer

	// UnknownAuthority, WrongName and OutOfDate are faults of the server's certificate.
	UnknownAuthority
	WrongName
	OutOfDate

	// Rejected: the server does not accept the credential.
	Rejected
	// Anonymous: the server saw no credential.
	Anonymous
	// OtherCertificate: the server saw another certificate than the one sent.
	OtherCertificate
	// ProofForbidden: the server forbids every request that would prove the
	// credential. A starting server does so until it has loaded its RBAC rules.
	ProofForbidden
	// ProofInconclusive: the server answers a client without credentials alike.
	ProofInconclusive

	// NotFound and Forbidden are answers about one object.
	NotFound
	Forbidden
	// TooMany: a list is too long to read.
	TooMany
)

// Stage is the part of a request at which it got no further.
type Stage int32

// The stages, in their order. Behind a proxy, the first two are about that proxy.
const (
	Resolving Stage = iota + 1
	Connecting
	Handshaking
	Asking
)

// Error is the type of every error from this package. Its text holds no secret,
// is the same each time for the same cause, and has not been escaped.
type Error struct {
	Kind Kind
	// RetryAfter is the pause that the server asked for.
	RetryAfter time.Duration
	// Stage is set for the kind Unreachable.
	Stage Stage
	// Refused is set if nothing listens at the server's address, or at its proxy's.
	Refused bool
	// Closed is set if the other side has closed the connection.
	Closed bool
	// Proxy is the address of the proxy through which the server was not reached.
	Proxy string
	// Certificate is the server's, if that is what failed, or else the one in its chain that is out of date.
	Certificate *x509.Certificate

	message string
	cause   error
}

func (e *Error) Error() string { return e.message }
func (e *Error) Unwrap() error { return e.cause }

// fail returns an error that says what the server did.
func (c *Client) fail(kind Kind, what string) *Error {
	return &Error{Kind: kind, message: fmt.Sprintf("%s %s", c, what)}
}

// KindOf returns the kind of an error from this package, and zero for nil.
func KindOf(err error) Kind {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Kind
	}
	return 0
}
