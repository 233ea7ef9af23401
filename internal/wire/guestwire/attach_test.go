package guestwire

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestOnlyAFreshSignedRequestIsAdmitted(t *testing.T) {
	public, key, _ := ed25519.GenerateKey(nil)
	_, stranger, _ := ed25519.GenerateKey(nil)
	now, door := time.Now(), &Doorkeeper{Key: public, SandboxID: "a"}
	request := func(key ed25519.PrivateKey, id string, operation int64, at time.Time) string {
		return ExecArguments(key, id, operation, at)[2]
	}
	text, _ := base64.StdEncoding.DecodeString(request(key, "a", 8, now))
	for _, step := range []struct{ request, refusal string }{
		{"!", "malformed"},
		{request(stranger, "a", 9, now), "not signed"},
		{base64.StdEncoding.EncodeToString(bytes.Replace(text, []byte(":8,"), []byte(":9,"), 1)), "not signed"},
		{request(key, "b", 9, now), "another sandbox"},
		{request(key, "a", 9, now.Add(-AcceptWindow-time.Second)), "expired"},
		{request(key, "a", 2, now), "<nil>"},
		{request(key, "a", 2, now), "used before"},
		{request(key, "a", 1, now), "used before"},
		{request(key, "a", 3, now), "<nil>"},
	} {
		if err := door.Admit(step.request, now); !strings.Contains(fmt.Sprint(err), step.refusal) {
			t.Errorf("got %v, want %s", err, step.refusal)
		}
	}
}

func FuzzAdmit(f *testing.F) {
	public, _, _ := ed25519.GenerateKey(nil)
	_, stranger, _ := ed25519.GenerateKey(nil)
	f.Add(ExecArguments(stranger, "a", 1, time.Now())[2])
	f.Fuzz(func(t *testing.T, request string) {
		if (&Doorkeeper{Key: public, SandboxID: "a"}).Admit(request, time.Unix(0, 0)) == nil {
			t.Error("a request was admitted without the key")
		}
	})
}
