//go:build linux

package egress

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/sealed"
)

// site is a server at api.example.test, whose pages /endless and /trickle never end.
type site struct{ streaming atomic.Int64 }

func startSite(t *testing.T, network *sealed.Network) (*site, *product.Node) {
	s := &site{}
	network.DNS.Set(t, "api.example.test", "203.0.113.10")
	serve(t, network, "203.0.113.10:80", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/" {
			_, _ = io.WriteString(w, "hello") // The sandbox says whether it came.
			return
		}
		s.streaming.Add(1)
		defer s.streaming.Add(-1)
		chunk, pause := make([]byte, 32<<10), time.Duration(0)
		if r.URL.Path == "/trickle" {
			chunk, pause = chunk[:1], 200*time.Millisecond
		}
		for err := error(nil); err == nil; time.Sleep(pause) {
			_, err = w.Write(chunk)
			err = errors.Join(err, http.NewResponseController(w).Flush())
		}
	})
	return s, startNode(t, product.Allowing(t, "api.example.test:80"))
}

func (s *site) wantNoneStreaming(t *testing.T) {
	t.Helper()
	if !product.Eventually(func() bool { return s.streaming.Load() == 0 }) {
		t.Errorf("%d connections to the server are still open", s.streaming.Load())
	}
}

// runUntilItPrints returns a command's first output. Calling cancel returns its result.
func runUntilItPrints(t *testing.T, node *product.Node, box *product.Sandbox, command sandbox.Command) (first string, cancel func() sandbox.Result) {
	ctx, stop := context.WithCancel(t.Context())
	printed, results := make(chan string, 2), make(chan sandbox.Result, 1)
	go func() {
		defer close(printed)
		result, err := node.Execute(ctx, box.Handle, command, func(event sandbox.Event) {
			if event.Number == 1 {
				printed <- string(event.Data)
			}
		})
		if err != nil {
			t.Error(err)
		}
		results <- result
	}()
	return <-printed, func() sandbox.Result {
		stop()
		return <-results
	}
}

func TestTheRelayListensBeforeTheFirstCommand(t *testing.T) {
	sealed.Run(t, func(t *testing.T, network *sealed.Network) {
		_, node := startSite(t, network)
		// bash connects sooner after starting than any real client does.
		const request = `relay=${http_proxy#http://}; exec 3<> /dev/tcp/${relay/://}; printf 'GET http://api.example.test/ HTTP/1.0\r\n\r\n' >&3; cat <&3`
		for i := range 50 {
			box := node.NewSandbox(t)
			if result := box.Execute(t, product.Online("bash", "-c", request)); !strings.HasSuffix(string(result.Stdout), "\r\n\r\nhello") {
				t.Errorf("sandbox %d: %s", i+1, product.Describe(result))
			}
			must(t, node.Destroy(t.Context(), box.Handle))
		}
	})
}

func TestLoopbackBypassesTheProxy(t *testing.T) {
	sealed.Run(t, func(t *testing.T, network *sealed.Network) {
		_, node := startSite(t, network)
		onHost := network.Decoy(t, "127.0.0.1:8000")
		box := node.NewSandbox(t)
		box.Put(t, "page", "mine")
		wantLines(t, lines(t, box, `
import http.server, threading
threading.Thread(target=http.server.HTTPServer(("", 8000), http.server.SimpleHTTPRequestHandler).serve_forever, daemon=True).start()
for host in "localhost", "127.0.0.1":
    print(get(f"http://{host}:8000/page"))`), "mine", "mine")
		must(t, node.Stop())
		if onHost.Connections(t) != 0 || node.Log() != "" {
			t.Errorf("the proxy was involved: %s", node.Log())
		}
	})
}

func TestEndlessConnectionsHitTheirOwnCap(t *testing.T) {
	sealed.Run(t, func(t *testing.T, network *sealed.Network) {
		_, node := startSite(t, network)
		greedy := node.NewSandbox(t)
		first, cancel := runUntilItPrints(t, node, greedy, script(`
held, answers = [], set()
for i in range(5000):
    s, answer = tunnel("api.example.test:80")
    if " 200 " in answer:
        s.sendall(b"GET / HTTP/1.1\r\nHost: api.example.test\r\n\r\n")
        held.append(s)
    else:
        s.close()
        answers.add(answer)
    if i == 300:
        os.write(1, f"{len(held)} {answers}".encode())
time.sleep(100)`))
		if want := "128 {'HTTP/1.1 429 Too Many Requests (Glovebox: too_many_connections)'}"; first != want {
			t.Errorf("it says %q, want %q", first, want)
		}
		wantLines(t, lines(t, node.NewSandbox(t), `print({get("http://api.example.test/") for _ in range(20)})`), "{'hello'}")

		refusals := cancel().EgressRefusals
		if len(refusals) != 1 || refusals[0].Reason != egress.TooManyConnections || refusals[0].Count < 301-128 {
			t.Errorf("the refusals are %+v", refusals)
		}
		wantLines(t, lines(t, greedy, `print(get("http://api.example.test/"))`), "hello")
	})
}

func TestConnectionsEndWithTheirCommand(t *testing.T) {
	sealed.Run(t, func(t *testing.T, network *sealed.Network) {
		server, node := startSite(t, network)
		box := node.NewSandbox(t)
		for name, then := range map[string]string{
			"in mid-download":       "while True:\n    for page in pages: page.read(1 << 16)",
			"with nobody reading":   "time.sleep(100)",
			"with the cap exceeded": "more = [socket.create_connection(pages[0].fp.raw._sock.getpeername()) for _ in range(400)]\ntime.sleep(100)",
		} {
			first, cancel := runUntilItPrints(t, node, box, script(`
pages = [urllib.request.urlopen("http://api.example.test/endless") for _ in range(20)]
os.write(1, b"open")
`+then))
			if first != "open" || server.streaming.Load() != 20 {
				t.Errorf("%s: it says %q, with %d connections", name, first, server.streaming.Load())
			}
			if result := cancel(); result.KilledBy != sandbox.KilledCancelled {
				t.Errorf("%s: %s", name, product.Describe(result))
			}
			server.wantNoneStreaming(t)
			// A reboot would mean that the kill was stuck behind the downloads.
			if next := box.Execute(t, script(`print(get("http://api.example.test/"))`)); next.ProcessesReset || string(next.Stdout) != "hello\n" {
				t.Errorf("%s: the next command (rebooted: %t) gave %s", name, next.ProcessesReset, product.Describe(next))
			}
		}
	})
}

func TestAbandonedConnectionsGiveUpTheirPlaces(t *testing.T) {
	sealed.Run(t, func(t *testing.T, network *sealed.Network) {
		server, node := startSite(t, network)
		// Three times the cap, one at a time, and then some that only trickle.
		first, cancel := runUntilItPrints(t, node, node.NewSandbox(t), script(`
for page in ["endless"] * 400 + ["trickle"] * 20:
    with urllib.request.urlopen("http://api.example.test/" + page) as page:
        page.read(1)
os.write(1, b"abandoned")
time.sleep(100)`))
		server.wantNoneStreaming(t)
		if result := cancel(); first != "abandoned" || result.KilledBy != sandbox.KilledCancelled || len(result.EgressRefusals) > 0 {
			t.Error(product.Describe(result), result.EgressRefusals)
		}
	})
}

func TestAClientThatHasFinishedSendingStillGetsItsAnswer(t *testing.T) {
	sealed.Run(t, func(t *testing.T, network *sealed.Network) {
		_, node := startSite(t, network)
		wantLines(t, lines(t, node.NewSandbox(t), `
s, _ = tunnel("api.example.test:80")
s.sendall(b"GET / HTTP/1.0\r\nHost: api.example.test\r\n\r\n")
s.shutdown(socket.SHUT_WR)
print(s.makefile().read().split()[-1])`), "hello")
	})
}

func TestTheRelayMakesWayForAnEarlierCommandsPort(t *testing.T) {
	sealed.Run(t, func(t *testing.T, network *sealed.Network) {
		_, node := startSite(t, network)
		box := node.NewSandbox(t)
		// Closing first leaves the port in TIME_WAIT.
		box.Output(t, "python3", "-c", `
import socket, sys
host, port = sys.argv[1].split(":")
server = socket.socket(); server.bind((host, int(port))); server.listen()
client = socket.create_connection((host, port)); server.accept()[0].close(); client.recv(1)`, guestwire.RelayAddress)
		command := script(`print(get("http://api.example.test/"), "[" in os.environ["no_proxy"])`)
		command.Environment = map[string]string{"http_proxy": "http://127.0.0.1:1"}
		if result := box.Execute(t, command); string(result.Stdout) != "hello False\n" {
			t.Error(product.Describe(result))
		}
	})
}
