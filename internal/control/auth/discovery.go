package auth

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/tlsfiles"
)

const (
	fetchTimeout     = 5 * time.Second
	maxDocumentBytes = 1 << 20
)

// fetchKeys discovers where an issuer keeps its public signing keys, and reads them.
func fetchKeys(ctx context.Context, client *http.Client, issuerURL string) ([]jose.JSONWebKey, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	provider, err := oidc.NewProvider(oidc.ClientContext(ctx, client), issuerURL)
	if err != nil {
		return nil, err
	}
	var discovered struct {
		KeysURL string `json:"jwks_uri"`
	}
	if err := provider.Claims(&discovered); err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, discovered.KeysURL, nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if err := json.NewDecoder(response.Body).Decode(&set); err != nil {
		return nil, fmt.Errorf("can't read %.200q: %w", discovered.KeysURL, err)
	} else if set.Keys == nil {
		return nil, fmt.Errorf("%.200q is not a key set", discovered.KeysURL)
	}
	var keys []jose.JSONWebKey
	for _, text := range set.Keys {
		// A key of a kind that is unknown here doesn't spoil the others.
		var key jose.JSONWebKey
		if key.UnmarshalJSON(text) == nil && key.IsPublic() && (key.Use == "" || key.Use == "sig") {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

func newIssuerClient(settings config.OIDC) (*http.Client, error) {
	trust, err := tlsfiles.Client(settings.CAFile)
	if err != nil {
		return nil, err
	}
	return &http.Client{Transport: issuerTransport{
		next:        &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust, DisableKeepAlives: true},
		allowsPlain: strings.HasPrefix(settings.Issuer, "http://"),
	}}, nil
}

// issuerTransport holds every request to the same rules, also one to which a
// redirect or the discovery document leads.
type issuerTransport struct {
	next http.RoundTripper
	// allowsPlain is set for an issuer that is itself on loopback without TLS.
	allowsPlain bool
}

// RoundTrip implements [http.RoundTripper].
func (t issuerTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" && (!t.allowsPlain || !config.IsLoopback(request.URL.Hostname())) {
		return nil, fmt.Errorf("the scheme is %.20q, not https", request.URL.Scheme)
	}
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode >= http.StatusBadRequest {
		// The library would put the whole body in its error, and so in the log.
		response.Body.Close()
		return nil, fmt.Errorf("the status is %d", response.StatusCode)
	}
	response.Body = http.MaxBytesReader(nil, response.Body, maxDocumentBytes)
	return response, nil
}
