package auth

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/secret"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/test/rig/stores"
)

func replica(db *store.Store, nodeKey string) *SandboxTokens {
	return NewSandboxTokens(&config.Settings{AuthMode: config.TokenAuth}, db, map[string]secret.Value{"node": secret.NewValue(nodeKey)})
}

func addSandbox(t *testing.T, db *store.Store) store.Sandbox {
	t.Helper()
	box := store.Sandbox{ID: newID(), Tenant: "acme", Owner: "ann", NodeID: "node", State: store.Running}
	must(t, db.AddSandbox(t.Context(), box))
	return box
}

func mustIssue(t *testing.T, tokens *SandboxTokens, caller Principal, box store.Sandbox) string {
	t.Helper()
	token, _, err := tokens.Issue(t.Context(), tokens.db.Queries, caller, box)
	must(t, err)
	return token.Reveal()
}

func sign(token string) Signature {
	return Signature{Before: "path:read::", After: ":9", Digest: sha256.Sum256([]byte("path:read::" + token + ":9"))}
}

func TestSandboxTokens(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Open) {
		for name, test := range map[string]func(*testing.T, *store.Store){
			"the caller": testTokenCaller, "the key": testTokenKey, "the node's key": testNodeKey, "signatures": testSignatures, "cap": testTokenCap,
		} {
			t.Run(name, func(t *testing.T) { test(t, open(t)) })
		}
	})
}

func testTokenCaller(t *testing.T, db *store.Store) {
	tokens, box := replica(db, "k"), addSandbox(t, db)
	for _, test := range []struct{ has, gets []Scope }{
		{[]Scope{Admin}, []Scope{SandboxExecute, WorkspaceRead, WorkspaceWrite}},
		{[]Scope{SandboxManage, WorkspaceRead, ArtifactWrite}, []Scope{WorkspaceRead}},
	} {
		caller := Principal{Tenant: "acme", Owner: "ann", Delegate: "backend", Scopes: test.has}
		got, err := replica(db, "k").Authenticate(localRequest(), mustIssue(t, tokens, caller, box))
		must(t, err)
		caller.Scopes, caller.SandboxID = test.gets, box.ID
		assertEqual(t, got, caller)
	}
}

func testTokenKey(t *testing.T, db *store.Store) {
	tokens, box := replica(db, "k"), addSandbox(t, db)
	expired := store.Key{ID: newID(), ExpiresAt: time.Now().Add(-time.Second)}
	_, err := db.AddKey(t.Context(), expired)
	must(t, err)
	for _, keyID := range []string{expired.ID, "purged"} {
		_, err := tokens.Authenticate(localRequest(), mustIssue(t, tokens, Principal{KeyID: keyID}, box))
		assertFault(t, err, fault.Unauthenticated, "has expired")
	}
}

func testNodeKey(t *testing.T, db *store.Store) {
	box := addSandbox(t, db)
	old, rotated := mustIssue(t, replica(db, "old"), Principal{}, box), replica(db, "new")
	_, err := rotated.Authenticate(localRequest(), old)
	must(t, err)
	_, err = rotated.AuthenticateSignature(localRequest(), sign(old))
	assertFault(t, err, fault.Unauthenticated, "not that of a running sandbox")
	_, err = rotated.AuthenticateSignature(localRequest(), sign(mustIssue(t, rotated, Principal{}, box)))
	must(t, err)

	box.NodeID = "unknown"
	_, _, err = rotated.Issue(t.Context(), db.Queries, Principal{Owner: "other"}, box)
	assertFault(t, err, fault.Unavailable, "node")
}

func testSignatures(t *testing.T, db *store.Store) {
	issuing, checking := replica(db, "k"), replica(db, "k")
	var box store.Sandbox
	var token string
	for range 3 {
		box = addSandbox(t, db)
		token = mustIssue(t, issuing, Principal{}, box)
		got, err := checking.AuthenticateSignature(localRequest(), sign(token))
		must(t, err)
		assertEqual(t, got.SandboxID, box.ID)
	}
	altered := sign(token)
	altered.After = ":10"
	_, err := checking.AuthenticateSignature(localRequest(), altered)
	assertFault(t, err, fault.Unauthenticated, "not that of a running sandbox")
	assertEqual(t, len(checking.signers.texts), 3)

	box.State, box.EndedAt = store.Ended, store.Now()
	must(t, db.SaveSandbox(t.Context(), box))
	checking.signers.loadedAt = time.Now().Add(-2 * signersLifetime)
	_, err = checking.AuthenticateSignature(localRequest(), sign(token))
	assertFault(t, err, fault.Unauthenticated, "not that of a running sandbox")
	assertEqual(t, len(checking.signers.texts), 2)

	_, err = db.PurgeSandboxes(t.Context(), time.Now().Add(time.Hour))
	must(t, err)
	_, err = checking.Authenticate(localRequest(), token)
	assertFault(t, err, fault.Unauthenticated, "not one of this service's")

	must(t, checking.signers.line.Acquire(t.Context(), maxWaitingSignatures))
	_, err = checking.AuthenticateSignature(localRequest(), altered)
	assertFault(t, err, fault.Unavailable, "too many signatures")
}

func testTokenCap(t *testing.T, db *store.Store) {
	tokens, box := replica(db, "k"), addSandbox(t, db)
	first := mustIssue(t, tokens, Principal{Owner: "0"}, box)
	for i := range maxTokensPerSandbox {
		mustIssue(t, tokens, Principal{Owner: fmt.Sprint(i)}, box)
	}
	_, _, err := tokens.Issue(t.Context(), db.Queries, Principal{Owner: "one more"}, box)
	assertFault(t, err, fault.Conflict, "32 different credentials")
	assertEqual(t, mustIssue(t, tokens, Principal{Owner: "0"}, box), first)
}

func TestKeysSpelledForE2B(t *testing.T) {
	keys := NewKeys(stores.SQLite(t))
	key, text := mustCreate(t, keys, "acme", KeyRequest{})
	a, digits := mustNew(t, config.TokenAuth, keys), strings.TrimPrefix(text, keyPrefix)
	for _, spelled := range []string{digits, strings.ReplaceAll(digits, "_", "")} {
		assertCaller(t, a, Principal{Tenant: "acme", Owner: DefaultOwner, KeyID: key.ID, Scopes: DefaultScopes()}, "X-API-Key: e2b_"+spelled)
	}
	assertRefused(t, a, fault.Unauthenticated, "not an API key", "X-API-Key: e2b_"+digits[:40])
}

// BenchmarkWrongSignature is what a stranger can cost a replica, with 10,000 live sandboxes.
func BenchmarkWrongSignature(b *testing.B) {
	db := stores.SQLite(b)
	tokens := replica(db, "k")
	if err := db.Update(b.Context(), "bench", func(q store.Queries) (err error) {
		for i := 0; i < 10_000 && err == nil; i++ {
			box := store.Sandbox{ID: newID(), NodeID: "node", State: store.Running}
			if err = q.AddSandbox(b.Context(), box); err == nil {
				err = q.AddSandboxToken(b.Context(), store.SandboxToken{ID: strings.ReplaceAll(box.ID, "-", ""), SandboxID: box.ID, NodeID: "node", CreatedAt: time.Now().Add(-time.Hour)})
			}
		}
		return err
	}); err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		if _, err := tokens.AuthenticateSignature(localRequest(), sign("none")); err == nil || len(tokens.signers.texts) != 10_000 {
			b.Fatal(err, len(tokens.signers.texts))
		}
	}
}
