package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

const (
	maxReply = 4 << 20
	// maxValues bounds what a reply decodes to. A page of 500 CSRs has about 30,000.
	maxValues = 100_000
	// maxInvalidText bounds a reply that is not UTF-8, since decoding makes each bad byte three.
	maxInvalidText = 256 << 10
	maxRetryAfter  = time.Minute
)

// A reply is a whole response.
type reply struct {
	code     int
	body     []byte
	timedOut bool        // The server gave up, with a 504 or by resetting the stream.
	isStatus bool        // The body is the API's own form of a failure.
	message  redact.Text // This is that failure's text.
}

func (r reply) ok() bool { return r.code/100 == 2 }

// anonymous reports whether the server forbade the request to a caller that it did not know.
func (r reply) anonymous() bool {
	return r.code == http.StatusForbidden && r.message.Contains(anonymousUser) && !r.deniedInAdmission()
}

// call makes one request. It returns an error for any status but a success,
// and an API server's own 403 and 404, which are answers about that one request.
func (c *Client) call(ctx context.Context, req request) (reply, error) {
	start := time.Now()
	r, err := c.exchange(ctx, req)
	if err == nil || ctx.Err() != nil || req.timeout == 0 {
		return r, err
	}
	took := time.Since(start)
	// A busy server lets a request wait for only a quarter of its timeout. Without one, it waits as a kubelet's would.
	if r.code == http.StatusTooManyRequests && took >= req.timeout/4 && !r.deniedInAdmission() {
		return c.exchange(ctx, request{path: req.path, body: req.body})
	}
	r.timedOut = took >= req.timeout
	return r, err
}

func (c *Client) exchange(ctx context.Context, req request) (reply, error) {
	response, err := c.send(ctx, req)
	if err != nil {
		return reply{}, err
	}
	defer func() { _ = response.Body.Close() }()
	c.date, _ = http.ParseTime(response.Header.Get("Date"))

	r := reply{code: response.StatusCode}
	r.body, err = c.readBody(response)
	var status struct{ Status, Message string }
	if !r.ok() && json.Unmarshal(r.body, &status) == nil {
		r.isStatus, r.message = status.Status == "Failure", c.quote(status.Message)
	}
	switch declined := r.declined(); {
	case r.code == http.StatusUnauthorized:
		return r, c.fail(Rejected, "rejects the credential (401)")
	case err != nil, r.ok():
		return r, err
	case declined && r.isStatus:
		return r, nil
	case declined:
		return r, c.notAnAPIServer(r)
	case r.code/100 == 3:
		what := fmt.Sprintf("answered with a redirect (%d); redirects are not followed", r.code)
		return r, c.fail(BadAnswer, what)
	}
	failure := c.fail(BadAnswer, "answered "+c.status(r))
	failure.RetryAfter = retryAfter(response.Header.Get("Retry-After"), cmp.Or(c.date, time.Now()))
	return r, failure
}

// readBody returns a body that is safe to decode.
func (c *Client) readBody(response *http.Response) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReply+1))
	switch {
	case err != nil:
		return nil, c.fail(BadAnswer, "sent an incomplete answer")
	case len(body) > maxReply:
		return nil, c.fail(BadAnswer, fmt.Sprintf("sent an answer of more than %d MiB", maxReply>>20))
	case len(body) > maxInvalidText && !utf8.Valid(body):
		return nil, c.fail(BadAnswer, fmt.Sprintf("sent an answer of more than %d KiB that is not UTF-8", maxInvalidText>>10))
	case bytes.Count(body, []byte(",")) > maxValues:
		return nil, c.fail(BadAnswer, fmt.Sprintf("sent an answer of more than %d values", maxValues))
	}
	return body, nil
}

func (c *Client) notAnAPIServer(r reply) *Error {
	const format = "answered %s, but not as an API server does: a load balancer or proxy may have no route to one"
	return c.fail(BadAnswer, fmt.Sprintf(format, c.status(r)))
}

// status describes a reply that is no success.
func (c *Client) status(r reply) string {
	text := strings.TrimSpace(fmt.Sprintf("%d %s", r.code, http.StatusText(r.code)))
	if !r.message.IsEmpty() {
		text += ": " + r.message.String()
	}
	return text
}

// decode checks that a successful reply holds an object of the given kind, as
// a web server's or a captive portal's does not.
func decode[T any](c *Client, r reply, kind string) (object T, _ error) {
	var header struct{ Kind string }
	if json.Unmarshal(r.body, &header) != nil || header.Kind != kind || json.Unmarshal(r.body, &object) != nil {
		return object, c.fail(BadAnswer, fmt.Sprintf("answered %d, but not with a %s: is it an API server?", r.code, kind))
	}
	return object, nil
}

func retryAfter(header string, now time.Time) time.Duration {
	if seconds, err := strconv.ParseFloat(header, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, maxRetryAfter.Seconds()) * float64(time.Second))
	}
	if when, err := http.ParseTime(header); err == nil {
		return min(max(when.Sub(now), 0), maxRetryAfter)
	}
	return 0
}
