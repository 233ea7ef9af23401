package images

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/secret"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Pull fetches this platform's image from a registry, installs it on the node
// and names it ref. It downloads no blob that the catalog has.
func (c *Catalog) Pull(ctx context.Context, node sandbox.Images, ref string, credentials []Credential, resolver secret.Resolver, progress Progress) (Entry, error) {
	parsed, err := parseName(ref)
	if err != nil {
		return Entry{}, err
	}
	auth, err := login(ctx, parsed.Context().Registry, credentials, resolver)
	if err != nil {
		return Entry{}, err
	}
	var entry Entry
	err = c.staged(ctx, func(staged blobDir) error {
		id, err := c.download(ctx, parsed, auth, nil, staged, progress)
		if err != nil {
			return err
		}
		entry, err = c.add(ctx, node, staged, id, ref, progress)
		return err
	})
	return entry, explain(ctx, "pulling "+ref, err)
}

// download stages an image from a registry, and returns its manifest's digest.
// It connects directly, unless it is given a guard.
func (c *Catalog) download(ctx context.Context, ref name.Reference, auth authn.Authenticator, guard *egress.Evaluator, into blobDir, progress Progress) (v1.Hash, error) {
	var connections http.RoundTripper = guard
	if guard == nil {
		direct := newTransport(maxSilence)
		defer direct.CloseIdleConnections()
		connections = direct
	}
	puller, err := remote.NewPuller(remote.WithAuth(auth), remote.WithTransport(encryptedOnly{connections}), remote.WithUserAgent("glovebox"))
	if err != nil {
		return v1.Hash{}, err
	}
	from := &registry{puller: puller, ref: ref, anonymous: auth == authn.Anonymous}
	top, err := from.get(ctx, ref)
	if err != nil {
		return v1.Hash{}, err
	}
	return c.fetch(ctx, from, top, into, StageDownloading, progress)
}

// A registry is the source of one pull. It asks only the image's own repository,
// never a URL that a manifest names.
type registry struct {
	puller    *remote.Puller
	ref       name.Reference
	anonymous bool
}

func (r *registry) get(ctx context.Context, ref name.Reference) ([]byte, error) {
	found, err := r.puller.Get(ctx, ref)
	if err != nil {
		return nil, r.explain(err)
	}
	return readDocument("manifest", bytes.NewReader(found.Manifest))
}

func (r *registry) manifest(ctx context.Context, digest v1.Hash) ([]byte, error) {
	return r.get(ctx, r.ref.Context().Digest(digest.String()))
}

func (r *registry) blob(ctx context.Context, digest v1.Hash) (io.ReadCloser, error) {
	layer, err := r.puller.Layer(ctx, r.ref.Context().Digest(digest.String()))
	if err != nil {
		return nil, r.explain(err)
	}
	body, err := layer.Compressed()
	if err != nil {
		return nil, r.explain(err)
	}
	return explainReads(body, r.explain), nil
}

// explain classes a failed request. The library may try both HTTPS and HTTP and
// report both failures, so the most telling cause is looked for first.
func (r *registry) explain(err error) error {
	host := r.ref.Context().RegistryStr()
	if stopped, ok := errors.AsType[*egress.Error](err); ok {
		return explainGuard(host, stopped.Decision)
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return sandbox.ErrRejected.Errorf("the certificate of %s is not trusted (%s); add its authority to this machine's trust store", host, oneLine(untrusted.Err))
	}
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		if refusal.StatusCode == http.StatusNotFound && refusal.Request != nil && refusal.Request.URL.Path == "/v2/" {
			return sandbox.ErrRejected.Errorf("%s is not a registry; check the start of the image's name", host)
		}
		return r.explainStatus(refusal.StatusCode)
	}
	if unreachable, ok := errors.AsType[*net.OpError](err); ok {
		return sandbox.ErrUnavailable.Errorf("can't reach the registry %s (%s); check the name, the network and HTTPS_PROXY", host, oneLine(unreachable.Err))
	}
	if errors.Is(err, errPlainHTTP) || errors.Is(err, http.ErrSchemeMismatch) {
		return sandbox.ErrRejected.Errorf("%s uses plain HTTP, which is only for loopback; serve it over HTTPS", host)
	}
	return sandbox.ErrUnavailable.Errorf("the download from %s failed (%s); try again", host, oneLine(err))
}

// explainGuard leaves out the network's error, which has addresses in it.
func explainGuard(host string, decision egress.Decision) error {
	if decision.Outcome == egress.Failed {
		return sandbox.ErrUnavailable.Errorf("can't reach the registry %s (%s); check the name, and try again", host, decision)
	}
	return fault.Forbidden.Errorf("can't pull from %s (%s); the operator can list that host under `egress.destinations`, if it is public, "+
		"or name this tenant in the `tenants` of %[1]s under `registries:`", host, decision).With("reason", decision.Reason)
}

// explainStatus leaves out the registry's own words, which could echo a password.
func (r *registry) explainStatus(status int) error {
	host := r.ref.Context().RegistryStr()
	denied := status == http.StatusUnauthorized || status == http.StatusForbidden
	switch {
	case denied && r.anonymous:
		return sandbox.ErrRejected.Errorf("%s is private or does not exist (HTTP %d); check the name, or add a credential for %s under `registries:` in the settings", r.ref, status, host)
	case denied:
		return sandbox.ErrRejected.Errorf("%s refused the credential for %s (HTTP %d); check the name, and the username and password under `registries:`", host, r.ref, status)
	case status == http.StatusNotFound:
		return sandbox.ErrNotFound.Errorf("the registry has no image %s, or lacks a part of it; check the name and the tag", r.ref)
	case status == http.StatusTooManyRequests:
		return sandbox.ErrUnavailable.Errorf("%s is limiting pulls (HTTP %d); wait, or add a credential under `registries:`", host, status)
	default:
		return sandbox.ErrUnavailable.Errorf("%s answered HTTP %d; check that it is a registry, and try again", host, status)
	}
}
