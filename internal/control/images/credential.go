package images

import (
	"context"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/glovebox-sh/glovebox/internal/control/secret"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Credential is a login to one registry.
type Credential struct {
	// Registry is a host, with its port if image names have one.
	Registry string           `yaml:"registry"`
	Username string           `yaml:"username"`
	Password secret.Reference `yaml:"password"`
}

// Validate checks the form of the credential, without resolving its password.
func (c Credential) Validate() error {
	if _, err := name.NewRegistry(c.Registry, name.StrictValidation); err != nil {
		// The text stays out, as a URL may have a password in it.
		return sandbox.ErrRejected.Errorf("a registry under `registries:` is not a host; write it like registry.example.com or registry.example.com:5000")
	}
	if c.Username == "" {
		return sandbox.ErrRejected.Errorf("the credential for %s has no username; add one under `registries:`", c.Registry)
	}
	if err := c.Password.Validate(); err != nil {
		return sandbox.ErrRejected.Errorf("the password for %s: %v", c.Registry, err)
	}
	return nil
}

// login returns the first credential for a registry, or else anonymity. No other
// registry's password is read.
func login(ctx context.Context, registry name.Registry, credentials []Credential, resolver secret.Resolver) (authn.Authenticator, error) {
	for _, c := range credentials {
		if err := c.Validate(); err != nil {
			return nil, err
		}
		if own, _ := name.NewRegistry(c.Registry); own.Name() != registry.Name() {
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
