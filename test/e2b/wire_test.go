//go:build linux

package e2b

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// box is a sandbox, with a caller that has its token and no key.
type box struct {
	*product.Caller
	id, token string
}

func obtain(t *testing.T, caller *product.Caller, status int, request string, body any) box {
	t.Helper()
	reply := caller.Expect(t, status, request, body)
	b := box{id: reply.Get("sandboxID"), token: reply.Get("envdAccessToken")}
	b.Caller = (&product.Caller{URL: caller.URL, HTTP: caller.HTTP}).With("X-Access-Token", b.token).With("E2b-Sandbox-Id", b.id)
	return b
}

func createBox(t *testing.T, caller *product.Caller, body object) box {
	t.Helper()
	return obtain(t, caller, http.StatusCreated, "POST /v2/sandboxes", body)
}

func connectBox(t *testing.T, caller *product.Caller, id string) box {
	t.Helper()
	return obtain(t, caller, http.StatusOK, "POST /sandboxes/"+id+"/connect", nil)
}

// signedURL returns the path and the query of a file's download.
func (b box) signedURL(path string) string {
	digest := sha256.Sum256([]byte(path + ":read::" + b.token))
	return "/files?" + url.Values{"path": {path}, "signature": {"v1_" + base64.RawStdEncoding.EncodeToString(digest[:])}}.Encode()
}

var streamed = []string{"Start", "Connect", "StreamInput", "WatchDir"}

// send is [product.Caller.Do] for any of the door's routes. Of a stream, it returns the messages, one on each line.
func send(t *testing.T, caller *product.Caller, request, body string) product.Reply {
	t.Helper()
	if !slices.Contains(streamed, request[strings.LastIndex(request, "/")+1:]) {
		return caller.With("Content-Type", "application/json").Do(t, request, body)
	}
	reply := caller.With("Content-Type", "application/connect+json").Do(t, request, string(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(body))))+body)
	var messages []string
	for rest := []byte(reply.Body); len(rest) >= 5; {
		end := min(5+int(binary.BigEndian.Uint32(rest[1:])), len(rest))
		messages, rest = append(messages, strings.TrimSpace(string(rest[5:end]))), rest[end:]
	}
	reply.Body = product.Document(strings.Join(messages, "\n"))
	return reply
}

// outcome returns a reply's status or, for a stream, the one that goes with the error at its end.
func outcome(reply product.Reply) int {
	if reply.Header.Get("Content-Type") != "application/connect+json" {
		return reply.Status
	}
	last := reply.Body[strings.LastIndex(string(reply.Body), "\n")+1:]
	return map[string]int{
		"<missing>": http.StatusOK, "invalid_argument": http.StatusBadRequest, "unauthenticated": http.StatusUnauthorized,
		"permission_denied": http.StatusForbidden, "not_found": http.StatusNotFound, "unavailable": http.StatusServiceUnavailable,
	}[last.Get("error.code")]
}

// want fails the test unless a request has one of the outcomes, and its reply holds a text.
func want(t *testing.T, caller *product.Caller, request, body, text string, statuses ...int) product.Reply {
	t.Helper()
	reply := send(t, caller, request, body)
	if !slices.Contains(statuses, outcome(reply)) || !strings.Contains(string(reply.Body), text) || reply.Header.Get("X-Request-Id") == "" {
		t.Errorf("%s: got %d, want %d with %q and a request id: %.500s", request, outcome(reply), statuses, text, reply.Body)
	}
	return reply
}

func contains[T ~string](t *testing.T, text T, part string) {
	t.Helper()
	if !strings.Contains(string(text), part) {
		t.Errorf("%q is not in %.2000q", part, text)
	}
}
