package images

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/compression"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

var errPassed = errors.New("passed on")

// unplugged sends nothing anywhere.
type unplugged struct{}

func (unplugged) RoundTrip(*http.Request) (*http.Response, error) { return nil, errPassed }

func TestPlainHTTPIsOnlyForLoopback(t *testing.T) {
	for url, want := range map[string]error{
		"https://registry.example.com/v2/": errPassed,
		"http://localhost:5000/v2/":        errPassed,
		"http://127.0.0.1:5000/v2/":        errPassed,
		"http://[::1]:5000/v2/":            errPassed,
		"http://registry.example.com/v2/":  errPlainHTTP,
		"http://localhost.example.com/v2/": errPlainHTTP,
		"http://192.0.2.1:5000/v2/":        errPlainHTTP,
	} {
		if _, err := (encryptedOnly{unplugged{}}).RoundTrip(httptest.NewRequest(http.MethodGet, url, nil)); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", url, err, want)
		}
	}
}

func TestSilentRegistryIsGivenUp(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-request.Context().Done()
	}))
	defer server.Close()
	response, err := (&http.Client{Transport: newTransport(20 * time.Millisecond)}).Get(server.URL)
	if err == nil {
		defer response.Body.Close()
		_, err = io.ReadAll(response.Body)
	}
	if failure, ok := errors.AsType[net.Error](err); !ok || !failure.Timeout() {
		t.Errorf("got %v, want a timeout", err)
	}
}

func TestDecompressionHasALimit(t *testing.T) {
	for size, want := range map[int]error{1024: nil, 1025: sandbox.ErrTooLarge} {
		content, err := decompress(t.Context(), compression.None, bytes.NewReader(make([]byte, size)), 1024)
		if err == nil {
			_, err = io.Copy(io.Discard, content)
		}
		if !errors.Is(err, want) {
			t.Errorf("%d bytes: got %v, want %v", size, err, want)
		}
	}
}
