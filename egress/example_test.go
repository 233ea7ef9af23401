package egress_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"

	"github.com/glovebox-sh/glovebox/egress"
)

var policy = egress.Policy{
	Mode:         egress.Allowlist,
	Destinations: []egress.Destination{{Host: "*.example.com", Ports: []int{80, 443}}},
}

// offline keeps the examples off the network. A real program needs no Lookup or Dial.
func offline() egress.Options {
	return egress.Options{
		Log: slog.New(slog.DiscardHandler),
		Lookup: func(_ context.Context, name string) ([]netip.Addr, error) {
			if name == "db.example.com" {
				return []netip.Addr{netip.MustParseAddr("10.0.0.5")}, nil
			}
			return []netip.Addr{netip.MustParseAddr("203.0.113.7")}, nil
		},
		Dial: func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("offline") },
	}
}

// An evaluator guards a program's own requests, and each redirect that they follow.
func ExampleEvaluator_RoundTrip() {
	server := httptest.NewServer(http.RedirectHandler("http://db.example.com/", http.StatusFound))
	defer server.Close()
	options := offline()
	options.Dial = func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("tcp", server.Listener.Addr().String())
	}

	guard, err := egress.New(policy, options)
	if err != nil {
		log.Panic(err)
	}
	client := &http.Client{Transport: guard}
	_, err = client.Get("http://hooks.example.com/")
	if refusal, ok := errors.AsType[*egress.Error](err); ok {
		fmt.Println(refusal.Decision)
	}
	// Output: refused db.example.com:80 (private_address): the name has a private address
}

func ExampleEvaluator_ServeProxy() {
	proxy, err := egress.New(policy, offline())
	if err != nil {
		log.Panic(err)
	}
	// A real program serves each connection that its listener accepts.
	client, accepted := net.Pipe()
	defer client.Close()
	go proxy.ServeProxy(context.Background(), accepted)

	fmt.Fprint(client, "CONNECT example.net:443 HTTP/1.1\r\n\r\n")
	response, err := http.ReadResponse(bufio.NewReader(client), nil)
	if err != nil {
		log.Panic(err)
	}
	body, _ := io.ReadAll(response.Body)
	fmt.Printf("%s\n%s", response.Status, body)
	// Output:
	// 403 Forbidden (Glovebox: host_not_allowed)
	// Glovebox refused example.net:443 (host_not_allowed): the host is not on the allowlist
}

func ExampleEvaluator_Decide() {
	evaluator, err := egress.New(policy, offline())
	if err != nil {
		log.Panic(err)
	}
	ctx := context.Background()
	fmt.Println(evaluator.Decide(ctx, "API.example.com.", 443))
	fmt.Println(evaluator.Decide(ctx, "api.example.com", 22))
	fmt.Println(evaluator.Decide(ctx, "v2.api.example.com", 443))
	// Output:
	// allowed api.example.com:443 (listed): it is on the allowlist
	// refused api.example.com:22 (port_not_allowed): the host is on the allowlist, but not with this port
	// refused v2.api.example.com:443 (host_not_allowed): the host is not on the allowlist
}

func ExampleNewPublicHTTPS() {
	guard, err := egress.NewPublicHTTPS(egress.OneClickUnsubscribe, offline())
	if err != nil {
		log.Panic(err)
	}
	client := &http.Client{Transport: guard}
	for _, link := range []string{"http://news.example.com/leave", "https://wiki.internal/leave"} {
		_, err := client.Post(link, "application/x-www-form-urlencoded", nil)
		fmt.Println(errors.Unwrap(err))
	}
	// Output:
	// egress: refused news.example.com:80 (one_click_unsubscribe: https_only): only HTTPS on port 443 is allowed
	// egress: refused wiki.internal:443 (one_click_unsubscribe: not_public_name): that is not a name on the Internet
}
