package egress

import (
	"context"
	"net/http"
	"net/netip"
	"testing"
)

func TestRefusedNameIsNeverLookedUp(t *testing.T) {
	for authority, want := range map[string]Reason{
		"other.example.com:80": HostNotAllowed, "api.example.com:81": PortNotAllowed, "203.0.113.7:80": IPAddress, "a..example.org:80": BadHost,
	} {
		w := new(world)
		e := w.evaluator(t)
		_, err := get(t.Context(), e, "http://"+authority)
		wantError(t, err, Refused, want)
		wantAnswer(t, call(t, e).ask(connectRequest(authority)), http.StatusForbidden, want)
		wantAnswer(t, call(t, e).ask("GET http://"+authority+"/ HTTP/1.0\r\n\r\n"), http.StatusForbidden, want)
		w.wantTraffic(t, nil, nil)
		w.wantReasons(t, want, want, want)
	}
}

func TestEachConnectionDialsWhatItsOneLookupGave(t *testing.T) {
	answers := addresses(publicAddress, "10.0.0.1")
	w := &world{serve: replying(okResponse), answer: func(string) (next []netip.Addr) {
		next, answers = answers[:1], answers[1:]
		return next
	}}
	c := call(t, w.evaluator(t))
	wantOK(t, c.ask(getRequest))
	wantAnswer(t, c.ask(getRequest), http.StatusForbidden, PrivateAddress)
	w.wantTraffic(t, []string{listedHost, listedHost}, []string{publicAddress + ":80"})
}

func TestOneDeniedAddressRefusesTheName(t *testing.T) {
	for _, answer := range [][]string{{publicAddress, "10.0.0.1"}, {"10.0.0.1", publicAddress}} {
		w := &world{answer: answering(answer...)}
		e := w.evaluator(t)
		equal(t, "decision", e.Decide(t.Context(), "API.example.com.", 443), Decision{
			Host: listedHost, Port: 443, Outcome: Refused, Reason: PrivateAddress,
			Addresses: addresses(answer...), Address: netip.MustParseAddr("10.0.0.1"),
		})
		wantAnswer(t, call(t, e).ask(connectRequest(listedHost+":443")), http.StatusForbidden, PrivateAddress)
		w.wantTraffic(t, []string{listedHost, listedHost}, nil)
		w.wantReasons(t, PrivateAddress)
	}
}

func TestFailedLookup(t *testing.T) {
	for name, lookup := range map[string]func(context.Context, string) ([]netip.Addr, error){
		"empty":   func(context.Context, string) ([]netip.Addr, error) { return nil, nil },
		"partial": func(context.Context, string) ([]netip.Addr, error) { return addresses(publicAddress), errDead },
		"silent": func(ctx context.Context, _ string) ([]netip.Addr, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		},
	} {
		inBubble(t, name, func(t *testing.T) {
			w := new(world)
			options := w.options()
			options.Lookup = lookup
			wantAnswer(t, call(t, mustNew(t, testPolicy, options)).ask(getRequest), http.StatusBadGateway, LookupFailed)
			w.wantTraffic(t, nil, nil)
		})
	}
}

func TestPublicHTTPSRule(t *testing.T) {
	e, err := NewPublicHTTPS(BrowserResources, new(world).options())
	check(t, err)
	for want, hosts := range map[Reason][]string{
		PublicName:    {"example.com", "a.b.example.co.uk", "me.github.io", "example.co.za", "example.com.np", "пример.рф"},
		NotPublicName: {"localhost", "com", "printer.local", "db.internal", "a.test", "a.corp", "router.home.arpa", "a.onion"},
		IPAddress:     {publicAddress, "[2001:db8::1]"},
	} {
		for _, host := range hosts {
			equal(t, host, e.Decide(t.Context(), host, 443).Reason, want)
		}
	}
	equal(t, "another port", e.Decide(t.Context(), "example.com", 8443).Reason, HTTPSOnly)
	for _, purpose := range []Purpose{"", "Two Words", "a\r\nb"} {
		_, err := NewPublicHTTPS(purpose, Options{})
		mentions(t, err, "write it like")
	}
}

func TestPublicHTTPSRefusalsCarryThePurpose(t *testing.T) {
	for _, purpose := range []Purpose{BrowserResources, OneClickUnsubscribe} {
		w := &world{serve: replying(okResponse)}
		e, err := NewPublicHTTPS(purpose, w.options())
		check(t, err)
		label := Reason(purpose) + ": https_only"
		_, err = get(t.Context(), e, "http://example.com:443/")
		mentions(t, err, string(label))
		wantAnswer(t, call(t, e).ask("GET http://example.com:443/ HTTP/1.0\r\n\r\n"), http.StatusForbidden, label)
		wantAnswer(t, call(t, e).ask("GET https://example.com/ HTTP/1.0\r\n\r\n"), http.StatusForbidden, label)
		w.wantTraffic(t, nil, nil)
		wantAnswer(t, call(t, e).tunnel("example.com:443").ask("GET / HTTP/1.0\r\n\r\n"), http.StatusForbidden, label)

		w.answer = answering("10.0.0.1")
		_, err = get(t.Context(), e, "https://example.com/")
		wantError(t, err, Refused, PrivateAddress)
		w.wantReasons(t, HTTPSOnly, HTTPSOnly, HTTPSOnly, PublicName, HTTPSOnly, PrivateAddress)
		for _, line := range w.lines(t) {
			equal[any](t, "logged purpose", line["purpose"], string(purpose))
		}
	}
}
