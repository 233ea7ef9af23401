//go:build linux

package kube

import (
	"crypto/rand"
	"io"
	"log"
	"net/http"
	"os"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

func (c *Cluster) startRegistries(tb testing.TB) {
	tb.Helper()
	c.Registry, c.PrivateRegistry = ControlAddress+":5000", ControlAddress+":5001"
	c.Login = authn.Basic{Username: "puller", Password: rand.Text()}
	must(tb, os.Mkdir(c.path("blobs"), 0o755))
	quiet := log.New(io.Discard, "", 0)
	content := registry.New(registry.Logger(quiet), registry.WithBlobHandler(registry.NewDiskBlobHandler(c.path("blobs"))))
	for address, handler := range map[string]http.Handler{c.Registry: content, c.PrivateRegistry: demanding(c.Login, content)} {
		server, listener := &http.Server{Handler: handler, ErrorLog: quiet}, c.ListenTLS(tb, address)
		go func() { _ = server.Serve(listener) }() // It ends only by being closed.
		tb.Cleanup(func() { server.Close() })
	}
	c.Push(tb, pauseName, pause(tb))
}

func demanding(login authn.Basic, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if username, password, _ := request.BasicAuth(); username != login.Username || password != login.Password {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, request)
	})
}

// Push stores an image under a name such as "team/tools:1", and returns
// REGISTRY/REPOSITORY@DIGEST.
func (c *Cluster) Push(tb testing.TB, repositoryAndTag string, image v1.Image) string {
	tb.Helper()
	tag, err := name.NewTag(c.Registry + "/" + repositoryAndTag)
	must(tb, err)
	transport := c.transport()
	defer transport.CloseIdleConnections()
	must(tb, remote.Write(tag, image, remote.WithContext(tb.Context()), remote.WithTransport(transport)))
	digest, err := image.Digest()
	must(tb, err)
	return tag.Digest(digest.String()).String()
}
