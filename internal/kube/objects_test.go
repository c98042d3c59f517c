package kube_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
)

var heartbeat = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func TestNodeAndLeaseAreReadOnceTheyExist(t *testing.T) {
	server, config := start(t, standin.State{})
	client := newClient(t, config)
	_, err := client.Node(t.Context(), standin.NodeName)
	wantKind(t, err, kube.NotFound)
	_, err = newClient(t, kube.WithoutCredentials(config)).Lease(t.Context(), standin.NodeName)
	wantKind(t, err, kube.Forbidden)

	for _, want := range []kube.Node{{Message: redact.Quote("no network"), BootID: "a"}, {Ready: true, BootID: "b"}} {
		server.Change(func(s *standin.State) {
			s.Registered, s.NotReady, s.BootID = true, want.Message.String(), want.BootID
		})
		if got, err := client.Node(t.Context(), standin.NodeName); err != nil || fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("got %+v, %v, want %+v", got, err, want)
		}
	}
	server.Change(func(s *standin.State) { s.Heartbeat = heartbeat })
	lease, err := client.Lease(t.Context(), standin.NodeName)
	if err != nil || !lease.RenewTime.Equal(heartbeat) || lease.LeaseDurationSeconds != 40 {
		t.Errorf("got %+v, %v", lease, err)
	}
}

func TestAwaitLeaseEndsOnARenewalOrAFailure(t *testing.T) {
	server, config := start(t, standin.State{})
	ctx, cancel := context.WithTimeout(t.Context(), fixture.Deadline)
	defer cancel()
	// The Lease is missing at the first read, unchanged at the second, and renewed at the third.
	heartbeats, reads := []time.Time{{}, heartbeat, heartbeat.Add(time.Second)}, 0
	pause := func() time.Duration {
		server.Change(func(s *standin.State) { s.Heartbeat = heartbeats[min(reads, 2)] })
		reads++
		return 0
	}
	if renewed := newClient(t, config).AwaitLease(ctx, standin.NodeName, heartbeat, pause); !renewed || reads != 3 {
		t.Errorf("got %t after %d reads, want true after 3", renewed, reads)
	}
	server.Fail(standin.Status(500, "etcd is down"))
	if renewed := newClient(t, config).AwaitLease(ctx, standin.NodeName, heartbeat, pause); renewed || reads != 4 {
		t.Errorf("got %t after %d reads, want false after 4", renewed, reads)
	}
}

func TestAwaitNodeReadsEventsUntilTheNodeIsAsAskedFor(t *testing.T) {
	const added = `{"type":"ADDED","object":{}}`
	const ready = `"object":{"status":{"conditions":[{"type":"Ready","status":"True"}]}}}`
	for name, c := range map[string]struct {
		events          string
		needReady, want bool
	}{
		"never appears":     {"", false, false},
		"appears":           {added, false, true},
		"never turns Ready": {added, true, false},
		"turns Ready":       {added + `{"type":"MODIFIED",` + ready, true, true},
		"is deleted":        {added + `{"type":"DELETED",` + ready, true, false},
		"is past the limit": {strings.Repeat(" ", 1<<20) + added, false, false},
	} {
		server, config := start(t, standin.State{})
		server.Fail(func(w http.ResponseWriter, r *http.Request) {
			fixture.Contains(t, r.URL.RawQuery, "watch=true", "fieldSelector=metadata.name%3D"+standin.NodeName)
			standin.Reply(200, c.events)(w, r)
		})
		if got := newClient(t, config).AwaitNode(t.Context(), standin.NodeName, c.needReady); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestCSRsAreListedWholeOrNotAtAll(t *testing.T) {
	server, config := start(t, standin.State{PageSize: 1, SigningRequests: []standin.SigningRequest{
		{Name: "pending", Node: standin.NodeName, Requester: "joiner"},
		{Name: "another node's", Node: "node-2"},
		{Name: "signed", Node: standin.NodeName, Conditions: []string{"Approved"}, Signed: true},
		{Name: "denied", Node: standin.NodeName, Conditions: []string{"Denied"}},
		{Name: "failed", Node: standin.NodeName, Conditions: []string{"Failed"}},
	}})
	client := newClient(t, config)
	got, err := client.CSRs(t.Context(), kube.ClientSigner, nodeUser)
	fixture.Must(t, err)
	for i, request := range got {
		if request.Created.IsZero() {
			t.Errorf("%+v has no date", request)
		}
		got[i].Created = time.Time{}
	}
	if want := []kube.CSR{
		{Name: "pending", Requester: "joiner"},
		{Name: "signed", State: kube.CSRIssued},
		{Name: "denied", State: kube.CSRDenied, Why: redact.Quote("no reason was given")},
		{Name: "failed", State: kube.CSRFailed, Why: redact.Quote("no reason was given")},
	}; fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got %+v, want %+v", got, want)
	}

	server.Change(func(s *standin.State) { s.SigningRequests = slices.Repeat(s.SigningRequests, 10) })
	got, err = client.CSRs(t.Context(), kube.ClientSigner, nodeUser)
	wantKind(t, err, kube.TooMany)
	if len(got) > 0 {
		t.Errorf("got a part of the list: %+v", got)
	}
}

func TestOnlyADenialMeansThatCertificatesMayNotBeRequested(t *testing.T) {
	server, config := start(t, standin.State{OpenReviews: true})
	node, stranger := newClient(t, config), newClient(t, kube.WithoutCredentials(config))
	if node.MayNotCreateCSRs(t.Context(), "") || !stranger.MayNotCreateCSRs(t.Context(), "") {
		t.Error("want a denial for the caller without credentials, and none for the node")
	}
	server.Fail(standin.Status(403, "forbidden"))
	if stranger.MayNotCreateCSRs(t.Context(), "") {
		t.Error("a forbidden review was taken for a denial")
	}
}
