package nodewire

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/glovebox-sh/glovebox/internal/iofunc"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/fake"
	"github.com/glovebox-sh/glovebox/test/rig/certs"
)

// remote is a node that is served on loopback.
type remote struct {
	url        string
	trust      *tls.Config
	credential Credential
	stop       func()
}

func serveRemote(t *testing.T, node sandbox.Node, changes ...func(*x509.Certificate)) remote {
	authority := certs.NewAuthority(t, t.TempDir())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	r := remote{"https://" + listener.Addr().String(), authority.Client(), newCredential(), func() { cancel(); serving.Wait() }}
	config := authority.Issue(t, changes...).Server(t)
	serving.Go(func() {
		if err := ServeTLS(ctx, listener, config, r.credential, node, func() error { return nil }, slog.New(slog.DiscardHandler)); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(r.stop)
	return r
}

func (r remote) dial(t *testing.T) *Client {
	client, closeIdle := DialTLS(r.url, r.trust, r.credential)
	t.Cleanup(closeIdle)
	return client
}

func TestDefiniteRefusals(t *testing.T) {
	// Any call that reached it would panic.
	var node stubNode
	good, stopped := serveRemote(t, node), serveRemote(t, node)
	plain := httptest.NewServer(nil)
	defer plain.Close()
	misnamed := serveRemote(t, node, func(c *x509.Certificate) { c.IPAddresses = nil })
	expired := serveRemote(t, node, func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) })
	stopped.stop()
	for want, r := range map[string]remote{
		"refused control's credential": {url: good.url, trust: good.trust, credential: newCredential()},
		"credential_file of both":      {url: good.url, trust: good.trust},
		"not trusted":                  {url: good.url, trust: stopped.trust, credential: good.credential},
		"not https":                    {url: plain.URL, trust: good.trust, credential: good.credential},
		"does not speak TLS":           {url: "https://" + plain.Listener.Addr().String(), trust: good.trust},
		"for another name":             misnamed,
		"has expired":                  expired,
		"connection refused":           stopped,
	} {
		c, ctx := r.dial(t), t.Context()
		_, provision := c.Provision(ctx, sandbox.Spec{})
		_, execute := c.Execute(ctx, sandbox.Handle{}, someCommand, nil)
		_, write := c.Workspace(sandbox.Handle{}).Write(ctx, "a", strings.NewReader(strings.Repeat("a", 4<<20)), anySize)
		_, read := c.Workspace(sandbox.Handle{}).Read(ctx, "a", io.Discard, 1)
		for _, err := range []error{provision, execute, write, read} {
			wantError(t, err, sandbox.ErrUnavailable, want)
			if errors.Is(err, sandbox.ErrNoAnswer) || strings.Contains(err.Error(), "127.0.0.1") {
				t.Errorf("%s: got %v", want, err)
			}
		}
	}
}

func TestTheJudgesTokenGivesNoAccessToTheNode(t *testing.T) {
	r := serveRemote(t, fake.NewNode())
	transport := &http.Transport{TLSClientConfig: r.trust, Protocols: onlyHTTP2()}
	defer transport.CloseIdleConnections()
	for to, admitted := range map[audience]bool{nodeAudience: true, judgeAudience("a"): false, judgeAudience(""): false} {
		if _, err := NewClient(remoteClient{transport, r.credential.authorization(to)}, r.url).Describe(t.Context(), ""); admitted != (err == nil) {
			t.Errorf("the token for the %s: %v", to, err)
		}
	}
}

func TestACallThatWasCutOffIsNoRefusal(t *testing.T) {
	c := serveRemote(t, stubNode{destroy: func(context.Context, sandbox.Handle) error { panic(http.ErrAbortHandler) }}).dial(t)
	if err := c.Destroy(t.Context(), sandbox.Handle{}); !errors.Is(err, sandbox.ErrNoAnswer) {
		t.Errorf("got %v", err)
	}
}

type stalledWriter struct {
	ctx     context.Context
	stalled func()
}

func (w stalledWriter) Write([]byte) (int, error) {
	w.stalled()
	<-w.ctx.Done()
	return 0, w.ctx.Err()
}

func TestStalledTransfersHoldUpNoOtherRemoteCall(t *testing.T) {
	const size = 4 * streamWindowBytes
	files := fake.NewWorkspace()
	_, err := files.Write(t.Context(), "big", strings.NewReader(strings.Repeat("a", size)), anySize)
	must(t, err)
	remoteFiles := serveRemote(t, stubNode{files: stallingWorkspace{files}}).dial(t).Workspace(sandbox.Handle{})
	_, err = remoteFiles.Stat(t.Context(), "big") // The rest share its connection.
	must(t, err)
	ctx, abandon := context.WithCancel(t.Context())
	var transfers, stalled sync.WaitGroup
	defer transfers.Wait()
	defer abandon()
	for range 8 {
		stalled.Add(2)
		sent, announce := 0, sync.OnceFunc(stalled.Done)
		transfers.Go(func() { _, _ = remoteFiles.Read(ctx, "big", stalledWriter{ctx, stalled.Done}, size) })
		transfers.Go(func() {
			_, _ = remoteFiles.Write(ctx, "stall", iofunc.Reader(func(p []byte) (int, error) {
				if sent += len(p); sent >= streamWindowBytes {
					announce()
				}
				return len(p), nil
			}), anySize)
		})
	}
	stalled.Wait()
	if transfer, err := remoteFiles.Read(ctx, "big", io.Discard, size); err != nil {
		t.Errorf("got %+v, %v", transfer, err)
	}
}

// stallingWorkspace never reads an upload.
type stallingWorkspace struct{ sandbox.Workspace }

func (stallingWorkspace) Write(ctx context.Context, _ string, _ io.Reader, _ sandbox.WriteOptions) (sandbox.Transfer, error) {
	<-ctx.Done()
	return sandbox.Transfer{}, ctx.Err()
}

// mutableConn drops what is written to it once muted is closed.
type mutableConn struct {
	net.Conn
	muted chan struct{}
}

func (c mutableConn) Write(data []byte) (int, error) {
	select {
	case <-c.muted:
		return len(data), nil
	default:
		return c.Conn.Write(data)
	}
}

func TestALongCallLastsUntilItsPeerFallsSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := net.Pipe()
		muted := make(chan struct{})
		node := stubNode{destroy: func(ctx context.Context, _ sandbox.Handle) error { <-ctx.Done(); return ctx.Err() }}
		// The bubble's clock stops with the test, and a server that is shutting down needs it.
		var serving sync.WaitGroup
		t.Cleanup(serving.Wait)
		serving.Go(func() { _ = ServePrivate(t.Context(), mutableConn{theirs, muted}, node, func() error { return nil }) })
		transport := &http.Transport{
			Protocols: plainHTTP2(), HTTP2: remoteHTTP2(), IdleConnTimeout: idleTimeout,
			DialContext: func(context.Context, string, string) (net.Conn, error) { return ours, nil },
		}
		// Just after a ping, which is the worst moment.
		mutedAt := time.Now().Add(time.Hour + time.Millisecond)
		time.AfterFunc(time.Until(mutedAt), func() { close(muted) })
		err := NewClient(remoteClient{transport: transport}, "http://node").Destroy(t.Context(), sandbox.Handle{})
		if silence := time.Since(mutedAt); !errors.Is(err, sandbox.ErrNoAnswer) || silence < 0 || silence > 15*time.Second {
			t.Errorf("after %s of silence: %v", silence, err)
		}
	})
}
