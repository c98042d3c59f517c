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
		"lookup master.k8sclusterprod01.example.com: no such host",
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

func TestLoginIsTakenOutOfAnImagesName(t *testing.T) {
	got := Secrets{}.Quote("docker://bob:hunter2@images.example/pause@sha256:ab")
	if got != "docker://[redacted]@images.example/pause@sha256:ab" {
		t.Error(got)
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

func TestSecretIsTakenOutHoweverItIsEscaped(t *testing.T) {
	for secret, escaped := range map[string]string{
		`Winter's-c0ming`: `Winter'\''s-c0ming`,
		`Gr"een\Tea42`:    `Gr\"een\\Tea42`,
		"s\u00fcss&sauer": `s\u00fcss\u0026sauer`,
		"two words":       "two%20words",
		"hunter2!":        "hunter2%21",
	} {
		got := Secrets{secret}.Quote("sent " + escaped + " in vain")
		if got = strings.Replace(got, "%21", "", 1); got != "sent [redacted] in vain" {
			t.Errorf("%s became %s", escaped, got)
		}
	}
}

func TestSecretsFileAndTheNextFlagStayReadable(t *testing.T) {
	var secrets Secrets
	secrets.AddSettings([]string{"WEB_IDENTITY_TOKEN_FILE=/run/identity"},
		[]string{"--key-file", "/etc/login.pem", "--password=hunter2", "--cluster-name"})
	const text = "--cluster-name: cannot open /run/identity or /etc/login.pem"
	if got := secrets.Quote(text); got != text {
		t.Error(got)
	}
}
