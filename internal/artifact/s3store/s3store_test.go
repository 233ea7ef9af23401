//go:build linux

package s3store_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/artifact"
	"github.com/glovebox-sh/glovebox/internal/artifact/artifacttest"
	"github.com/glovebox-sh/glovebox/internal/artifact/s3store"
	"github.com/glovebox-sh/glovebox/test/rig/certs"
	"github.com/glovebox-sh/glovebox/test/rig/relay"
	"github.com/glovebox-sh/glovebox/test/rig/s3"
)

const (
	tenant = "acme"
	large  = 6 << 20
)

func TestOnSeaweedFS(t *testing.T) {
	b := bucket{s3.Start(t)}
	// These two can't share the process.
	t.Run("ambient credentials", b.ambientCredentials)
	t.Run("a put allocates little", b.aPutAllocatesLittle)
	for name, test := range map[string]func(*testing.T){
		"contract":                     b.contract,
		"wrong settings":               b.wrongSettings,
		"TLS":                          b.overTLS,
		"requests":                     b.requests,
		"passing faults are retried":   b.passingFaultsAreRetried,
		"damage on the way is refused": b.damageIsRefused,
		"broken downloads":             b.brokenDownloads,
		"a stall":                      b.aStall,
		"slowness is no stall":         b.slownessIsNoStall,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

type bucket struct{ *s3.Server }

type change = func(*s3store.Config)

func (b bucket) open(t *testing.T, changes ...change) *s3store.Store {
	t.Helper()
	config := s3store.Config{
		Endpoint: "http://" + b.Address, Bucket: s3.Bucket, Prefix: rand.Text(), Timeout: time.Minute,
		Credentials: s3store.Keys(func() (string, string, error) { return b.AccessKeyID, b.SecretAccessKey, nil }),
	}
	for _, change := range changes {
		change(&config)
	}
	store, err := s3store.New(config)
	want(t, err, nil)
	t.Cleanup(store.Close)
	return store
}

func (b bucket) proxy() http.Handler {
	// The host stays as it is, since it is signed.
	rewrite := func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", b.Address }
	return &httputil.ReverseProxy{Rewrite: rewrite, Transport: &http.Transport{DisableKeepAlives: true}, ErrorLog: log.New(io.Discard, "", 0)}
}

// through puts a handler between the store and the server.
func (b bucket) through(t *testing.T, handle func(w http.ResponseWriter, r *http.Request, server http.Handler)) change {
	between := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, b.proxy()) }))
	t.Cleanup(between.Close)
	return func(c *s3store.Config) { c.Endpoint, c.Region = between.URL, "us-east-1" }
}

func want(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func put(t *testing.T, store artifact.Store, content []byte) (string, error) {
	id := artifacttest.NewID()
	_, err := store.Put(t.Context(), tenant, id, bytes.NewReader(content), artifact.PutOptions{MaxBytes: 1 << 30})
	return id, err
}

// putAndOpen returns an object with the content of a size.
func putAndOpen(t *testing.T, store artifact.Store, size int) io.ReadSeeker {
	t.Helper()
	id, err := put(t, store, artifacttest.Content(size))
	want(t, err, nil)
	object, err := store.Open(t.Context(), tenant, id)
	want(t, err, nil)
	t.Cleanup(func() { object.Close() })
	return object
}

func wantRest(t *testing.T, object io.Reader, rest []byte) {
	t.Helper()
	if got, err := io.ReadAll(object); err != nil || !bytes.Equal(got, rest) {
		t.Fatalf("read %d bytes, %v; want the %d that were put", len(got), err, len(rest))
	}
}

func (b bucket) contract(t *testing.T) {
	artifacttest.Run(t, func(t *testing.T) artifacttest.Subject {
		prefix, link := rand.Text()+"/deeper/", relay.Start(t, b.Address)
		return artifacttest.Subject{
			Store: b.open(t, func(c *s3store.Config) { c.Endpoint, c.Prefix = "http://"+link.Address, prefix }),
			List:  func(tb testing.TB) (objects, unfinished []string) { return b.List(tb, prefix) },
			Cut:   func(testing.TB) { link.Cut() },
			Mend:  func(testing.TB) { link.Mend() },
		}
	})
}

func (b bucket) wrongSettings(t *testing.T) {
	elsewhere := b.open(t, func(c *s3store.Config) { c.Bucket, c.Region = "missing", "us-east-1" })
	want(t, elsewhere.Check(t.Context()), artifact.ErrUnavailable)
	_, err := elsewhere.Open(t.Context(), tenant, artifacttest.NewID())
	want(t, err, artifact.ErrUnavailable)

	secret := "not-the-secret"
	rotated := b.open(t, func(c *s3store.Config) {
		c.Credentials = s3store.Keys(func() (string, string, error) { return b.AccessKeyID, secret, nil })
	})
	_, err = put(t, rotated, nil)
	if want(t, err, artifact.ErrUnavailable); strings.Contains(err.Error(), secret) {
		t.Errorf("the secret is in %q", err)
	}
	secret = b.SecretAccessKey
	want(t, rotated.Check(t.Context()), nil)
}

func (b bucket) ambientCredentials(t *testing.T) {
	agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"AccessKeyId": %q, "SecretAccessKey": %q, "Expiration": "2999-01-01T00:00:00Z"}`, b.AccessKeyID, b.SecretAccessKey)
	}))
	defer agent.Close()
	// With these, the test's own agent is the only source that is asked.
	for _, name := range []string{"WEB_IDENTITY_TOKEN_FILE", "CONTAINER_CREDENTIALS_RELATIVE_URI", "CONTAINER_AUTHORIZATION_TOKEN", "CONTAINER_AUTHORIZATION_TOKEN_FILE"} {
		t.Setenv("AWS_"+name, "")
	}
	t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", agent.URL)
	wantRest(t, putAndOpen(t, b.open(t, func(c *s3store.Config) { c.Credentials = s3store.Ambient() }), 10), artifacttest.Content(10))
}

func (b bucket) overTLS(t *testing.T) {
	authority, front := certs.NewAuthority(t, t.TempDir()), httptest.NewUnstartedServer(b.proxy())
	front.TLS, front.Config.ErrorLog = authority.Issue(t).Server(t), log.New(io.Discard, "", 0)
	front.StartTLS()
	t.Cleanup(front.Close)
	want(t, b.open(t, func(c *s3store.Config) { c.Endpoint = front.URL }).Check(t.Context()), artifact.ErrUnavailable)
	trusting := b.open(t, func(c *s3store.Config) { c.Endpoint, c.TLS = front.URL, authority.Client() })
	wantRest(t, putAndOpen(t, trusting, large), artifacttest.Content(large))
}

func (b bucket) aPutAllocatesLittle(t *testing.T) {
	store := b.open(t)
	for size, most := range map[int]uint64{1000: 1 << 20, 40 << 20: 10 << 20} {
		content := artifacttest.Content(size)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := put(t, store, content)
		want(t, err, nil)
		if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > most {
			t.Errorf("putting %d bytes allocated %d", size, after.TotalAlloc-before.TotalAlloc)
		}
	}
}

func (b bucket) requests(t *testing.T) {
	seen := make(chan string, 100)
	object := putAndOpen(t, b.open(t, b.through(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		seen <- r.Method + r.Header.Get("Range")
		server.ServeHTTP(w, r)
	})), 1000)
	for _, offset := range []int64{0, -1000, -10} {
		_, err := object.Seek(offset, io.SeekEnd)
		want(t, err, nil)
	}
	wantRest(t, object, artifacttest.Content(1000)[990:])
	var got []string
	for len(seen) > 0 {
		got = append(got, <-seen)
	}
	if want := "[PUT HEAD GETbytes=990-999]"; fmt.Sprint(got) != want {
		t.Errorf("the requests were %s, want %s", got, want)
	}
}

func (b bucket) passingFaultsAreRetried(t *testing.T) {
	var requests atomic.Int64
	store := b.open(t, b.through(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if requests.Add(1)%2 == 0 {
			server.ServeHTTP(w, r)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	for _, size := range []int{10, large} {
		wantRest(t, putAndOpen(t, store, size), artifacttest.Content(size))
	}
}

func (b bucket) damageIsRefused(t *testing.T) {
	prefix := rand.Text()
	store := b.open(t, func(c *s3store.Config) { c.Prefix = prefix }, b.through(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodPut {
			body, _ := io.ReadAll(r.Body)
			body[0]++
			r.Body = io.NopCloser(bytes.NewReader(body))
		}
		server.ServeHTTP(w, r)
	}))
	for _, size := range []int{10, large} {
		_, err := put(t, store, artifacttest.Content(size))
		want(t, err, artifact.ErrUnavailable)
	}
	if objects, unfinished := b.List(t, prefix); len(objects)+len(unfinished) > 0 {
		t.Errorf("the bucket holds %q and %q", objects, unfinished)
	}
}

// cutShort answers each GET with only the first bytes of its body, and then calls after.
func (b bucket) cutShort(t *testing.T, length int, after func(*http.Request)) change {
	return b.through(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method != http.MethodGet {
			server.ServeHTTP(w, r)
			return
		}
		whole := httptest.NewRecorder()
		server.ServeHTTP(whole, r)
		maps.Copy(w.Header(), whole.Header())
		w.WriteHeader(whole.Code)
		_, _ = w.Write(whole.Body.Next(length))
		w.(http.Flusher).Flush()
		after(r)
	})
}

func (b bucket) brokenDownloads(t *testing.T) {
	hangUp := func(*http.Request) {}
	wantRest(t, putAndOpen(t, b.open(t, b.cutShort(t, 300, hangUp)), 1000), artifacttest.Content(1000))

	ignoreRange := b.through(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method != http.MethodGet {
			server.ServeHTTP(w, r)
			return
		}
		http.ServeContent(w, &http.Request{}, "", time.Now(), bytes.NewReader(artifacttest.Content(1000)))
	})
	for _, broken := range []change{b.cutShort(t, 0, hangUp), ignoreRange} {
		object := putAndOpen(t, b.open(t, broken), 1000)
		_, err := object.Seek(500, io.SeekStart)
		want(t, err, nil)
		_, err = io.ReadAll(object)
		want(t, err, artifact.ErrUnavailable)
	}
}

func (b bucket) aStall(t *testing.T) {
	var requests atomic.Int64
	silent := b.open(t, func(c *s3store.Config) { c.Timeout = 500 * time.Millisecond }, b.through(t, func(http.ResponseWriter, *http.Request, http.Handler) {
		requests.Add(1)
		<-t.Context().Done()
	}))
	id, smallErr := put(t, silent, artifacttest.Content(4<<20))
	_, largeErr := put(t, silent, artifacttest.Content(large))
	_, openErr := silent.Open(t.Context(), tenant, id)
	errs := []error{smallErr, largeErr, openErr, silent.Delete(t.Context(), tenant, id)}
	if requests.Load() > int64(len(errs)) {
		t.Errorf("%d calls took %d requests", len(errs), requests.Load())
	}

	prefix := func(c *s3store.Config) { c.Prefix = "stall" }
	id, err := put(t, b.open(t, prefix), artifacttest.Content(1000))
	want(t, err, nil)
	halting := b.cutShort(t, 300, func(r *http.Request) { <-r.Context().Done() })
	object, err := b.open(t, prefix, halting, func(c *s3store.Config) { c.Timeout = 3 * time.Second }).Open(t.Context(), tenant, id)
	want(t, err, nil)
	defer object.Close()
	_, err = io.ReadAll(object)
	for _, err := range append(errs, err) {
		if want(t, err, artifact.ErrUnavailable); !strings.Contains(err.Error(), "stalled") {
			t.Errorf("%q doesn't name the stall", err)
		}
	}
}

func (b bucket) slownessIsNoStall(t *testing.T) {
	const timeout = 3 * time.Second
	var downloads atomic.Int64
	prefix := func(c *s3store.Config) { c.Prefix = "slow" }
	id, err := put(t, b.open(t, prefix), artifacttest.Content(large))
	want(t, err, nil)
	object, err := b.open(t, prefix, func(c *s3store.Config) { c.Timeout = timeout }, b.through(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodGet {
			downloads.Add(1)
		}
		server.ServeHTTP(w, r)
	})).Open(t.Context(), tenant, id)
	want(t, err, nil)
	defer object.Close()
	_, err = io.CopyN(io.Discard, object, 1)
	want(t, err, nil)
	time.Sleep(timeout + timeout/10)
	if wantRest(t, object, artifacttest.Content(large)[1:]); downloads.Load() != 1 {
		t.Errorf("it took %d requests", downloads.Load())
	}
}
