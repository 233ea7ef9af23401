package guest

import (
	"context"
	"errors"
	"net"
	"syscall"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// listenForProxy also sets the variables that send ordinary tools to the relay.
func listenForProxy(request *guestwire.Request) (net.Listener, error) {
	// Loopback never loses a peer, so it needs no keep-alives.
	config := net.ListenConfig{KeepAlive: -1}
	listener, err := config.Listen(context.Background(), "tcp4", guestwire.RelayAddress)
	if errors.Is(err, syscall.EADDRINUSE) {
		listener, err = config.Listen(context.Background(), "tcp4", "127.0.0.1:0")
	}
	if err != nil {
		return nil, err
	}
	proxy := "http://" + listener.Addr().String()
	// Not [::1] too, on which Python's httpx fails.
	const loopback = "localhost,.localhost,127.0.0.1,127.0.0.0/8,::1,0.0.0.0,sandbox"
	// curl reads http_proxy only in lower case, and other tools only in upper.
	request.Environment = override(request.Environment,
		"HTTP_PROXY="+proxy, "HTTPS_PROXY="+proxy, "NO_PROXY="+loopback,
		"http_proxy="+proxy, "https_proxy="+proxy, "no_proxy="+loopback,
		"NODE_USE_ENV_PROXY=1",
	)
	return listener, nil
}
