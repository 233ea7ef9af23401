package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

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

func (s *Settings) checkIdentity() error { return cmp.Or(s.checkOIDC(), s.checkDelegates()) }

func (s *Settings) checkOIDC() error {
	if s.AuthMode != OIDCAuth {
		if s.OIDC != Default().OIDC {
			return s.Blame("oidc", fmt.Errorf("oidc is set, but auth_mode is %q; set auth_mode to oidc, or remove the section", s.AuthMode))
		}
		return nil
	}
	require := func(setting, value, fix string) error {
		if value != "" {
			return nil
		}
		err := fmt.Errorf("auth_mode is oidc, and %s is not set; %s", setting, fix)
		if s.origins["oidc"] == "" {
			return s.Blame("auth_mode", err)
		}
		return s.Blame(setting, err)
	}
	return cmp.Or(
		require("oidc.issuer", s.OIDC.Issuer, "give the URL that tokens carry as iss"),
		s.Blame("oidc.issuer", checkIssuer(s.OIDC.Issuer)),
		require("oidc.audience", s.OIDC.Audience, "give the name that tokens for this service carry as aud"),
		require("oidc.tenant_claim", s.OIDC.TenantClaim, "name the claim that holds the tenant, such as Entra's tid"),
	)
}

// checkIssuer never quotes the URL, which could hold a password.
func checkIssuer(issuer string) error {
	parsed, err := url.Parse(issuer)
	switch {
	case err != nil || parsed.Hostname() == "" || parsed.User != nil || strings.ContainsAny(issuer, "?# "):
		return errors.New("oidc.issuer is not a plain URL; write it like https://login.example.com/path, without a user, query or fragment")
	case parsed.Scheme != "https" && (parsed.Scheme != "http" || !IsLoopback(parsed.Hostname())):
		return errors.New("oidc.issuer is not https, so its keys could be replaced on the way; use https, or http on loopback")
	case strings.HasSuffix(parsed.Path, "/.well-known/openid-configuration"):
		return errors.New("oidc.issuer is the address of the discovery document; give the issuer that the document names")
	}
	return nil
}

// checkDelegates leaves the form of the names to package auth, which defines it.
func (s *Settings) checkDelegates() error {
	for i, delegate := range s.Delegates {
		setting := fmt.Sprintf("delegates[%d]", i)
		if delegate.Tenant == "" || delegate.Owner == "" {
			return s.Blame(setting, fmt.Errorf("%s lacks a tenant or an owner; set both, as the delegate's credential has them", setting))
		}
		if first := slices.Index(s.Delegates, delegate); first < i {
			return s.Blame(setting, fmt.Errorf("%s repeats delegates[%d]; remove it", setting, first))
		}
	}
	return nil
}
