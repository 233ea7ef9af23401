package nodewire

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"os"
	"unicode/utf8"
)

const (
	minCredentialLength = 32
	maxCredentialBytes  = 4 << 10
)

// Credential is the secret that control shares with one node. It never travels:
// each side presents a token derived from it. The zero value admits nobody.
type Credential struct {
	// A pointer, as fmt doesn't call the methods of an unexported field.
	secret *string
}

// ReadCredential reads a file, less any byte order mark and surrounding white space.
func ReadCredential(path string) (Credential, error) {
	const fix = "make one with `openssl rand -hex 32`, and give control and the node the same"
	var text []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		text, err = io.ReadAll(io.LimitReader(file, maxCredentialBytes+1))
	}
	if err != nil {
		return Credential{}, fmt.Errorf("can't read the node's credential (%w); %s", err, fix)
	}
	if len(text) > maxCredentialBytes {
		return Credential{}, fmt.Errorf("the credential in %q is over %d bytes; %s", path, maxCredentialBytes, fix)
	}
	secret := string(bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\uFEFF"))))
	if utf8.RuneCountInString(secret) < minCredentialLength {
		return Credential{}, fmt.Errorf("the credential in %q is under %d characters; %s", path, minCredentialLength, fix)
	}
	return Credential{&secret}, nil
}

// Derive returns a key for one purpose, from which the credential can't be learned.
func (c Credential) Derive(purpose string) string {
	mac := hmac.New(sha256.New, []byte(*c.secret))
	mac.Write([]byte(purpose))
	return string(mac.Sum(nil))
}

// Format implements [fmt.Formatter].
func (Credential) Format(to fmt.State, _ rune) { _, _ = io.WriteString(to, "[redacted]") }

// An audience is whom a token is for. A token gives no access to any other.
type audience string

const nodeAudience audience = "node"

func judgeAudience(nodeID string) audience { return audience("judge of " + nodeID) }

// authorization returns the value of that header, which is empty without a secret.
func (c Credential) authorization(to audience) string {
	if c.secret == nil {
		return ""
	}
	mac := hmac.New(sha256.New, []byte(*c.secret))
	mac.Write([]byte(to))
	return "Bearer " + hex.EncodeToString(mac.Sum(nil))
}

func (c Credential) admits(request *http.Request, to audience) bool {
	return c.secret != nil && hmac.Equal([]byte(request.Header.Get("Authorization")), []byte(c.authorization(to)))
}

func refuseStranger(w http.ResponseWriter) {
	w.Header().Set("WWW-Authenticate", "Bearer")
	// An HTTP/1 server would otherwise read the body before it answered.
	w.Header().Set("Connection", "close")
	http.Error(w, "the credential is missing or wrong", http.StatusUnauthorized)
}
