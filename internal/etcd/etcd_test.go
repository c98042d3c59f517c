package etcd

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
)

func answering(t *testing.T, status int, body string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		_, _ = fmt.Fprint(w, body)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestStateLeavesOutAPeerThatWasConnectedOnce(t *testing.T) {
	state, err := ReadState(t.Context(), answering(t, http.StatusOK, `etcd_network_active_peers{Local="c",Remote="6a"} 0
etcd_network_active_peers{Local="c",Remote="f9"} 1
etcd_server_has_leader 0
`), nil)
	fixture.Must(t, err)
	if state.HasLeader || fmt.Sprint(state.Connected) != "[f9]" {
		t.Errorf("got %+v", state)
	}
}

func TestAnswersOfOtherProgramsAreErrors(t *testing.T) {
	for body, status := range map[string]int{
		"<html>": http.StatusOK, "[]": http.StatusOK, `[{"id": 1}]`: http.StatusOK, "": http.StatusFound,
	} {
		address := answering(t, status, body)
		if state, err := ReadState(t.Context(), address, nil); err == nil {
			t.Errorf("%q gives the state %+v", body, state)
		}
		if members, err := ListMembers(t.Context(), address, nil); err == nil {
			t.Errorf("%q gives the members %+v", body, members)
		}
	}
}
