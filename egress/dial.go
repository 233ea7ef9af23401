package egress

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"strings"
	"time"
)

const (
	dialTimeout = 30 * time.Second
	// dialStagger is how long an address has before the next is tried beside it.
	dialStagger = 250 * time.Millisecond
	maxDials    = 8
)

// dialAny returns the first connection to be made. A dead address may take
// minutes to fail, so the others don't wait for it.
func (e *Evaluator) dialAny(ctx context.Context, addresses []netip.Addr, port int) (net.Conn, netip.Addr, error) {
	type attempt struct {
		conn    net.Conn
		address netip.Addr
		err     error
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	attempts, pending := make(chan attempt), 0
	defer func() {
		cancel()
		for range pending {
			if late := <-attempts; late.err == nil {
				late.conn.Close()
			}
		}
	}()
	var errs []error
	for untried := alternateFamilies(addresses); len(untried) > 0 || pending > 0; {
		var next <-chan time.Time
		if len(untried) > 0 {
			address := untried[0]
			untried, pending, next = untried[1:], pending+1, time.After(dialStagger)
			go func() {
				conn, err := e.dial(ctx, netip.AddrPortFrom(address, uint16(port)))
				attempts <- attempt{conn, address, err}
			}()
		}
		select {
		case <-next:
		case a := <-attempts:
			if pending--; a.err == nil {
				return a.conn, a.address, nil
			}
			errs = append(errs, a.err)
		}
	}
	return nil, netip.Addr{}, errors.Join(errs...)
}

// alternateFamilies chooses the addresses to try, so that a network which lacks
// one of IPv4 and IPv6 soon gets to the other.
func alternateFamilies(addresses []netip.Addr) []netip.Addr {
	var first, other, chosen []netip.Addr
	for _, address := range addresses {
		if address.Is4() == addresses[0].Is4() {
			first = append(first, address)
		} else {
			other = append(other, address)
		}
	}
	for ; len(chosen) < min(len(addresses), maxDials); first, other = other, first {
		if len(first) > 0 {
			chosen, first = append(chosen, first[0]), first[1:]
		}
	}
	return chosen
}

func (e *Evaluator) dial(ctx context.Context, target netip.AddrPort) (net.Conn, error) {
	if e.options.ParentProxy == "" {
		return e.options.Dial(ctx, "tcp", target.String())
	}
	parent, err := e.options.Dial(ctx, "tcp", e.options.ParentProxy)
	if err != nil {
		return nil, fmt.Errorf("the parent proxy: %w", err)
	}
	stop := context.AfterFunc(ctx, func() { parent.Close() })
	tunnel, err := askParent(parent, target)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		parent.Close()
		return nil, fmt.Errorf("the parent proxy: %w", err)
	}
	return tunnel, nil
}

func askParent(parent net.Conn, target netip.AddrPort) (net.Conn, error) {
	if _, err := fmt.Fprintf(parent, "CONNECT %[1]s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", target); err != nil {
		return nil, err
	}
	reader := bufio.NewReaderSize(parent, maxHeaderBytes)
	if _, err := peekHeader(reader); err != nil {
		return nil, err
	}
	// The body, if it claims one, is the tunnel.
	response, err := http.ReadResponse(reader, &http.Request{Method: http.MethodHead})
	if err != nil {
		return nil, err
	}
	if response.StatusCode/100 != 2 {
		return nil, fmt.Errorf("it answered CONNECT %s with %.80q", target, response.Status)
	}
	return bufferedConn{parent, reader}, nil
}

// bufferedConn is a connection from which a reader has read ahead.
type bufferedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// CloseWrite passes on the end of a client's input, which a server may be waiting for.
func (c bufferedConn) CloseWrite() error { return closeWrite(c.Conn) }

func closeWrite(conn io.Writer) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

var parentPattern = regexp.MustCompile(`^([A-Za-z0-9_.-]+|\[[0-9A-Fa-f:.]+\])$`)

// checkParent doesn't quote the text, which may hold a password.
func checkParent(parent string) error {
	host, port := splitAuthority(parent, 0)
	switch {
	case strings.Contains(parent, "@"):
		return errors.New("the parent proxy has a login, which isn't supported; have it admit this machine by address")
	case parent != "" && (port == 0 || len(host) > 253 || !parentPattern.MatchString(host)):
		return errors.New("the parent proxy is not HOST:PORT; write it like proxy.example.com:3128, with no scheme")
	}
	return nil
}
