package auth

import (
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/config"
)

func TestNewNamesTheLineOfAMistake(t *testing.T) {
	t.Chdir(t.TempDir())
	for text, want := range map[string]string{
		"delegates:\n- owner: a\n  tenant: a b\n":                                                                   "s.yaml:3: delegates[0].tenant is",
		"delegates:\n- tenant: a\n  owner: \"a\\nb\"\n":                                                             "s.yaml:3: delegates[0].owner is",
		"auth_mode: oidc\noidc: {issuer: 'https://localhost', audience: a, tenant_claim: t,\n  ca_file: missing}\n": "s.yaml:3: can't read the certificate authority",
	} {
		must(t, os.WriteFile("s.yaml", []byte(text), 0o600))
		settings, err := config.Load("s.yaml")
		must(t, err)
		if _, err := New(settings, nil, slog.New(slog.DiscardHandler)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
