// Package runtime reads the state of a container runtime. It makes the calls of the Container Runtime Interface (CRI)
// that change nothing, each as one HTTP/2 request, so it needs no gRPC library. It also reads containerd's
// configuration files, which tell its settings while it does not answer.
package runtime

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"syscall"

	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// The ways in which a call fails, beside an error of the socket and one that the runtime gives.
var (
	ErrNoAnswer      = errors.New("timed out")
	ErrUnimplemented = errors.New("the call is not implemented")
)

const (
	// maxAnswer is the kubelet's own limit.
	maxAnswer = 16 << 20
	// headerSize is that of a flag and a length, which come before each gRPC message.
	headerSize = 5

	statusOK, statusUnimplemented = "0", "12"
)

// Client talks to the runtime at one socket. Close it after use.
type Client struct {
	transport *http.Transport
	api       string
	close     context.CancelFunc
}

// NewClient returns a client of the API's version v1.
func NewClient(socket string) *Client {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	open, cancel := context.WithCancel(context.Background())
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
		if err == nil {
			context.AfterFunc(open, func() { _ = conn.Close() })
		}
		return conn, err
	}
	return &Client{&http.Transport{Protocols: &protocols, DialContext: dial}, "v1", cancel}
}

// Close ends the client's connections. CloseIdleConnections would miss one whose call has just been given up.
func (c *Client) Close() { c.close() }

// A Failure is the error that the runtime has given for a call.
type Failure struct{ redact.Text }

func (f Failure) Error() string { return f.String() }

func (c *Client) call(ctx context.Context, method string, request message) (message, error) {
	answer, err := c.exchange(ctx, method, request)
	// A socket refuses with EAGAIN once too many connections wait to be accepted.
	if err != nil && (ctx.Err() != nil || errors.Is(err, syscall.EAGAIN)) {
		return nil, ErrNoAnswer
	}
	return answer, err
}

func (c *Client) exchange(ctx context.Context, method string, request message) (message, error) {
	header := binary.BigEndian.AppendUint32([]byte{0}, uint32(len(request)))
	address := fmt.Sprintf("http://localhost/runtime.%s.%s", c.api, method)
	outgoing, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(append(header, request...)))
	if err != nil {
		return nil, err
	}
	outgoing.Header = http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}}
	response, err := c.transport.RoundTrip(outgoing)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer+1))
	switch {
	case err != nil:
		return nil, err
	case len(body) > maxAnswer:
		return nil, fmt.Errorf("its answer is larger than %d MiB", maxAnswer>>20)
	}

	// A failure without a message has its status in the header.
	get := func(name string) string { return cmp.Or(response.Trailer.Get(name), response.Header.Get(name)) }
	switch status := get("Grpc-Status"); {
	case status == statusUnimplemented:
		return nil, ErrUnimplemented
	case status != "" && status != statusOK:
		text, _ := url.PathUnescape(get("Grpc-Message"))
		return nil, Failure{redact.Quote(cmp.Or(text, "gRPC status "+status))}
	case status == "" || len(body) < headerSize:
		return nil, errors.New("its answer is not gRPC")
	}
	return body[headerSize:], nil
}
