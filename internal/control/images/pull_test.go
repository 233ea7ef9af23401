//go:build linux

package images_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/glovebox-sh/glovebox/internal/control/images"
	"github.com/glovebox-sh/glovebox/internal/control/secret"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/registry"
)

// indexOf lists an image for each architecture, which is also that image's id.
func indexOf(t *testing.T, architectures ...string) v1.ImageIndex {
	var index v1.ImageIndex = empty.Index
	for _, architecture := range architectures {
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add:      registry.ImageFor(t, architecture, nil, layerOf(t, architecture)),
			Platform: &v1.Platform{OS: "linux", Architecture: architecture},
		})
	}
	return index
}

// stages records progress, and checks that each stage runs from nothing to all.
type stages struct {
	t           *testing.T
	names       []string
	done, total int64
}

func (s *stages) record(stage string, done, total int64) {
	if !slices.Contains(s.names, stage) {
		s.want(s.names...)
		s.names, s.done = append(s.names, stage), 0
	}
	if done < s.done || done > total {
		s.t.Errorf("%s went from %d to %d of %d", stage, s.done, done, total)
	}
	s.done, s.total = done, total
}

func (s *stages) want(names ...string) {
	if !slices.Equal(s.names, names) || s.done != s.total {
		s.t.Errorf("the stages %q ended at %d of %d; want all of %q", s.names, s.done, s.total, names)
	}
}

func TestPull(t *testing.T) {
	w, r := newWorld(t), registry.Start(t)
	repeated := layerOf(t, "1")
	pushed := r.Push(t, "team/tools:1", registry.Image(t, []string{"A=1"}, repeated, layerOf(t, "2"), repeated))
	progress := &stages{t: t}
	entry, err := w.Pull(t.Context(), w.node, pushed.Ref, nil, secret.Unavailable, progress.record)
	must(t, err)
	progress.want(images.StageDownloading, images.StageUnpacking)
	if entry.Name != pushed.Ref || string(entry.Digest) != pushed.Digest {
		t.Errorf("got %v, want %v", entry, pushed)
	}

	r.Stop()
	w.node = newWorld(t).node
	if image, err := w.Install(t.Context(), w.node, entry.Digest, nil); err != nil || !slices.Equal(image.Environment, []string{"A=1"}) {
		t.Errorf("got %v, %v; want A=1", image, err)
	}
	w.wantID(pushed.Ref, "1")
}

func TestPullPicksThisPlatform(t *testing.T) {
	w, r := newWorld(t), registry.Start(t)
	pushed := r.Push(t, "tools:1", indexOf(t, "other", runtime.GOARCH))
	for _, ref := range []string{pushed.Ref, r.Host + "/tools@" + pushed.Digest} {
		_, err := w.pull(ref)
		must(t, err)
		w.wantID(ref, runtime.GOARCH)
	}
}

func TestSharedLayerIsDownloadedOnce(t *testing.T) {
	w, r := newWorld(t), registry.Start(t)
	base := layerOf(t, "base")
	first := r.Push(t, "first:1", registry.Image(t, nil, base))
	second := r.Push(t, "second:1", registry.Image(t, []string{"A=1"}, base))
	var downloads atomic.Int32
	r.Intercept(at(digestOf(t, base).Hex, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		downloads.Add(1)
		next.ServeHTTP(w, request)
	}))
	_, err := w.pull(first.Ref)
	must(t, err)
	entry, err := w.pull(second.Ref)
	must(t, err)
	if downloads.Load() != 1 {
		t.Errorf("the layer was downloaded %d times", downloads.Load())
	}
	must(t, w.remove(first.Ref))
	_, err = w.Install(t.Context(), newWorld(t).node, entry.Digest, nil)
	must(t, err)
}

func TestPullWithCredentials(t *testing.T) {
	r := registry.StartPrivate(t, "ada", "right-canary")
	pushed := r.Push(t, "tools:1", imageOf(t, "1"))
	resolver := secret.NewResolver(func(name string) (string, bool) {
		return map[string]string{"RIGHT": "right-canary", "WRONG": "wrong-canary"}[name], true
	})
	// Docker's own login would work, if it were consulted.
	docker := writeFile(t, "config.json", fmt.Appendf(nil, `{"auths":{%q:{"username":"ada","password":"right-canary"}}}`, r.Host))
	t.Setenv("DOCKER_CONFIG", filepath.Dir(docker))

	w := newWorld(t)
	pull := func(credentials ...images.Credential) error {
		_, err := w.Pull(t.Context(), w.node, pushed.Ref, credentials, resolver, nil)
		return err
	}
	for want, c := range map[string]images.Credential{
		"add a credential for " + r.Host: {Registry: "registry.example.com", Username: "ada", Password: "env:RIGHT"},
		"refused the credential":         {Registry: r.Host, Username: "ada", Password: "env:WRONG"},
		"UNSET is unset":                 {Registry: r.Host, Username: "ada", Password: "env:UNSET"},
		"by reference":                   {Registry: r.Host, Username: "ada", Password: "right-canary"},
		"no username":                    {Registry: r.Host, Password: "env:RIGHT"},
		"is not a host":                  {Registry: "https://ada:right-canary@" + r.Host, Username: "ada", Password: "env:RIGHT"},
	} {
		err := pull(c)
		wantError(t, err, sandbox.ErrRejected, want)
		if strings.Contains(err.Error(), "canary") {
			t.Errorf("%q shows the password", err)
		}
	}
	w.wantEmpty()
	must(t, pull(
		images.Credential{Registry: "registry.example.com", Username: "bob", Password: "env:UNSET"},
		images.Credential{Registry: r.Host, Username: "ada", Password: "env:RIGHT"},
	))
	w.wantID(pushed.Ref, "1")
	if index, err := os.ReadFile(filepath.Join(w.dir, "index.json")); err != nil || strings.Contains(string(index), "canary") {
		t.Errorf("the index is %q, %v", index, err)
	}
}

func TestPullWithABearerToken(t *testing.T) {
	w, r := newWorld(t), registry.Start(t)
	pushed := r.Push(t, "tools:1", imageOf(t, "1"))
	r.Intercept(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		_, password, _ := request.BasicAuth()
		switch {
		case request.URL.Path == "/token" && password == "right":
			_, _ = io.WriteString(w, `{"token":"granted"}`)
		case request.Header.Get("Authorization") == "Bearer granted":
			next.ServeHTTP(w, request)
		default:
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="http://%s/token"`, r.Host))
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	_, err := w.pull(pushed.Ref)
	wantError(t, err, sandbox.ErrRejected, "add a credential")

	login := images.Credential{Registry: r.Host, Username: "ada", Password: secret.Reference("file:" + writeFile(t, "password", []byte("right\n")))}
	_, err = w.Pull(t.Context(), w.node, pushed.Ref, []images.Credential{login}, secret.NewResolver(os.LookupEnv), nil)
	must(t, err)
	w.wantID(pushed.Ref, "1")
}

// at intercepts the requests whose path has this suffix.
func at(suffix string, f registry.Interceptor) registry.Interceptor {
	return func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if strings.HasSuffix(request.URL.Path, suffix) {
			f(w, request, next)
		} else {
			next.ServeHTTP(w, request)
		}
	}
}

func answer(suffix string, status int, body string) registry.Interceptor {
	return at(suffix, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	})
}

func TestPullFromABadRegistry(t *testing.T) {
	layer := digestOf(t, layerOf(t, "1")).String()
	blob := func(size int64) string { return fmt.Sprintf(`{"digest":%q,"size":%d}`, layer, size) }
	manifest := func(config string, layers ...string) registry.Interceptor {
		return answer("/1", 200, fmt.Sprintf(`{"schemaVersion":2,"config":%s,"layers":[%s]}`, config, strings.Join(layers, ",")))
	}
	for name, test := range map[string]struct {
		intercept registry.Interceptor
		code      sandbox.Code
		want      string
	}{
		"unknown tag":     {answer("/1", 404, ""), sandbox.ErrNotFound, "check the name and the tag"},
		"missing layer":   {answer(layer, 404, ""), sandbox.ErrNotFound, "lacks a part"},
		"not a registry":  {answer("/v2/", 404, "<html>\n\x1b[2J"), sandbox.ErrRejected, "is not a registry"},
		"strange status":  {answer("/1", 418, "\x1b[2J\n"), sandbox.ErrUnavailable, "HTTP 418"},
		"a web page":      {answer("/1", 200, "<html>"), sandbox.ErrRejected, "manifest is malformed"},
		"schema 1":        {answer("/1", 200, `{"schemaVersion":1}`), sandbox.ErrRejected, "schema 2"},
		"empty index":     {answer("/1", 200, `{"manifests":[]}`), sandbox.ErrRejected, "lists no image"},
		"huge manifest":   {answer("/1", 200, strings.Repeat(" ", 5<<20)), sandbox.ErrTooLarge, "over 4MiB"},
		"huge config":     {manifest(blob(5 << 20)), sandbox.ErrTooLarge, "over 4MiB"},
		"huge layers":     {manifest(blob(1), blob(1<<63-1), blob(1<<63-1)), sandbox.ErrTooLarge, "over 64GiB"},
		"many layers":     {manifest(blob(1), slices.Repeat([]string{blob(1)}, 257)...), sandbox.ErrTooLarge, "256 layers"},
		"negative size":   {manifest(blob(-1)), sandbox.ErrRejected, "needs a SHA-256 digest and a size"},
		"path for digest": {manifest(`{"digest":"sha256:../../x"}`), sandbox.ErrRejected, "malformed"},
		"forged layer":    {answer(layer, 200, "forgery"), sandbox.ErrUnavailable, "checksum"},
		"endless layer": {at(layer, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 4096))
			}
		}), sandbox.ErrRejected, "longer than"},
		"cut connection": {at(layer, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Content-Length", "100")
			_, _ = io.WriteString(w, "short")
		}), sandbox.ErrUnavailable, "unexpected EOF"},
	} {
		t.Run(name, func(t *testing.T) {
			w, r := newWorld(t), registry.Start(t)
			pushed := r.Push(t, "tools:1", imageOf(t, "1"))
			r.Intercept(test.intercept)
			_, err := w.pull(pushed.Ref)
			wantError(t, err, test.code, test.want)
			w.wantEmpty()
		})
	}
}

func TestPullOfAnUnusableImage(t *testing.T) {
	w, r := newWorld(t), registry.Start(t)
	nested := indexOf(t, runtime.GOARCH)
	for range 4 {
		nested = mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: nested})
	}
	for want, pushed := range map[string]registry.Pushed{
		`is for "linux/other", and`:        r.Push(t, "single:1", registry.ImageFor(t, "other", nil)),
		`is for "linux/other, linux/more"`: r.Push(t, "index:1", indexOf(t, "other", "more")),
		"not an image":                     r.Push(t, "artifact:1", empty.Image),
		"nest more than 4 deep":            r.Push(t, "nested:1", nested),
		"outside its root":                 r.Push(t, "hostile:1", registry.Image(t, nil, registry.Layer(t, map[string]string{"../x": ""}))),
	} {
		_, err := w.pull(pushed.Ref)
		wantError(t, err, sandbox.ErrRejected, want)
		w.wantEmpty()
	}
}

func TestPullFromAnUnreachableRegistry(t *testing.T) {
	w, r := newWorld(t), registry.Start(t)
	r.Stop()
	_, err := w.pull(r.Host + "/tools")
	wantError(t, err, sandbox.ErrUnavailable, "can't reach the registry "+r.Host)

	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	_, err = w.pull(untrusted.Listener.Addr().String() + "/tools")
	wantError(t, err, sandbox.ErrRejected, "is not trusted")
	w.wantEmpty()
}

func TestCancelledPullLeavesNothing(t *testing.T) {
	w, r := newWorld(t), registry.Start(t)
	pushed := r.Push(t, "tools:1", imageOf(t, "1"))
	for _, stage := range []string{images.StageDownloading, images.StageUnpacking} {
		ctx, cancel := context.WithCancel(t.Context())
		_, err := w.Pull(ctx, w.node, pushed.Ref, nil, secret.Unavailable, func(now string, done, _ int64) {
			if now == stage && done > 0 {
				cancel()
			}
		})
		cancel()
		if !errors.Is(err, context.Canceled) {
			t.Errorf("while %s: got %v, want a cancellation", stage, err)
		}
		w.wantEmpty()
	}
}
