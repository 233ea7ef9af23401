// Package frontdoor serves control's front doors on one port, and closes it in
// order. Each door is a package beneath this one. Start at [Listen].
package frontdoor

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/plane"
	"github.com/glovebox-sh/glovebox/internal/frontdoor/console"
	"github.com/glovebox-sh/glovebox/internal/frontdoor/e2b"
	"github.com/glovebox-sh/glovebox/internal/frontdoor/httpapi"
	"github.com/glovebox-sh/glovebox/internal/frontdoor/mcp"
	"github.com/glovebox-sh/glovebox/internal/tlsfiles"
	"github.com/glovebox-sh/glovebox/internal/wire/nodewire"
)

const (
	maxHeaderBytes = 64 << 10
	headerTimeout  = 10 * time.Second
	// idleTimeout is longer than that of common load balancers, so that they hang up first.
	idleTimeout = 11 * time.Minute
	// farewellTimeout is how long the last answers get to reach their callers.
	farewellTimeout = 10 * time.Second
)

// Listener is an open port.
type Listener struct {
	net.Listener
	settings *config.Settings
	// tls is nil for plain HTTP.
	tls *tls.Config
	// forNodes is nil unless the settings name a second port.
	forNodes net.Listener
}

// Listen opens the port that the settings name.
func Listen(settings *config.Settings) (l *Listener, err error) {
	if err := settings.CheckListener(); err != nil {
		return nil, err
	}
	l = &Listener{settings: settings}
	if files := settings.TLS; files.CertificateFile != "" {
		if l.tls, err = tlsfiles.Server(files.CertificateFile, files.KeyFile); err != nil {
			return nil, settings.Blame("tls", err)
		}
	}
	if l.Listener, err = listen(settings.Listen, "with --listen"); err != nil {
		return nil, settings.Blame("listen", err)
	}
	if l.forNodes, err = listenForNodes(settings); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func listen(address, how string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if operation, ok := errors.AsType[*net.OpError](err); ok {
		return nil, fmt.Errorf("can't listen on %s (%w); stop what is there, or name another address %s", address, operation.Err, how)
	}
	return listener, err
}

// Close closes both ports.
func (l *Listener) Close() error {
	if l.forNodes != nil {
		l.forNodes.Close()
	}
	return l.Listener.Close()
}

// Serve answers requests until ctx ends. Those under way then get the settings'
// grace to finish, and after it an answer that says what became of them.
func (l *Listener) Serve(ctx context.Context, control *plane.Plane, log *slog.Logger) error {
	server := &http.Server{
		Handler: route(ctx, control, log), TLSConfig: l.tls, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout,
		// By default, one upload that waits for its sandbox would stall the rest of its connection.
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 1 << 20, MaxReceiveBufferPerConnection: 32 << 20},
	}
	defer server.Close()
	server.RegisterOnShutdown(control.Approvals.StopWaiting)
	failed := make(chan error, 2)
	if l.forNodes != nil {
		second := nodeServer(server)
		defer second.Close()
		go func() { failed <- second.Serve(l.forNodes) }()
	}
	go func() {
		if l.tls != nil {
			failed <- server.ServeTLS(l.Listener, "", "")
		} else {
			failed <- server.Serve(l.Listener)
		}
	}()
	l.announce(log)
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	grace := time.Duration(l.settings.ShutdownGrace)
	log.Info("shutting down; a second signal ends it at once", "grace", grace)
	wait := func(limit time.Duration) {
		waiting, cancel := context.WithTimeout(context.Background(), limit)
		defer cancel()
		_ = server.Shutdown(waiting) // Whatever is left gets the next step.
	}
	wait(grace)
	control.Release()
	wait(farewellTimeout)
	control.Sandboxes.Detach()
	return nil
}

func (l *Listener) announce(log *slog.Logger) {
	scheme := "https"
	if l.tls == nil {
		scheme = "http"
		if !l.Addr().(*net.TCPAddr).IP.IsLoopback() {
			log.Warn("credentials reach this port unencrypted; set tls, unless a proxy on a private network does that")
		}
	}
	url := scheme + "://" + l.Addr().String()
	log.Info("listening", "url", url, "auth_mode", l.settings.AuthMode, "console", url+console.Path)
}

func route(stopping context.Context, control *plane.Plane, log *slog.Logger) http.Handler {
	judge := control.JudgeHandler()
	api := httpapi.NewWithDoors(httpapi.Services{
		Authenticator: control.Authenticator, Keys: control.Keys, Catalog: control.Catalog, Images: control.Images,
		Sandboxes: control.Sandboxes, Leases: control.Leases, Artifacts: control.Artifacts, Approvals: control.Approvals, Tools: control.Tools,
		Store: control.Store, Ready: control.Ready, Metrics: control.Metrics, Registry: control.Registry, Log: log,
	}, func(api http.Handler) httpapi.Door {
		return httpapi.Door{Path: mcp.Path, MaxBody: mcp.MaxBodyBytes, Serve: mcp.NewHandler(stopping, api).Serve}
	}, e2b.New(e2b.Services{Authenticator: control.Authenticator, Tokens: control.SandboxTokens, Catalog: control.Catalog, Sandboxes: control.Sandboxes}))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == nodewire.JudgePath:
			judge.ServeHTTP(w, r)
		case console.Claims(r):
			console.Serve(w, r)
		default:
			api.ServeHTTP(w, r)
		}
	})
}
