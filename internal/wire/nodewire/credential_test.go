package nodewire

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func newCredential() Credential { return Credential{new(rand.Text())} }

func readCredentialText(t *testing.T, text string) (Credential, error) {
	path := filepath.Join(t.TempDir(), "credential")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return ReadCredential(path)
}

func TestReadCredential(t *testing.T) {
	secret := strings.Repeat("s", minCredentialLength)
	for _, text := range []string{secret, "\uFEFF " + secret + "\r\n"} {
		if got, err := readCredentialText(t, text); err != nil || *got.secret != secret {
			t.Errorf("%q was not read as the secret (%v)", text, err)
		}
	}
	for _, text := range []string{"", "\uFEFF" + secret[1:] + "\n", strings.Repeat("é", minCredentialLength-1), strings.Repeat("s", maxCredentialBytes+1)} {
		if _, err := readCredentialText(t, text); err == nil || !strings.Contains(err.Error(), "openssl rand") || strings.Contains(err.Error(), "sss") {
			t.Errorf("%.40q: got %v", text, err)
		}
	}
}

func TestACredentialIsNeverPrinted(t *testing.T) {
	credential := newCredential()
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q"} {
		if got := fmt.Sprintf(verb, credential); got != "[redacted]" {
			t.Errorf("%s gives %s", verb, got)
		}
		if got := fmt.Sprintf(verb, struct{ hidden Credential }{credential}); strings.Contains(got, *credential.secret) {
			t.Errorf("%s gives %s", verb, got)
		}
	}
}

func TestTheZeroCredentialAdmitsNobody(t *testing.T) {
	if (Credential{}).admits(&http.Request{}, nodeAudience) {
		t.Error("it admits a caller without a token")
	}
}
