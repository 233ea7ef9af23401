//go:build linux

package library

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/registry"
	"github.com/glovebox-sh/glovebox/test/rig/stores"
)

func trust(registries ...config.Registry) func(*config.Settings) {
	return func(s *config.Settings) { s.Registries = registries }
}

func testTrustedRegistry(t *testing.T, db *store.Store) {
	private := registry.StartPrivate(t, "ada", "right")
	pushed := private.Push(t, "team/tools:1", imageOf(t, "one"))
	large := private.Push(t, "team/large:1", imageOf(t, noise(128<<10)))
	r := newReplica(t, db, quota(64<<10), trust(
		config.Registry{Registry: private.Host, Username: "ada", Password: "file:" + t.TempDir() + "/missing", Tenants: []string{"initech"}},
		config.Registry{Registry: private.Host, Username: "ada", Password: "env:PASSWORD", Tenants: []string{"acme"}},
		config.Registry{Registry: private.Host, Tenants: []string{"*"}}))
	entry, err := r.Pull(t.Context(), acme, pushed.Ref, nil)
	if err != nil || entry.Name != pushed.Ref || string(entry.Digest) != pushed.Digest {
		t.Fatalf("got %+v, %v; want %+v", entry, err, pushed)
	}
	r.wantEvents("acme", "image.pulled")
	_, err = r.Pull(t.Context(), globex, private.Host+"/team/tools@"+pushed.Digest, nil)
	wantError(t, err, sandbox.ErrRejected, "private")
	_, err = r.Pull(t.Context(), auth.Operator("initech"), pushed.Ref, nil)
	wantError(t, err, fault.Unavailable, "password")
	_, err = r.Pull(t.Context(), acme, large.Ref, func(stage string, _, _ int64) { t.Errorf("it came to %s", stage) })
	wantError(t, err, fault.QuotaExceeded, "quota")
}

// Each source has the manifest and configuration of another tenant's image, and not its layer.
func testBorrowing(t *testing.T, db *store.Store) {
	public, image := registry.Start(t), imageOf(t, "secret")
	pushed := public.Push(t, "tools:1", image)
	r := newReplica(t, db, trust(config.Registry{Registry: public.Host, Tenants: []string{"*"}}))
	_, err := r.Pull(t.Context(), acme, pushed.Ref, nil)
	must(t, err)

	manifest, err := image.Manifest()
	must(t, err)
	public.Intercept(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if strings.HasSuffix(request.URL.Path, manifest.Layers[0].Digest.String()) {
			next = http.NotFoundHandler()
		}
		next.ServeHTTP(w, request)
	})
	_, err = r.Pull(t.Context(), globex, pushed.Ref, nil)
	wantError(t, err, sandbox.ErrNotFound, "lacks a part")

	rawManifest, err := image.RawManifest()
	must(t, err)
	rawConfig, err := image.RawConfigFile()
	must(t, err)
	layout := registry.Tar(t, map[string]string{
		"oci-layout": "{}", "index.json": fmt.Sprintf(`{"manifests":[{"digest":%q,"size":%d}]}`, pushed.Digest, len(rawManifest)),
		"blobs/" + strings.Replace(pushed.Digest, ":", "/", 1): string(rawManifest),
		"blobs/sha256/" + manifest.Config.Digest.Hex:           string(rawConfig),
	})
	_, err = r.Import(t.Context(), globex, "tools", bytes.NewReader(layout), nil)
	wantError(t, err, sandbox.ErrRejected, "lacks the file")
	r.wantNothing("globex")
}

// decoy returns the address of a server on loopback that must get no connection.
func decoy(t *testing.T) string {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ConnState = func(net.Conn, http.ConnState) { t.Error("the decoy was reached") }
	server.Start()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestUnlistedRegistryGetsNoRequest(t *testing.T) {
	host := decoy(t)
	r := newReplica(t, stores.SQLite(t), trust(
		config.Registry{Registry: host, Username: "ada", Password: "env:PASSWORD"},
		config.Registry{Registry: host, Tenants: []string{"globex"}},
		config.Registry{Registry: decoy(t), Tenants: []string{"*"}}))
	for _, host := range []string{host, strings.Replace(host, "127.0.0.1", "localhost", 1)} {
		_, err := r.Pull(t.Context(), acme, host+"/tools", nil)
		wantError(t, err, fault.Forbidden, "`egress.destinations`")
		wantError(t, err, fault.Forbidden, "`tenants`")
	}
	r.wantEvents("acme", "image.egress", "image.egress")
	r.wantNothing("acme")
}

func TestPullThroughTheGuard(t *testing.T) {
	const ref = "example.com/tools:1"
	behind := registry.Start(t)
	pushed := behind.Push(t, "tools:1", imageOf(t, "one"))
	var divert atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: behind.Host})
	front := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Header.Get("Authorization") != "" {
			t.Error("a guarded pull sent a login")
		}
		if f := divert.Load(); f == nil || !(*f)(w, request) {
			proxy.ServeHTTP(w, request)
		}
	}))
	defer front.Close()

	// The listed name seems to have a public address, and every dial goes to loopback.
	start := func(t *testing.T, denied ...string) *replica {
		r := newReplica(t, stores.SQLite(t), trust(config.Registry{Registry: "example.com", Username: "ada", Password: "env:PASSWORD"}), func(s *config.Settings) {
			s.Egress = config.Egress{Mode: egress.Allowlist, Destinations: []config.Destination{{Host: "example.com", Ports: []int{443}}}, DeniedAddresses: denied}
		})
		r.network.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
		r.network.TLS.RootCAs.AddCert(front.Certificate())
		r.network.Lookup = func(context.Context, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("203.0.113.7")}, nil
		}
		dial := r.network.Dial
		r.network.Dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
			return dial(ctx, network, front.Listener.Addr().String())
		}
		return r
	}

	t.Run("listed", func(t *testing.T) {
		r := start(t)
		if entry, err := r.Pull(t.Context(), acme, ref, nil); string(entry.Digest) != pushed.Digest {
			t.Errorf("got %+v, %v; want %s", entry, err, pushed.Digest)
		}
		r.wantEvents("acme", "image.egress", "image.pulled")
	})
	t.Run("denied address", func(t *testing.T) {
		_, err := start(t, "203.0.113.0/24").Pull(t.Context(), acme, ref, nil)
		wantError(t, err, fault.Forbidden, "denied_address")
	})
	elsewhere := "https://" + strings.Replace(decoy(t), "127.0.0.1", "localhost", 1)
	for name, f := range map[string]func(http.ResponseWriter, *http.Request) bool{
		"redirect": func(w http.ResponseWriter, request *http.Request) bool {
			isBlob := strings.Contains(request.URL.Path, "/blobs/")
			if isBlob {
				http.Redirect(w, request, elsewhere, http.StatusTemporaryRedirect)
			}
			return isBlob
		},
		"token realm": func(w http.ResponseWriter, _ *http.Request) bool {
			w.Header().Set("WWW-Authenticate", fmt.Sprintf("Bearer realm=%q", elsewhere))
			w.WriteHeader(http.StatusUnauthorized)
			return true
		},
	} {
		t.Run(name, func(t *testing.T) {
			divert.Store(&f)
			_, err := start(t).Pull(t.Context(), acme, ref, nil)
			wantError(t, err, fault.Forbidden, "refused localhost:")
		})
	}
}

func TestRegistriesAreChecked(t *testing.T) {
	for text, entry := range map[string]config.Registry{
		"is not a tenant": {Registry: "example.com", Tenants: []string{"acme", "team-*"}},
		"has no username": {Registry: "example.com"},
		"the password":    {Registry: "example.com", Username: "ada", Tenants: []string{"acme"}},
	} {
		settings := config.Default()
		settings.Registries = []config.Registry{entry}
		if _, err := New(Config{Settings: settings, Scratch: t.TempDir()}); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q", err, text)
		}
	}
}
