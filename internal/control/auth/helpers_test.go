package auth

import (
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
)

func mustNew(t *testing.T, mode string, keys *Keys, delegates ...config.Delegate) Authenticator {
	t.Helper()
	settings := config.Default()
	settings.AuthMode, settings.Delegates = mode, delegates
	a, err := New(settings, keys, slog.New(slog.DiscardHandler))
	must(t, err)
	return a
}

// localRequest is never sent. Each header is written as "Name: value".
func localRequest(headers ...string) *http.Request {
	request := httptest.NewRequest(http.MethodGet, "http://localhost:7070/", nil)
	request.RemoteAddr = "127.0.0.1:50000"
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	return request
}

func bearer(credential string) string { return "Authorization: Bearer " + credential }

func assertCaller(t *testing.T, a Authenticator, want Principal, headers ...string) {
	t.Helper()
	got, err := a.Authenticate(t.Context(), localRequest(headers...))
	must(t, err)
	assertEqual(t, got, want)
}

// assertRefused also checks that the error quotes nothing of a long header.
func assertRefused(t *testing.T, a Authenticator, code fault.Code, message string, headers ...string) {
	t.Helper()
	got, err := a.Authenticate(t.Context(), localRequest(headers...))
	assertFault(t, err, code, message)
	assertEqual(t, got, Principal{})
	for _, header := range headers {
		if len(header) > 60 && strings.Contains(err.Error(), header[len(header)-12:]) {
			t.Errorf("the error quotes a credential: %v", err)
		}
	}
}

func assertFault(t *testing.T, err error, code fault.Code, message string) {
	t.Helper()
	if !errors.Is(err, code) || !strings.Contains(err.Error(), message) {
		t.Fatalf("got %#v, want %s with %q", err, code, message)
	}
}

func assertEqual(t *testing.T, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
