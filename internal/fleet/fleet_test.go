package fleet

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
)

func TestDeadlineEndsAListWhosePagesAllComeInTime(t *testing.T) {
	n, server := fixture.StandIn(t)
	n.Embed(n.Good())
	server.Fail(func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(20 * time.Millisecond)
		page := server.Requests.Load()
		_, _ = fmt.Fprintf(w, `{"metadata": {"continue": "%d"}, "items": [{"metadata": {"name": "n%[1]d"}}]}`, page)
	})
	opts := Options{Kubeconfig: n.Path(fixture.Kubeconfig), RequestTimeout: time.Minute}
	r := diagnoseWithin(t.Context(), opts, 200*time.Millisecond)
	if r.Verdict == report.Works || r.Error == nil {
		t.Fatalf("got %+v", r)
	}
	fixture.Contains(t, r.Error.Message, "the command's 200ms have run out")
}
