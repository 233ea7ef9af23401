// Package registry runs an OCI registry inside a test's process, on loopback,
// and builds images to push to it. Start at [Start].
package registry

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	ociregistry "github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// Registry serves plain HTTP until its test ends.
type Registry struct {
	// Host is the address with which its images' names start.
	Host string

	login     *authn.Basic // nil if anyone may pull
	content   http.Handler
	intercept atomic.Pointer[Interceptor]
	server    *httptest.Server
}

// Start starts a registry that anyone may use.
func Start(tb testing.TB) *Registry {
	return start(tb, nil)
}

// StartPrivate starts a registry that demands basic authentication.
func StartPrivate(tb testing.TB, username, password string) *Registry {
	return start(tb, &authn.Basic{Username: username, Password: password})
}

func start(tb testing.TB, login *authn.Basic) *Registry {
	r := &Registry{login: login, content: ociregistry.New(ociregistry.Logger(log.New(io.Discard, "", 0)))}
	r.server = httptest.NewServer(http.HandlerFunc(r.serve))
	r.Host = r.server.Listener.Addr().String()
	tb.Cleanup(r.Stop)
	return r
}

// Stop makes the registry unreachable before its test ends.
func (r *Registry) Stop() {
	r.server.Close()
}

// An Interceptor answers a request in the registry's place, or passes it to next.
type Interceptor func(w http.ResponseWriter, request *http.Request, next http.Handler)

// Intercept routes later requests through f, once they are authenticated.
func (r *Registry) Intercept(f Interceptor) {
	r.intercept.Store(&f)
}

func (r *Registry) serve(w http.ResponseWriter, request *http.Request) {
	username, password, _ := request.BasicAuth()
	if r.login != nil && (username != r.login.Username || password != r.login.Password) {
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	if intercept := r.intercept.Load(); intercept != nil {
		(*intercept)(w, request, r.content)
		return
	}
	r.content.ServeHTTP(w, request)
}

// Pushed is an image in a registry.
type Pushed struct {
	// Ref is what to pull: HOST/REPOSITORY:TAG.
	Ref    string
	Digest string
}

// Push stores an image or an index under a name such as "team/tools:1".
func (r *Registry) Push(tb testing.TB, repositoryAndTag string, image remote.Taggable) Pushed {
	tb.Helper()
	ref, err := name.ParseReference(r.Host + "/" + repositoryAndTag)
	must(tb, err)
	options := []remote.Option{remote.WithContext(tb.Context()), remote.WithTransport(r.server.Client().Transport)}
	if r.login != nil {
		options = append(options, remote.WithAuth(r.login))
	}
	must(tb, remote.Push(ref, image, options...))
	digest, err := partial.Digest(image)
	must(tb, err)
	return Pushed{Ref: ref.String(), Digest: digest.String()}
}

// PushTarball pushes an image whose one layer is a root file system tarball, and
// whose variables are env, as NAME=VALUE.
func (r *Registry) PushTarball(tb testing.TB, repositoryAndTag, path string, env ...string) Pushed {
	tb.Helper()
	return r.Push(tb, repositoryAndTag, Image(tb, env, TarballLayer(tb, path)))
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatalf("test registry: %v", err)
	}
}
