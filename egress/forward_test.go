package egress

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
)

const (
	postStart        = "POST http://api.example.com/ HTTP/1.1\r\nHost: api.example.com\r\n"
	websocketRequest = "GET http://api.example.com/ HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
	websocketGranted = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
)

func TestWhatTheServerIsSent(t *testing.T) {
	const (
		get     = "GET / HTTP/1.1\r\nHost: api.example.com\r\nConnection: close\r\n"
		post    = "POST / HTTP/1.1\r\nHost: api.example.com\r\nConnection: close\r\n"
		chunked = post + "Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n"
		start   = "GET http://api.example.com/ HTTP/1.1\r\n"
	)
	for name, test := range map[string]struct{ request, want string }{
		"the checked name": {
			"GET http://me:secret@API.example.com.:8080/a%2Fb?c=d HTTP/1.1\r\nHost: api.EXAMPLE.com:8080\r\n\r\n",
			"GET /a%2Fb?c=d HTTP/1.1\r\nHost: api.example.com:8080\r\nConnection: close\r\n\r\n",
		},
		"no hop's headers":      {start + "Connection: a, Host\r\nA: 1\r\nB: 2\r\nProxy-Authorization: x\r\nProxy-Connection: x\r\n\r\n", get + "B: 2\r\n\r\n"},
		"no folded line":        {start + "A: 1\r\n Host: other\r\n\r\n", get + "A: 1 Host: other\r\n\r\n"},
		"no bare newlines":      {"GET http://api.example.com HTTP/1.1\nA: 1\n\n", get + "A: 1\r\n\r\n"},
		"no h2c":                {start + "Connection: Upgrade\r\nUpgrade: h2c\r\n\r\n", get + "\r\n"},
		"no upgrade with body":  {start + "Upgrade: websocket\r\nContent-Length: 2\r\n\r\nhi", get + "Content-Length: 2\r\n\r\nhi"},
		"no pipelined request":  {getRequest + "GET / HTTP/1.1\r\nHost: other\r\n\r\n", get + "\r\n"},
		"nothing until a 101":   {websocketRequest + getRequest, "GET / HTTP/1.1\r\nHost: api.example.com\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"},
		"part of a body":        {postStart + "Content-Length: 9\r\n\r\nhi", post + "Content-Length: 9\r\n\r\nhi"},
		"a length, though hop":  {postStart + "Connection: Content-Length\r\nContent-Length: 2\r\n\r\nhi", post + "Content-Length: 2\r\n\r\nhi"},
		"one framing":           {postStart + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n2;x=y\r\nhi\r\n0\r\n\r\n", chunked},
		"no Host in a trailer":  {postStart + "Trailer: Host\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\nHost: other\r\n\r\n", chunked},
		"no chunks in HTTP/1.0": {"POST http://api.example.com/ HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", post + "Content-Length: 0\r\n\r\n"},
	} {
		inBubble(t, name, func(t *testing.T) {
			heard := make(chan string, 1)
			say(call(t, (&world{serve: recording(heard)}).evaluator(t)), test.request)
			equal(t, "request", <-heard, test.want)
		})
	}
}

func TestWhatTheClientIsSent(t *testing.T) {
	const (
		ok      = "HTTP/1.1 200 OK\r\n"
		chunked = ok + "Transfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n"
		closing = ok + "Connection: close\r\n"
	)
	for name, test := range map[string]struct {
		request, response, want string
		last                    bool
	}{
		"a length":         {getRequest, okResponse, okResponse, false},
		"chunks":           {getRequest, chunked, chunked, false},
		"an upload":        {postStart + "Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n", okResponse, okResponse, false},
		"an old server":    {getRequest, "HTTP/1.0 200 OK\r\n\r\nok", chunked, false},
		"HEAD":             {"HEAD" + getRequest[3:], ok + "Content-Length: 9\r\n\r\n", ok + "Content-Length: 9\r\n\r\n", false},
		"204":              {getRequest, "HTTP/1.1 204 No Content\r\n\r\n", "HTTP/1.1 204 No Content\r\n\r\n", false},
		"304":              {getRequest, "HTTP/1.1 304 Not Modified\r\nTransfer-Encoding: chunked\r\n\r\n", "HTTP/1.1 304 Not Modified\r\n\r\n", false},
		"an interim":       {getRequest, "HTTP/1.1 103 Early Hints\r\n" + reasonHeader + ": x\r\n\r\n" + okResponse, okResponse, false},
		"a second answer":  {getRequest, okResponse + "HTTP/1.1 403 Forbidden\r\n\r\n", okResponse, false},
		"a forged header":  {getRequest, ok + "glovebox-egress-reason: x\r\n" + reasonHeader + " : x\r\nContent-Length: 2\r\n\r\nok", okResponse, false},
		"a forged status":  {getRequest, "HTTP/1.1 200 (Glovebox: x)\r" + reasonHeader + ": x\r\nContent-Length: 2\r\n\r\nok", okResponse, false},
		"a forged trailer": {getRequest, ok + "Trailer: " + reasonHeader + "\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n" + reasonHeader + ": x\r\n\r\n", chunked, false},
		"an old client":    {"GET http://api.example.com/ HTTP/1.0\r\n\r\n", chunked, closing + "\r\nok", true},
		"a last request":   {postStart + "Connection: close\r\n\r\n", okResponse, closing + "Content-Length: 2\r\n\r\nok", true},
		"a short body":     {getRequest, okResponse[:len(okResponse)-1], okResponse[:len(okResponse)-1], true},
		"a missing chunk":  {getRequest, strings.TrimSuffix(chunked, "0\r\n\r\n"), strings.TrimSuffix(chunked, "0\r\n\r\n"), true},
	} {
		inBubble(t, name, func(t *testing.T) {
			c := call(t, (&world{serve: replying(test.response)}).evaluator(t))
			say(c, test.request)
			c.expect(test.want)
			if test.last {
				c.wantEnded()
				return
			}
			say(c, test.request)
			c.expect(test.want)
		})
	}
}

func TestInvalidResponse(t *testing.T) {
	for name, test := range map[string]struct{ request, response string }{
		"none":             {getRequest, ""},
		"not HTTP":         {getRequest, "SSH-2.0-OpenSSH\r\n"},
		"a huge header":    {getRequest, "HTTP/1.1 200 OK\r\nA: " + strings.Repeat("a", maxResponseHeaderBytes) + "\r\n\r\n"},
		"endless interims": {getRequest, strings.Repeat("HTTP/1.1 100 Continue\r\n\r\n", maxInterimResponses) + okResponse},
		"an unasked 101":   {getRequest, websocketGranted},
		"another protocol": {websocketRequest, strings.Replace(websocketGranted, "websocket", "h2c", 1)},
	} {
		inBubble(t, name, func(t *testing.T) {
			c := call(t, (&world{serve: replying(test.response)}).evaluator(t))
			wantAnswer(t, c.ask(test.request), http.StatusBadGateway, "no_response")
		})
	}
}

func TestExpectContinue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := call(t, (&world{serve: replying(okResponse)}).evaluator(t))
		wantAnswer(t, c.ask(postStart+"Expect: 100-continue\r\nContent-Length: 2\r\n\r\n"), http.StatusContinue, "")
		wantOK(t, c.ask("hi"))
	})
}

func TestServerEndsBeforeTheUploadDoes(t *testing.T) {
	for response, want := range map[string]int{"": 502, "HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n": 413} {
		synctest.Test(t, func(t *testing.T) {
			w := &world{serve: func(conn net.Conn) {
				_, _ = peekHeader(bufio.NewReader(conn))
				say(conn, response)
			}}
			c := call(t, w.evaluator(t))
			got := c.ask(postStart + "Content-Length: 999\r\n\r\n" + getRequest)
			equal(t, "status", got.StatusCode, want)
			drain(got.Body)
			c.wantEnded()
			w.wantReasons(t, Listed)
		})
	}
}

func TestBrokenChunkIsTheClientsFault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		heard := make(chan string, 1)
		c := call(t, (&world{serve: recording(heard)}).evaluator(t))
		wantAnswer(t, c.ask(postStart+"Transfer-Encoding: chunked\r\n\r\nzz\r\n"+getRequest), http.StatusBadRequest, MalformedRequest)
		_, body, _ := strings.Cut(<-heard, "\r\n\r\n")
		equal(t, "the body that was passed on", body, "")
	})
}

func TestStreamIsNotHeldBackAndEndsWithItsClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events := make(chan string)
		defer close(events)
		c := call(t, (&world{serve: func(conn net.Conn) {
			replying("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")(conn)
			for event := range events {
				say(conn, "1\r\n"+event+"\r\n")
			}
		}}).evaluator(t))
		body := c.ask(getRequest).Body
		for _, event := range []string{"a", "b"} {
			events <- event
			equal(t, "event", drain(io.LimitReader(body, 1)), event)
		}
		c.Close()
		events <- "c"
		c.wantEnded()
	})
}

func TestWebSocket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := call(t, (&world{serve: func(conn net.Conn) {
			replying(websocketGranted + "hello")(conn)
			_, _ = io.CopyN(conn, conn, 4)
		}}).evaluator(t))
		say(c, websocketRequest)
		c.expect(websocketGranted + "hello")
		say(c, "ping")
		c.expect("ping")
		c.wantEnded()
	})
}
