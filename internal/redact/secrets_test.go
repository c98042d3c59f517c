package redact

import (
	"encoding/base64"
	"encoding/hex"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestNamesStayReadable(t *testing.T) {
	for _, text := range []string{
		"open /var/lib/kubelet/NodePool1/config.yaml: no such file or directory",
		"open /mnt/Disk2/Kubernetes/Kubelet/config.yaml",
		"/var/lib/kubelet/pods/0f3a9c1e-77b2-4c1d-9e0a-5b6c7d8e9f01/volumes/MyVolume1",
		"unrecognized feature gate: WindowsGracefulNodeShutdownV2",
		"CPUManagerPolicyAlphaOptions2=true",
		"IPv6DualStackNodeAddresses",
		"arn:aws:iam::123456789012:role/AmazonEKSNodeRoleProduction2024",
		"arn:aws:sts::123456789012:assumed-role/eksctl-prod-nodegroup-ng-1-NodeInstanceRole-1ABCDEF2GHIJK",
		"pull docker://images.example:5000/pause@sha256:",
		"https://192.0.2.1:6443/api failed for someone@example.com",
	} {
		if got := (Secrets{}).Quote(text); got != text {
			t.Errorf("%s became %s", text, got)
		}
	}
}

// By chance, a few random strings have no digit or are made of words.
func TestRandomStringsAreTakenOut(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for name, encode := range map[string]func([]byte) string{
		"base64":      base64.StdEncoding.EncodeToString,
		"base64url":   base64.RawURLEncoding.EncodeToString,
		"hexadecimal": hex.EncodeToString,
		"after words": func(b []byte) string {
			return "Authorization-Header-Value-For-The-Plugin-" + base64.RawURLEncoding.EncodeToString(b)
		},
	} {
		var shown int
		for range 10_000 {
			secret := make([]byte, 30)
			_, _ = random.Read(secret)
			if !strings.Contains((Secrets{}).Quote(encode(secret)), redacted) {
				shown++
			}
		}
		if t.Logf("%s: %d of 10,000 are shown", name, shown); shown > 30 {
			t.Fail()
		}
	}
}

func TestProxysPasswordIsTakenOutHoweverItIsQuoted(t *testing.T) {
	for _, password := range []string{"left/right", "/right", "left#right", "left?right", "left@right", "left%2Fright"} {
		address := "me:" + password + "@proxy:3128"
		if got := (Secrets{}).Quote("cannot use http://" + address); got != "cannot use http://[redacted]@proxy:3128" {
			t.Errorf("with no secret known, got %s", got)
		}
		for _, setting := range []string{"HTTPS_PROXY=http://" + address, "https_proxy=" + address} {
			var secrets Secrets
			secrets.AddSettings([]string{setting}, nil)
			got := secrets.Quote(address + ` has the invalid port ":` + strings.Split(password, "/")[0] + `"`)
			if strings.Contains(got, "left") || strings.Contains(got, "right") {
				t.Errorf("with %s, got %s", setting, got)
			}
		}
	}
}

func TestCommandLosesWhatFollowsItsName(t *testing.T) {
	for command, want := range map[string]string{
		"/usr/bin/login":          "/usr/bin/login",
		"login --client-secret=X": "login [redacted]",
		"SECRET=X login":          "SECRET=[redacted]",
	} {
		if got := Command(command); got != want {
			t.Errorf("%s became %s", command, got)
		}
	}
}
