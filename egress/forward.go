package egress

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
)

const (
	maxResponseHeaderBytes = 64 << 10
	maxInterimResponses    = 16
)

// forward passes one plain request to its server, and the response back. Each is
// parsed and written anew, so that the server can't read a second request into
// the first. It reports whether the client may send another.
//
// An [http.Transport] won't do: it reports a server's failure only once the
// client has sent its whole body, and can lose an answer that comes before that.
func (e *Evaluator) forward(c *client, request *http.Request, server net.Conn, d Decision) (reusable bool) {
	defer server.Close()
	defer context.AfterFunc(c.ctx, func() { server.Close() })()

	modern := request.ProtoAtLeast(1, 1)
	if modern && strings.EqualFold(request.Header.Get("Expect"), "100-continue") {
		if _, err := io.WriteString(c, "HTTP/1.1 100 Continue\r\n\r\n"); err != nil {
			return false
		}
	}
	outbound, body := outboundRequest(request, d), &requestBody{from: request.Body, server: server}
	if request.Body == http.NoBody {
		body.finished.Store(true)
	} else {
		outbound.Body = body
	}
	// A server that stops reading may still have answered.
	c.workers.Go(func() { _ = writeMessage(server, &outbound.Body, outbound.Write) })

	fromServer := bufferedConn{server, bufio.NewReaderSize(server, maxResponseHeaderBytes)}
	response, err := readResponse(fromServer.reader, request)
	switch {
	case c.ctx.Err() != nil:
		return false
	case body.broken.Load():
		c.refuse(e.reject(c.ctx, d.because(Refused, MalformedRequest), nil))
		return false
	case err != nil:
		c.answer(http.StatusBadGateway, "no_response", "connected to "+d.Host+", which sent no valid response")
		return false
	}
	switched := response.StatusCode == http.StatusSwitchingProtocols
	removeHopHeaders(response.Header, switched)
	// The reason's header, a trailer or the status's text could pass for the proxy's own word.
	response.Header.Del(reasonHeader)
	response.Status, response.Trailer = "", nil
	response.ProtoMajor, response.ProtoMinor = 1, 1
	if response.TransferEncoding = nil; response.ContentLength < 0 && modern {
		response.TransferEncoding = []string{"chunked"}
	}
	// The rest of an unsent body would be taken for the next request.
	response.Close = !switched && (request.Close || !modern || !body.finished.Load())
	if err := writeMessage(c, &response.Body, response.Write); err != nil {
		return false
	}
	if switched {
		c.splice(fromServer)
	}
	return !switched && !response.Close
}

// outboundRequest is what the server is sent, but for the body. It has no
// trailer, where a second Host could hide.
func outboundRequest(request *http.Request, d Decision) *http.Request {
	header, websocket := request.Header.Clone(), asksForWebSocket(request)
	removeHopHeaders(header, websocket)
	header.Del("Expect")
	if _, named := header["User-Agent"]; !named {
		header.Set("User-Agent", "") // Or the library would add its own.
	}
	return &http.Request{
		Method:           request.Method,
		URL:              request.URL,
		Host:             checkedHost(request, d),
		Header:           header,
		ContentLength:    request.ContentLength,
		TransferEncoding: request.TransferEncoding,
		Close:            !websocket,
	}
}

// asksForWebSocket reports whether the request is the one upgrade that is passed
// on: after h2c, a client could name any host. It may have no body, which a
// server that ignored it would read as the next request.
func asksForWebSocket(request *http.Request) bool {
	return request.Method == http.MethodGet && request.Body == http.NoBody && namesWebSocket(request.Header)
}

func namesWebSocket(header http.Header) bool {
	return strings.EqualFold(header.Get("Upgrade"), "websocket")
}

// readResponse returns the final response to a request.
func readResponse(server *bufio.Reader, request *http.Request) (*http.Response, error) {
	for range maxInterimResponses {
		if _, err := peekHeader(server); err != nil {
			return nil, err
		}
		response, err := http.ReadResponse(server, request)
		switch {
		case err != nil:
			return nil, err
		case response.StatusCode >= http.StatusOK:
			return response, nil
		case response.StatusCode != http.StatusSwitchingProtocols:
		case asksForWebSocket(request) && namesWebSocket(response.Header):
			return response, nil
		default:
			return nil, errors.New("the server switched to a protocol that wasn't asked for")
		}
	}
	return nil, errors.New("the server sent only interim responses")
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

// requestBody notes how it ended. If that was badly, it hangs up on the server,
// which would wait for the rest.
type requestBody struct {
	from             io.Reader
	server           io.Closer
	finished, broken atomic.Bool
}

func (b *requestBody) Read(p []byte) (int, error) {
	if b.finished.Load() {
		return 0, io.EOF
	}
	n, err := b.from.Read(p)
	if err == io.EOF {
		b.finished.Store(true)
	} else if err != nil {
		b.broken.Store(true)
		b.server.Close()
	}
	return n, err
}

func (*requestBody) Close() error { return nil }

// writeMessage runs the Write of a request or a response. It gathers the library's
// many small writes, but holds nothing back while it waits for more of the body,
// which may be a stream of events.
func writeMessage(to io.Writer, body *io.ReadCloser, write func(io.Writer) error) error {
	buffer := bufio.NewWriterSize(to, 32<<10)
	if *body != nil && *body != http.NoBody {
		// The library's own Close would read the body to its end, which may never come.
		*body = io.NopCloser(flushingReader{*body, buffer})
	}
	// With WriteByte, so that the library adds no buffer. Without ReadFrom, which
	// would read into the buffer that is being flushed.
	err := write(struct {
		io.Writer
		io.ByteWriter
	}{buffer, buffer})
	return errors.Join(err, buffer.Flush())
}

type flushingReader struct {
	from   io.Reader
	buffer *bufio.Writer
}

func (r flushingReader) Read(p []byte) (int, error) {
	if err := r.buffer.Flush(); err != nil {
		return 0, err
	}
	return r.from.Read(p)
}
