package egress

import (
	"bufio"
	"bytes"
	"errors"
	"net/http"
	"net/textproto"

	"golang.org/x/net/http/httpguts"
)

var (
	errHeaderTooLarge = errors.New("the header is too large")
	errNotHTTP        = errors.New("that is not HTTP/1")
)

// peekHeader waits for a whole header, which must fit in the reader's buffer.
func peekHeader(input *bufio.Reader) ([]byte, error) {
	for searched := 0; ; {
		if _, err := input.Peek(searched + 1); errors.Is(err, bufio.ErrBufferFull) {
			return nil, errHeaderTooLarge
		} else if err != nil {
			return nil, err
		}
		buffered, _ := input.Peek(input.Buffered())
		// Whatever else it is may be waiting for an answer, and never send a blank line.
		if line, _, whole := bytes.Cut(buffered, []byte("\n")); !httpguts.IsTokenRune(rune(buffered[0])) || whole && !bytes.Contains(line, []byte("HTTP/1.")) {
			return nil, errNotHTTP
		}
		if fresh := buffered[max(0, searched-2):]; bytes.Contains(fresh, []byte("\n\r\n")) || bytes.Contains(fresh, []byte("\n\n")) {
			return buffered, nil
		}
		searched = len(buffered)
	}
}

// readRequest is [http.ReadRequest] with a bounded header. The request's Host is
// the header's, which the library drops when the URL names a host too.
func readRequest(input *bufio.Reader) (*http.Request, error) {
	header, err := peekHeader(input)
	if err != nil {
		return nil, err
	}
	_, fields, _ := bytes.Cut(header, []byte("\n"))
	parsed, err := textproto.NewReader(bufio.NewReader(bytes.NewReader(fields))).ReadMIMEHeader()
	if err != nil {
		return nil, err
	}
	request, err := http.ReadRequest(input)
	if err != nil {
		return nil, err
	}
	for name := range request.Header {
		if !httpguts.ValidHeaderFieldName(name) {
			return nil, errNotHTTP
		}
	}
	if request.ProtoMajor != 1 {
		return nil, errNotHTTP
	}
	request.Host = parsed.Get("Host")
	return request, nil
}
