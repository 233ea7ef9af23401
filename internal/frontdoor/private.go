package frontdoor

import (
	"net"

	"github.com/glovebox-sh/glovebox/internal/config"
)

// Private returns a listener on a socket that only this process's user can reach.
func Private(socket net.Listener, settings *config.Settings) *Listener {
	return &Listener{Listener: localListener{socket}, settings: settings}
}

// localListener has its callers come from loopback, which is how auth_mode dev knows this machine's.
type localListener struct{ net.Listener }

func (localListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv6loopback} }

func (l localListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return localConn{conn, l.Addr()}, err
}

type localConn struct {
	net.Conn
	from net.Addr
}

func (c localConn) RemoteAddr() net.Addr { return c.from }
