package auth

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/secret"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

// A sandbox's token is written as the prefix, its id, "_" and its secret, both in
// lower-case hexadecimal.
const (
	sandboxTokenPrefix  = "gbs_"
	sandboxTokenIDBytes = 16
	// maxTokensPerSandbox caps the distinct callers who may have a token of one sandbox.
	maxTokensPerSandbox = 32
)

// SandboxTokens holds the credentials that stand for a caller in one sandbox.
//
// To check a signature, a replica needs the token itself, and yet the database
// must not give one away. So a token's secret is derived from its random id, which
// is stored, and a key of its sandbox's node, which is not.
type SandboxTokens struct {
	db *store.Store
	// local says that auth_mode is dev.
	local    bool
	nodeKeys map[string]secret.Value
	signers  signers
}

// NewSandboxTokens returns the tokens of a database. nodeKeys has a key for each
// node's id, which is the same on every replica that can reach that node.
func NewSandboxTokens(settings *config.Settings, db *store.Store, nodeKeys map[string]secret.Value) *SandboxTokens {
	return &SandboxTokens{db: db, local: settings.AuthMode == config.DevAuth, nodeKeys: nodeKeys, signers: newSigners()}
}

// text returns a token, or nothing if its node is not this replica's.
func (t *SandboxTokens) text(token store.SandboxToken) string {
	key := t.nodeKeys[token.NodeID].Reveal()
	if key == "" {
		return ""
	}
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(token.ID))
	return sandboxTokenPrefix + token.ID + "_" + hex.EncodeToString(mac.Sum(nil))
}

// Issue returns a caller's token for a running sandbox that it may reach, and
// whether that is new. Call it under the sandbox's lock.
func (t *SandboxTokens) Issue(ctx context.Context, q store.Queries, caller Principal, box store.Sandbox) (_ secret.Value, created bool, _ error) {
	id := make([]byte, sandboxTokenIDBytes)
	rand.Read(id)
	token := store.SandboxToken{
		ID: hex.EncodeToString(id), SandboxID: box.ID, NodeID: box.NodeID, CreatedAt: store.Now(),
		Tenant: caller.Tenant, Owner: caller.Owner, Delegate: caller.Delegate, KeyID: caller.KeyID,
		Scopes: namesOf(slices.DeleteFunc([]Scope{SandboxExecute, WorkspaceRead, WorkspaceWrite}, func(scope Scope) bool { return caller.Require(scope) != nil })),
	}
	earlier, err := q.TokensOfSandbox(ctx, box.ID)
	if err != nil {
		return secret.Value{}, false, err
	}
	for _, other := range earlier {
		sameCaller := other.Owner == token.Owner && other.Delegate == token.Delegate && other.KeyID == token.KeyID && slices.Equal(other.Scopes, token.Scopes)
		// The hash differs once the node's key has changed.
		if text := t.text(other); sameCaller && hashKeyText(text) == other.Hash {
			return secret.NewValue(text), false, nil
		}
	}
	text := t.text(token)
	if text == "" {
		return secret.Value{}, false, fault.Unavailable.Errorf("this replica doesn't have the sandbox's node; try again")
	} else if len(earlier) >= maxTokensPerSandbox {
		return secret.Value{}, false, fault.Conflict.Errorf("%d different credentials have connected to the sandbox, which is the limit; use one of those", maxTokensPerSandbox)
	}
	token.Hash = hashKeyText(text)
	return secret.NewValue(text), true, q.AddSandboxToken(ctx, token)
}

// Authenticate returns the caller for whom a token stands, confined to its sandbox.
// That may have ended, which every service then says.
func (t *SandboxTokens) Authenticate(request *http.Request, text string) (Principal, error) {
	if err := t.checkSource(request); err != nil {
		return Principal{}, err
	}
	return t.identify(request.Context(), text)
}

// checkSource keeps auth_mode dev to this machine's programs, whatever they present.
func (t *SandboxTokens) checkSource(request *http.Request) (err error) {
	if t.local {
		_, err = identifyLocal(request.Context(), request)
	}
	return err
}

func (t *SandboxTokens) identify(ctx context.Context, text string) (Principal, error) {
	rest, prefixed := strings.CutPrefix(text, sandboxTokenPrefix)
	id, _, _ := strings.Cut(rest, "_")
	if !prefixed || !isHex(id, sandboxTokenIDBytes) {
		return Principal{}, fault.Unauthenticated.Errorf("the request has no access token of a sandbox; send the one that creating it, or connecting to it, returned")
	}
	token, err := t.db.SandboxToken(ctx, id)
	if err != nil && !errors.Is(err, store.ErrNoRecord) {
		return Principal{}, err
	}
	if subtle.ConstantTimeCompare([]byte(hashKeyText(text)), []byte(token.Hash)) != 1 {
		return Principal{}, fault.Unauthenticated.Errorf("the access token is not one of this service's; connect to the sandbox again")
	}
	if token.KeyID != "" {
		// Only a key that has long been dead is purged.
		if key, err := t.db.Key(ctx, token.KeyID); err != nil && !errors.Is(err, store.ErrNoRecord) {
			return Principal{}, err
		} else if err != nil || checkLive(key) != nil {
			return Principal{}, fault.Unauthenticated.Errorf("the API key that obtained the access token was revoked, or has expired; connect to the sandbox with another")
		}
	}
	return Principal{
		Tenant: token.Tenant, Owner: token.Owner, Delegate: token.Delegate, KeyID: token.KeyID, Scopes: scopesAmong(token.Scopes), SandboxID: token.SandboxID,
	}, nil
}
