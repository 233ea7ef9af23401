package egress

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
)

// forward passes one plain request to its server, and the response back. Each is
// parsed and written anew, so that the server can't read a second request into
// the first. It reports whether the client may send another.
func (e *Evaluator) forward(c *client, request *http.Request, server net.Conn, d Decision) (reusable bool) {
	defer server.Close()
	// No other upgrade is passed on: after h2c, a client could name any host.
	websocket := strings.EqualFold(request.Header.Get("Upgrade"), "websocket")
	body := &requestBody{from: request.Body}
	if request.Body == http.NoBody {
		body.finished.Store(true)
	} else {
		request.Body = body
	}
	if strings.EqualFold(request.Header.Get("Expect"), "100-continue") && request.ProtoAtLeast(1, 1) {
		request.Header.Del("Expect")
		if _, err := io.WriteString(c, "HTTP/1.1 100 Continue\r\n\r\n"); err != nil {
			return false
		}
	}
	removeHopHeaders(request.Header, websocket)
	if _, named := request.Header["User-Agent"]; !named {
		request.Header.Set("User-Agent", "")
	}
	lastRequest := request.Close || !request.ProtoAtLeast(1, 1)
	request.RequestURI, request.URL.User, request.Close = "", nil, false

	response, err := e.send(request.WithContext(c.ctx), server, d)
	if err != nil {
		c.answer(http.StatusBadGateway, "no_response", "connected to "+d.Host+", which sent no valid response")
		return false
	}
	defer response.Body.Close()
	switched, isSwitch := response.Body.(io.ReadWriteCloser)
	removeHopHeaders(response.Header, isSwitch)
	response.Header.Del(reasonHeader)
	response.ProtoMajor, response.ProtoMinor = 1, 1
	if isSwitch {
		response.Body = nil
		if websocket && body.finished.Load() && writeResponse(c, response) == nil {
			c.splice(switched)
		}
		return false
	}
	if response.TransferEncoding = nil; response.ContentLength < 0 && request.ProtoAtLeast(1, 1) {
		response.TransferEncoding = []string{"chunked"}
	}
	// The rest of an unsent body would be taken for the next request.
	response.Close = lastRequest || !body.finished.Load()
	return writeResponse(c, response) == nil && !response.Close
}

// removeHopHeaders removes what is meant only for one connection.
func removeHopHeaders(header http.Header, keepWebSocket bool) {
	for _, names := range header.Values("Connection") {
		for name := range strings.SplitSeq(names, ",") {
			header.Del(strings.TrimSpace(name))
		}
	}
	for _, name := range []string{"Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authorization", "Proxy-Authenticate", "Te", "Upgrade"} {
		header.Del(name)
	}
	if keepWebSocket {
		header.Set("Connection", "Upgrade")
		header.Set("Upgrade", "websocket")
	}
}

// requestBody notes when it has been read to its end. Closing it does nothing,
// where the library's own would wait for the rest.
type requestBody struct {
	from     io.Reader
	finished atomic.Bool
}

func (b *requestBody) Read(p []byte) (int, error) {
	if b.finished.Load() {
		return 0, io.EOF
	}
	n, err := b.from.Read(p)
	b.finished.Store(err == io.EOF)
	return n, err
}

func (*requestBody) Close() error { return nil }

// writeResponse gathers the library's many small writes, but holds nothing back
// while it waits for the server: the response may be a stream of events.
func writeResponse(to io.Writer, response *http.Response) error {
	buffer := bufio.NewWriterSize(to, 64<<10)
	if response.Body != nil && response.Body != http.NoBody {
		response.Body = flushingBody{response.Body, buffer}
	}
	// Without its ReadFrom, which would read into the buffer that is being flushed.
	if err := response.Write(struct{ io.Writer }{buffer}); err != nil {
		return err
	}
	return buffer.Flush()
}

type flushingBody struct {
	io.ReadCloser
	buffer *bufio.Writer
}

func (b flushingBody) Read(p []byte) (int, error) {
	if err := b.buffer.Flush(); err != nil {
		return 0, err
	}
	return b.ReadCloser.Read(p)
}
