package artifact_test

import (
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/artifact"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
)

const keyID = "019b56c1-7a3e-7c4d-9f10-0123456789ab"

func TestTheKeyIsTenantShardAndID(t *testing.T) {
	if key, err := artifact.Key("acme", keyID); key != "acme/ab/"+keyID {
		t.Errorf("got %q, %v", key, err)
	}
}

func FuzzKey(f *testing.F) {
	for _, tenant := range []string{"acme", "A:b@c.d_e-f", "", ".", "..", ".incoming", "a/b", `a\b`, "a+b", "a\n", "a\x00", "é", strings.Repeat("a", 128), strings.Repeat("a", 129)} {
		f.Add(tenant, keyID)
	}
	for _, id := range []string{"", "a", keyID + "\n", keyID + "/..", "../" + keyID[3:], strings.ToUpper(keyID), "urn:uuid:" + keyID} {
		f.Add("acme", id)
	}
	f.Fuzz(func(t *testing.T, tenant, id string) {
		if _, err := artifact.Key(tenant, keyID); (err == nil) != (fault.CheckName("tenant", tenant) == nil) {
			t.Fatalf("control and the key disagree about the tenant %q: %v", tenant, err)
		}
		key, err := artifact.Key(tenant, id)
		if err != nil {
			return
		}
		names := strings.Split(key, "/")
		if len(names) != 3 || names[0] != tenant || names[2] != strings.ToLower(id) || len(id) != len(keyID) || path.Clean(key) != key || !filepath.IsLocal(key) {
			t.Fatalf("Key(%q, %q) = %q", tenant, id, key)
		}
	})
}
