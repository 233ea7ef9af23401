package auth

import (
	"context"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
)

// identifyLocal is auth_mode dev. It trusts the programs of this machine, but not
// the web pages and the proxies whose requests arrive over loopback as well.
func identifyLocal(_ context.Context, request *http.Request) (Principal, error) {
	if reason := whyNotLocal(request); reason != "" {
		return Principal{}, fault.Forbidden.Errorf("auth_mode is dev, and %s; call localhost directly from the same machine, or set auth_mode to token", reason)
	}
	return Principal{Tenant: LocalTenant, Owner: DefaultOwner, Scopes: []Scope{Admin}}, nil
}

func whyNotLocal(request *http.Request) string {
	peer, err := netip.ParseAddrPort(request.RemoteAddr)
	own := url.URL{Scheme: "http", Host: request.Host}
	if request.TLS != nil {
		own.Scheme = "https"
	}
	hasAny := func(headers ...string) bool {
		return slices.ContainsFunc(headers, func(header string) bool { return len(request.Header.Values(header)) > 0 })
	}
	hasOtherThan := func(header string, allowed ...string) bool {
		return slices.ContainsFunc(request.Header.Values(header), func(value string) bool { return !slices.Contains(allowed, value) })
	}
	switch {
	case err != nil || !peer.Addr().IsLoopback():
		return "the request came from another machine"
	case hasAny("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP", "Via"):
		return "the request came through a proxy"
	case !config.IsLoopback(strings.ToLower(own.Hostname())):
		// Any site can point a name of its own at 127.0.0.1.
		return "the request's Host is neither localhost nor a loopback address"
	case hasOtherThan("Origin", own.String()) || hasOtherThan("Sec-Fetch-Site", "same-origin", "none"):
		// Reads are refused too, unlike in [http.CrossOriginProtection]: they keep a sandbox alive, and can be timed.
		return "the request came from a web page of another origin"
	}
	return ""
}
