package secret_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/control/secret"
)

func fileOf(t *testing.T, content string) secret.Reference {
	t.Helper()
	path := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return secret.Reference("file:" + path)
}

func resolverOf(variables map[string]string) secret.Resolver {
	return secret.NewResolver(func(name string) (string, bool) {
		value, found := variables[name]
		return value, found
	})
}

func TestResolve(t *testing.T) {
	resolver := resolverOf(map[string]string{"_Token2": " a b "})
	longest := strings.Repeat("x", 64<<10)
	for reference, want := range map[secret.Reference]string{
		"env:_Token2":                  " a b ",
		fileOf(t, "plain"):             "plain",
		fileOf(t, "\ufeffnotepad\r\n"): "notepad",
		fileOf(t, " two\nlines \n"):    " two\nlines ",
		fileOf(t, longest):             longest,
	} {
		if got, err := resolver.Resolve(t.Context(), reference); err != nil || got.Reveal() != want {
			t.Errorf("%s gave %.20q, %v; want %.20q", reference, got.Reveal(), err, want)
		}
	}
}

func TestResolveSeesARotatedSecret(t *testing.T) {
	variables := map[string]string{}
	resolver := resolverOf(variables)
	for _, want := range []string{"old", "new"} {
		variables["TOKEN"] = want
		if got, err := resolver.Resolve(t.Context(), "env:TOKEN"); err != nil || got.Reveal() != want {
			t.Errorf("got %q, %v; want %q", got.Reveal(), err, want)
		}
	}
}

func TestResolveFailsWithoutQuotingASecret(t *testing.T) {
	resolver := resolverOf(map[string]string{"EMPTY": ""})
	const malformed = "env:NAME or file:PATH"
	for reference, want := range map[secret.Reference]string{
		"":                                      malformed,
		canary:                                  malformed,
		"env:":                                  malformed,
		"env:1ST":                               malformed,
		"env:A=" + canary:                       malformed,
		"file:":                                 malformed,
		"file:a\n" + canary:                     malformed,
		"env:UNSET":                             "UNSET is unset or empty",
		"env:EMPTY":                             "EMPTY is unset or empty",
		fileOf(t, "\n"):                         "is empty",
		fileOf(t, "") + ".absent":               "check the path",
		secret.Reference("file:" + t.TempDir()): "check the path",
		fileOf(t, strings.Repeat(canary, 64<<10)): "over 64 KiB",
	} {
		value, err := resolver.Resolve(t.Context(), reference)
		if !errors.Is(err, secret.ErrCredentialUnavailable) || !strings.Contains(err.Error(), want) ||
			strings.Contains(err.Error(), canary) || value.Reveal() != "" {
			t.Errorf("%q gave %v; want an unavailable credential that says %q", reference, err, want)
		}
	}
}

func TestUnavailableResolvesNothing(t *testing.T) {
	value, err := secret.Unavailable.Resolve(t.Context(), fileOf(t, canary))
	if !errors.Is(err, secret.ErrCredentialUnavailable) || value.Reveal() != "" {
		t.Errorf("got %q, %v", value.Reveal(), err)
	}
}
