//go:build e2e && linux

// Floor is the least that any gate must do: one inotify watch, one handshake
// and one request. Usage: floor URL CA-FILE LINK.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func main() {
	server, caFile, link := os.Args[1], os.Args[2], os.Args[3]
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(caFile)))
	events := must(syscall.InotifyInit())
	watch := must(syscall.InotifyAddWatch(events, filepath.Dir(link), syscall.IN_MOVED_TO))
	log.Print("waiting")
	must(syscall.Read(events, make([]byte, 4096)))
	// The kernel then frees the watch during the request, and the exit need not wait for that.
	must(syscall.InotifyRmWatch(events, uint32(watch)))

	config := &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{must(tls.LoadX509KeyPair(link, link))}}
	request := must(http.NewRequestWithContext(context.Background(), http.MethodPost,
		server+"/apis/authentication.k8s.io/v1/selfsubjectreviews",
		strings.NewReader(`{"apiVersion":"authentication.k8s.io/v1","kind":"SelfSubjectReview"}`)))
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Transport{TLSClientConfig: config}).RoundTrip(request)
	if err != nil || response.StatusCode != http.StatusCreated {
		log.Fatal("rejected: ", err)
	}
	_ = response.Body.Close()
}
