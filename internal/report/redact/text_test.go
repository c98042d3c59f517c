package redact

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

func shown(secrets Secrets, text string) string { return Quote(text).Without(secrets).String() }

func TestSecretThatWasNotGivenIsTakenOutByItsPlace(t *testing.T) {
	for text, want := range map[string]string{
		`Get "https://host/d.conf?sv=1&sig=hunter2": EOF`:   `Get "https://host/d.conf": EOF`,
		`err="Get \"https://host/d?a=1\\u0026b=hunter2\""`:  `err="Get \"https://host/d\""`,
		`fetch host/d.conf?sig=hunter2 or s3://b/k#hunter2`: `fetch host/d.conf or s3://b/k`,
		`'oidc-client-key=hunter2 is no flag`:               `'oidc-client-key=[redacted] is no flag`,
		`{\"clientSecret\":\"hunter2\"}`:                    `{\"clientSecret\":\"[redacted]\"}`,
		"a: yaml: line 7: unknown anchor 'hunter2'":         "a: yaml: [parser's message about line 7 left out]",
		"json: 2 into Go struct field K.port of type":       "json: [parser's message about port left out]",
		`invalid argument "hunter2" for "--v" flag`:         `invalid argument " [parser's message about --v left out]`,
		`does not take any arguments, got ["hunter2"]`:      "does not take any arguments [parser's message left out]",
		strings.Repeat("a ", 2046) + "hunter2":              strings.Repeat("a ", 480) + "...",
	} {
		if got := shown(nil, text); got != want {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestNoVerbOfFmtShowsASecret(t *testing.T) {
	text := Quote("sent hunter2\x1b").Without(Secrets{"hunter2"})
	for _, verb := range []string{"%s", "%v", "%+v", "%q"} {
		if got := fmt.Sprintf(verb, text); !strings.Contains(got, `sent [redacted]\`) {
			t.Errorf("%s gives %s", verb, got)
		}
	}
	if names := text.Names(regexp.MustCompile(`sent (\w+)`)); names != nil {
		t.Errorf("got the names %q", names)
	}
}

func TestSecretsOfAFileAreFoundWithoutParsingIt(t *testing.T) {
	var secrets Secrets
	secrets.AddFile("[broken\npassword = 918273645\nauth: 'hunter2'\n- --tls-key=/etc/a.key\nsnapshotter = \"overlayfs\"")
	const want = "[redacted] [redacted] /etc/a.key overlayfs"
	if got := shown(secrets, "918273645 hunter2 /etc/a.key overlayfs"); got != want {
		t.Error(got)
	}
}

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
		if got := shown(nil, text); got != text {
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
		var kept int
		for range 10_000 {
			secret := make([]byte, 30)
			_, _ = random.Read(secret)
			if !strings.Contains(shown(nil, encode(secret)), redacted) {
				kept++
			}
		}
		if t.Logf("%s: %d of 10,000 are shown", name, kept); kept > 30 {
			t.Fail()
		}
	}
}

func TestProxysPasswordIsTakenOutHoweverItIsQuoted(t *testing.T) {
	for _, password := range []string{"left/right", "/right", "left#right", "left?right", "left@right", "left%2Fright"} {
		address := "me:" + password + "@proxy:3128"
		if got := shown(nil, "cannot use http://"+address); got != "cannot use http://[redacted]@proxy:3128" {
			t.Errorf("with no secret known, got %s", got)
		}
		for _, setting := range []string{"HTTPS_PROXY=http://" + address, "https_proxy=" + address} {
			var secrets Secrets
			secrets.AddSettings([]string{setting}, nil)
			got := shown(secrets, address+` has the invalid port ":`+strings.Split(password, "/")[0]+`"`)
			if strings.Contains(got, "left") || strings.Contains(got, "right") {
				t.Errorf("with %s, got %s", setting, got)
			}
		}
	}
}

func TestLoginIsTakenOutOfAnImagesName(t *testing.T) {
	got := shown(nil, "docker://bob:hunter2@images.example/pause@sha256:ab")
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
		got := shown(Secrets{secret}, "sent "+escaped+" in vain")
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
	if got := shown(secrets, text); got != text {
		t.Error(got)
	}
}

func TestUnmatchedCutsOffOnlyWhatHasSlippedIn(t *testing.T) {
	for value, want := range map[string]string{
		"/etc/tok token:hunter2":                        "/etc/tok...",
		"/etc/kubernetes/https:/me:hunter2@host/ca.crt": "/etc/kubernetes/https...",
		"/etc/kubernetes/me:hunter2@host/ca.crt":        "/etc/kubernetes/me...",
		"prodabcdef.0123456789abcdef":                   "prod...",
		"/old pki/it's: #1.pem":                         "/old pki/it's: #1.pem",
		"kubernetes-admin@kubernetes":                   "kubernetes-admin@kubernetes",
		"arn:aws:eks:eu-west-1:1:cluster/prod":          "arn:aws:eks:eu-west-1:1:cluster/prod",
	} {
		if got := Unmatched(value); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
