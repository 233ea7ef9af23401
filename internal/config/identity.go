package config

import "errors"

// The values of auth_mode.
const (
	DevAuth   = "dev"
	TokenAuth = "token"
	OIDCAuth  = "oidc"
)

// OIDC says whose bearer tokens are accepted, and how they name a caller.
type OIDC struct {
	Issuer   string `yaml:"issuer"`
	Audience string `yaml:"audience"`
	CAFile   string `yaml:"ca_file"`
	// TenantClaim and OwnerClaim name the claims that hold them.
	TenantClaim string `yaml:"tenant_claim"`
	OwnerClaim  string `yaml:"owner_claim"`
}

// Delegate is a principal that may act for other owners in its own tenant.
type Delegate struct {
	Tenant string `yaml:"tenant"`
	Owner  string `yaml:"owner"`
}

func (s *Settings) checkIdentity() error {
	if s.AuthMode != OIDCAuth && s.OIDC.Issuer != "" {
		return s.Blame("oidc.issuer", errors.New("oidc.issuer is set, but auth_mode is not oidc; set auth_mode to oidc, or remove the section"))
	}
	return nil
}
