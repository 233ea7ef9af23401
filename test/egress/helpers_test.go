//go:build linux

package egress

import (
	"net/http"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/sealed"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startNode(t *testing.T, changes ...func(*config.Settings)) *product.Node {
	t.Helper()
	return product.Install(t).StartNode(t, sandbox.HostImage, changes...)
}

func serve(t *testing.T, network *sealed.Network, address string, handler http.HandlerFunc) {
	t.Helper()
	server, listener := &http.Server{Handler: handler}, network.Listen(t, address)
	go func() { _ = server.Serve(listener) }() // It ends when the test closes it.
	t.Cleanup(func() { server.Close() })
}

// prelude gives a script get(url), which returns a page or the reason why not,
// and tunnel(target), which returns a socket and the proxy's answer to CONNECT.
const prelude = `
import os, socket, sys, time, urllib.error, urllib.parse, urllib.request
def get(url):
    try:
        return urllib.request.urlopen(url, timeout=60).read().decode().strip()
    except urllib.error.HTTPError as error:
        return error.headers["Glovebox-Egress-Reason"]
def tunnel(target):
    proxy = urllib.parse.urlsplit(os.environ["https_proxy"])
    s = socket.create_connection((proxy.hostname, proxy.port), timeout=60)
    s.sendall(f"CONNECT {target} HTTP/1.1\r\n\r\n".encode())
    answer = b""
    while not answer.endswith(b"\r\n\r\n") and (byte := s.recv(1)):
        answer += byte
    return s, answer.decode().split("\r\n")[0]
`

func script(source string) sandbox.Command { return product.Online("python3", "-uc", prelude+source) }

// lines runs a script with the network, and returns what it printed.
func lines(t *testing.T, box *product.Sandbox, source string) []string {
	t.Helper()
	result := box.Execute(t, script(source))
	if result.ExitCode == nil || *result.ExitCode != 0 {
		t.Fatal(product.Describe(result))
	}
	return strings.Split(strings.TrimSpace(string(result.Stdout)), "\n")
}
