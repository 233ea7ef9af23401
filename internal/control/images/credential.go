package images

import (
	"context"
	"slices"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/secret"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const everyTenant = "*"

// Credential is a login to one registry.
type Credential struct {
	// Registry is a host, with its port if image names have one.
	Registry string           `yaml:"registry"`
	Username string           `yaml:"username"`
	Password secret.Reference `yaml:"password"`
	// Tenants may pull from it through the API. "*" is all of them. A credential
	// that names any may do without a username and password.
	Tenants []string `yaml:"tenants"`
}

// Validate checks the form of the credential, without resolving its password.
func (c Credential) Validate() error {
	if _, err := name.NewRegistry(c.Registry, name.StrictValidation); err != nil {
		// The text stays out, as a URL may have a password in it.
		return sandbox.ErrRejected.Errorf("a registry under `registries:` is not a host; write it like registry.example.com or registry.example.com:5000")
	}
	for _, tenant := range c.Tenants {
		if tenant != everyTenant && fault.CheckName("tenant", tenant) != nil {
			return sandbox.ErrRejected.Errorf("%.140q, in the `tenants` of %s, is not a tenant; write each name in full, or \"*\" for all", tenant, c.Registry)
		}
	}
	if len(c.Tenants) > 0 && c.Username == "" && c.Password == "" {
		return nil
	}
	if c.Username == "" {
		return sandbox.ErrRejected.Errorf("the credential for %s has no username; add one under `registries:`", c.Registry)
	}
	if err := c.Password.Validate(); err != nil {
		return sandbox.ErrRejected.Errorf("the password for %s: %v", c.Registry, err)
	}
	return nil
}

// Serves reports whether the credential is for an image's registry, and for a tenant.
func (c Credential) Serves(tenant, ref string) bool {
	parsed, err := parseName(ref)
	return err == nil && c.isFor(parsed.Context().Registry) && (slices.Contains(c.Tenants, tenant) || slices.Contains(c.Tenants, everyTenant))
}

func (c Credential) isFor(registry name.Registry) bool {
	own, err := name.NewRegistry(c.Registry)
	return err == nil && own.Name() == registry.Name()
}

// login returns the first login for a registry, or else anonymity. No other
// registry's password is read.
func login(ctx context.Context, registry name.Registry, credentials []Credential, resolver secret.Resolver) (authn.Authenticator, error) {
	for _, c := range credentials {
		if err := c.Validate(); err != nil {
			return nil, err
		}
		if !c.isFor(registry) || c.Username == "" {
			continue
		}
		password, err := resolver.Resolve(ctx, c.Password)
		if err != nil {
			return nil, sandbox.ErrRejected.Errorf("the password for %s: %s", c.Registry, oneLine(err))
		}
		return &authn.Basic{Username: c.Username, Password: password.Reveal()}, nil
	}
	return authn.Anonymous, nil
}
