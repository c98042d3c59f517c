package kubelet_test

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/given"
)

func TestCredentialAsTheKubeletSendsIt(t *testing.T) {
	rotatingExpired := func(f *doctor.Facts) { f.Kubelet.Credential.Files.Store.Leaf.NotAfter = given.Now.Add(-1) }
	ownExpired := func(f *doctor.Facts) { f.Kubelet.Credential.Files.Client.Leaf.NotAfter = given.Now.Add(-1) }
	for name, tc := range map[string]struct {
		change               func(*doctor.Facts)
		sendsRotating, alone bool
	}{
		"rotation":                         {given.All(), true, true},
		"rotation is off":                  {given.RotationTurnedOff, false, false},
		"rotation is not known":            {given.KubeletUnseen, false, false},
		"the rotating one has expired":     {rotatingExpired, false, true},
		"its own has expired while it ran": {ownExpired, true, true},
		"its own keeps it from starting":   {given.All(ownExpired, given.Crashing), false, true},
	} {
		// The kubeconfig has a certificate of its own, a token and a proxy-url.
		f := given.Healthy()
		files := &f.Kubelet.Credential.Files
		own := given.CertificateAt("")
		files.Client, files.Config.BearerToken, files.Config.Proxy = own, "token", http.ProxyURL(&url.URL{})
		files.Sent = credential.Sent{Config: files.Config, Certificate: own}
		tc.change(f)

		sent := f.Kubelet.AsKubeletSends(*files, given.Now)
		alone := sent.Config.BearerToken == "" && sent.Config.Proxy == nil
		if (sent.Certificate == files.Store) != tc.sendsRotating || alone != tc.alone {
			t.Errorf("%s: got %+v", name, sent)
		}
		if files.Client != own || files.Config.BearerToken == "" || files.Config.Proxy == nil {
			t.Errorf("%s: the snapshot was changed", name)
		}
	}
}
