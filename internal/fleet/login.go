package fleet

import (
	"context"
	"net/http"
	"time"
)

// A requestState goes with a request through client-go's transport, which may run a login plugin on the way.
type requestState struct {
	toNode bool
	limit  time.Duration
	cancel context.CancelCauseFunc
	sent   bool
}

type stateKey struct{}

// A loginError is that of a request which never went out, since the user's credential could not be had.
type loginError struct{ error }

func (s *requestState) explain(err error) error {
	if !s.sent {
		return loginError{err}
	}
	return err
}

// afterLogin is the innermost of the transport's wrappers, so a request reaches it only once a login plugin has ended.
// The request's time begins here, since that plugin may wait for a person.
type afterLogin struct {
	client *client
	next   http.RoundTripper
}

func (t afterLogin) RoundTrip(r *http.Request) (*http.Response, error) {
	state := r.Context().Value(stateKey{}).(*requestState)
	state.sent = true
	timer := time.AfterFunc(state.limit, func() { state.cancel(timeout(state.limit)) })
	context.AfterFunc(r.Context(), func() { timer.Stop() })
	t.client.loggedIn()

	response, err := t.next.RoundTrip(r)
	if err != nil || !state.toNode || response.StatusCode != http.StatusUnauthorized {
		return response, err
	}
	// client-go would take a node's 401 for the server's, and have the user log in again.
	defer func() { _ = response.Body.Close() }()
	return nil, newRefusal(response)
}
