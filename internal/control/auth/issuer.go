package auth

import (
	"context"
	"crypto"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
)

const (
	// fetchInterval is the least time between fetches, whatever tokens arrive.
	fetchInterval = 5 * time.Second
	// keysFreshFor is how long a key outlasts its withdrawal by the issuer.
	keysFreshFor = 5 * time.Minute
	// keysUsableFor is how long after their fetch the keys bridge an outage.
	keysUsableFor = time.Hour
)

// issuer holds the signing keys of an OIDC issuer, and fetches them when a token
// needs it. The library's own cache has no limit on how often it fetches or on how
// long it trusts a key, and its errors don't tell an outage from a forgery.
type issuer struct {
	url    string
	client *http.Client
	log    *slog.Logger
	now    func() time.Time

	mu        sync.Mutex
	keys      []jose.JSONWebKey
	fetchedAt time.Time
	// triedAt is when the last fetch ended, and down whether it failed.
	triedAt time.Time
	down    bool
	// fetching is closed when the fetch under way ends. It is nil if there is none.
	fetching chan struct{}
}

func newIssuer(settings config.OIDC, log *slog.Logger) (*issuer, error) {
	client, err := newIssuerClient(settings)
	if err != nil {
		return nil, err
	}
	return &issuer{url: settings.Issuer, client: client, log: log, now: time.Now}, nil
}

// keysFor returns the keys that may have signed a token. It returns none, and no
// error, only if the issuer has just said that it has none.
func (i *issuer) keysFor(ctx context.Context, token jose.Header) ([]crypto.PublicKey, error) {
	if fetched := i.fetchIfDue(ctx, token); fetched != nil {
		select {
		case <-fetched:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	keys := i.matching(token)
	if len(keys) == 0 && i.down {
		return nil, fault.Unavailable.Errorf("the token can't be checked, as its issuer's keys can't be fetched; try again, and see the service's log if it goes on")
	}
	return keys, nil
}

// fetchIfDue returns the fetch that a token should wait for, or nil.
func (i *issuer) fetchIfDue(ctx context.Context, token jose.Header) <-chan struct{} {
	i.mu.Lock()
	defer i.mu.Unlock()
	known := len(i.matching(token)) > 0
	if known && i.now().Sub(i.fetchedAt) < keysFreshFor {
		return nil
	}
	if i.fetching == nil && i.now().Sub(i.triedAt) >= fetchInterval {
		i.fetching = make(chan struct{})
		// Other requests share the fetch, so it outlives this one.
		go i.fetch(context.WithoutCancel(ctx))
	}
	if known && i.down {
		// An issuer that hangs must not hold up every request.
		return nil
	}
	return i.fetching
}

func (i *issuer) fetch(ctx context.Context) {
	keys, err := fetchKeys(ctx, i.client, i.url)
	if err != nil {
		i.log.Error("can't fetch the OIDC issuer's keys; check oidc.issuer and oidc.ca_file", "issuer", i.url, "error", err)
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.triedAt, i.down = i.now(), err != nil; !i.down {
		i.keys, i.fetchedAt = keys, i.triedAt
	}
	close(i.fetching)
	i.fetching = nil
}

// matching is called with mu held.
func (i *issuer) matching(token jose.Header) (keys []crypto.PublicKey) {
	if i.now().Sub(i.fetchedAt) >= keysUsableFor {
		return nil
	}
	for _, key := range i.keys {
		if (token.KeyID == "" || token.KeyID == key.KeyID) && (key.Algorithm == "" || key.Algorithm == token.Algorithm) {
			keys = append(keys, key.Key)
		}
	}
	return keys
}
