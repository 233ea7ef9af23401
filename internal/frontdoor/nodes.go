package frontdoor

import (
	"crypto/tls"
	"net"
	"net/http"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/tlsfiles"
	"github.com/glovebox-sh/glovebox/internal/wire/nodewire"
)

// The second port lets nodes and a cluster's probes reach a replica whose own port
// is on loopback, or behind a certificate that they don't know.

func listenForNodes(settings *config.Settings) (net.Listener, error) {
	own := settings.NodeListener
	if own.Listen == "" {
		return nil, nil
	}
	secure, err := tlsfiles.Server(own.TLS.CertificateFile, own.TLS.KeyFile)
	if err != nil {
		return nil, settings.Blame("node_listener.tls", err)
	}
	listener, err := listen(own.Listen, "in node_listener.listen")
	if err != nil {
		return nil, settings.Blame("node_listener.listen", err)
	}
	return tls.NewListener(listener, secure), nil
}

// nodeServer serves those of the first server's routes that take no caller's identity.
func nodeServer(first *http.Server) *http.Server {
	routes := http.NewServeMux()
	for _, pattern := range []string{nodewire.JudgePath, "GET /health/live", "GET /health/ready"} {
		routes.Handle(pattern, first.Handler)
	}
	return &http.Server{Handler: routes, ErrorLog: first.ErrorLog, MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout}
}
