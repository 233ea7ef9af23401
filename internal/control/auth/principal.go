// Package auth says who is calling, and what they may do. A front door gets a
// [Principal] from an [Authenticator], and passes it to the other services,
// which check its scopes and see only its tenant.
package auth

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

// An Authenticator finds out who sent a request, from its headers.
type Authenticator interface {
	Authenticate(ctx context.Context, request *http.Request) (Principal, error)
}

// Principal is a caller.
type Principal struct {
	// Tenant comes only from the credential.
	Tenant string
	// Owner is the authenticated user, or the one for whom a delegate acts.
	Owner string
	// Delegate is the authenticated user, if that is not Owner.
	Delegate string
	// KeyID names the API key that was presented, if one was.
	KeyID  string
	Scopes []Scope
	// SandboxID is set for the holder of a sandbox's token, who can reach no other.
	SandboxID string
}

// A Scope is a permission.
type Scope string

// The scopes.
const (
	// SandboxManage creates and destroys sandboxes, and holds leases.
	SandboxManage Scope = "sandbox.manage"
	// SandboxRead reads their records and audit trails.
	SandboxRead    Scope = "sandbox.read"
	SandboxExecute Scope = "sandbox.execute"
	WorkspaceRead  Scope = "workspace.read"
	WorkspaceWrite Scope = "workspace.write"
	ArtifactRead   Scope = "artifact.read"
	ArtifactWrite  Scope = "artifact.write"
	// ApprovalDecide approves and denies the whole tenant's calls. It is not among
	// the defaults, or an agent could approve itself.
	ApprovalDecide Scope = "approval.decide"
	// CatalogRead and CatalogWrite cover classes, policies, configurations and images.
	CatalogRead  Scope = "catalog.read"
	CatalogWrite Scope = "catalog.write"
	// MetricsRead reads /metrics, in the operator's tenant alone.
	MetricsRead Scope = "metrics.read"
	// Admin includes every other scope, manages keys, and sees every owner's sandboxes.
	Admin Scope = "admin"
)

// Scopes returns every scope.
func Scopes() []Scope {
	return append(DefaultScopes(), ApprovalDecide, CatalogWrite, MetricsRead, Admin)
}

// DefaultScopes returns what it takes to use sandboxes.
func DefaultScopes() []Scope {
	return []Scope{SandboxManage, SandboxRead, SandboxExecute, WorkspaceRead, WorkspaceWrite, ArtifactRead, ArtifactWrite, CatalogRead}
}

// Require refuses a caller that lacks a scope.
func (p Principal) Require(scope Scope) error {
	if slices.Contains(p.Scopes, scope) || slices.Contains(p.Scopes, Admin) {
		return nil
	}
	return fault.Forbidden.Errorf("the credential lacks the scope %s; use one that has it", scope).With("scope", scope)
}

// SeesAllOwners reports whether the caller may reach the sandboxes of the whole
// tenant. A delegate sees only what its user would.
func (p Principal) SeesAllOwners() bool {
	return p.Delegate == "" && slices.Contains(p.Scopes, Admin)
}

// Event returns an audit event of something that the caller did.
func (p Principal) Event(eventType string, details map[string]any) store.Event {
	if details = maps.Collect(maps.All(details)); p.KeyID != "" {
		details["actor_key_id"] = p.KeyID
	}
	return store.Event{At: store.Now(), Tenant: p.Tenant, Owner: p.Owner, Type: eventType, Actor: cmp.Or(p.Delegate, p.Owner), Details: details}
}
