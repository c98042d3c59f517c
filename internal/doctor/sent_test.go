package doctor

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
)

func TestCredentialAsTheKubeletSendsIt(t *testing.T) {
	rotatingExpired := func(f *Facts) { f.Credential.Files.Store.Leaf.NotAfter = now.Add(-1) }
	ownExpired := func(f *Facts) { f.Credential.Files.Client.Leaf.NotAfter = now.Add(-1) }
	for name, tc := range map[string]struct {
		change               func(*Facts)
		sendsRotating, alone bool
	}{
		"rotation":                         {all(), true, true},
		"rotation is off":                  {rotationTurnedOff, false, false},
		"rotation is not known":            {kubeletUnseen, false, false},
		"the rotating one has expired":     {rotatingExpired, false, true},
		"its own has expired while it ran": {ownExpired, true, true},
		"its own keeps it from starting":   {all(ownExpired, crashing), false, true},
	} {
		// The kubeconfig has a certificate of its own, a token and a proxy-url.
		f := healthy()
		files := &f.Credential.Files
		own := certificateAt("")
		files.Client, files.Config.BearerToken, files.Config.Proxy = own, "token", http.ProxyURL(&url.URL{})
		files.Sent = credential.Sent{Config: files.Config, Certificate: own}
		tc.change(f)

		sent := f.asKubeletSends(*files, now)
		alone := sent.Config.BearerToken == "" && sent.Config.Proxy == nil
		if (sent.Certificate == files.Store) != tc.sendsRotating || alone != tc.alone {
			t.Errorf("%s: got %+v", name, sent)
		}
		if files.Client != own || files.Config.BearerToken == "" || files.Config.Proxy == nil {
			t.Errorf("%s: the snapshot was changed", name)
		}
	}
}
