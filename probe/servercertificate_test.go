package probe

import (
	"crypto/x509"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// showing returns a function that records an answer with that certificate, and returns the one that is then reported.
func showing() func(cert *x509.Certificate, at time.Time) *x509.Certificate {
	var h history
	files := credential.Files{Snapshot: &kubeconfig.Snapshot{Config: &rest.Config{Host: "https://api"}}}
	return func(cert *x509.Certificate, at time.Time) *x509.Certificate {
		a := &credential.Answer{Files: files, ServerCertificate: cert, ShownAt: at}
		h.keepEarliestCertificate(a)
		return a.ServerCertificate
	}
}

func TestEarliestServerCertificateIsKeptUntilItIsNoLongerSeen(t *testing.T) {
	const year = 365 * 24 * time.Hour
	now, show := time.Now(), showing()
	early := &x509.Certificate{NotBefore: now.Add(-year), NotAfter: now.Add(time.Hour)}
	late := &x509.Certificate{NotBefore: now, NotAfter: now.Add(year)}
	show(late, now)
	for range 2 {
		show(early, now)
		for i := range answersToRemember - 1 {
			if show(late, now) != early {
				t.Fatalf("it was forgotten after %d answers", i)
			}
		}
	}
	if show(late, now) != late {
		t.Error("it is never forgotten")
	}
}

func TestServerCertificateThatWasRenewedInTimeNeverComesNearItsExpiry(t *testing.T) {
	start, show := time.Now(), showing()
	for minute := range 300 {
		now := start.Add(time.Duration(minute) * time.Minute)
		issued := start.Add(time.Duration(minute/50*50) * time.Minute)
		got := show(&x509.Certificate{NotBefore: issued, NotAfter: issued.Add(time.Hour)}, now)
		if left := got.NotAfter.Sub(now); left < time.Hour/10 {
			t.Fatalf("after %d minutes, the reported certificate has %v left", minute, left)
		}
	}
}
