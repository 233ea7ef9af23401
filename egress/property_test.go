package egress

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// The oracle works on the lists of labels that names are spelled from, and on
// addresses whose verdicts are written here, so it shares no code with the package.
var (
	labelSpellings = map[string][]string{
		"a":             {"a", "A", "ａ"},
		"b":             {"b", "B"},
		"xn--bcher-kva": {"bücher", "BÜCHER", "xn--bcher-kva", "XN--BCHER-KVA"},
		"example":       {"example", "Example"},
		"com":           {"com", "COM"},
		"*":             {"*"},
	}
	addressVerdicts = map[string]Reason{
		publicAddress: Listed, "::ffff:203.0.113.8": Listed, "2001:db8::7": Listed,
		"10.0.0.1": PrivateAddress, "::ffff:127.0.0.1": LoopbackAddress, "169.254.7.7": LinkLocalAddress, "2002::1": ReservedAddress,
	}
)

type rule struct {
	labels []string
	port   int
}

func oracle(mode Mode, rules []rule, asked rule, answer []string) Reason {
	if mode != Allowlist {
		return EgressDenied
	}
	verdict := HostNotAllowed
	for _, r := range rules {
		if slices.EqualFunc(r.labels, asked.labels, func(a, b string) bool { return a == "*" || a == b }) {
			if verdict = PortNotAllowed; r.port == asked.port {
				verdict = Listed
				break
			}
		}
	}
	if verdict == Listed && len(answer) == 0 {
		return LookupFailed
	}
	for _, address := range answer {
		if verdict == Listed {
			verdict = addressVerdicts[address]
		}
	}
	return verdict
}

func drawRule(t *rapid.T) rule {
	labels := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "xn--bcher-kva", "b"}), 0, 2).Draw(t, "labels")
	return rule{append(labels, "example", "com"), rapid.SampledFrom([]int{443, 80}).Draw(t, "port")}
}

func spell(t *rapid.T, labels []string) string {
	var spelled []string
	for _, label := range labels {
		spelled = append(spelled, rapid.SampledFrom(labelSpellings[label]).Draw(t, "spelling"))
	}
	return strings.Join(spelled, ".") + rapid.SampledFrom([]string{"", "."}).Draw(t, "end")
}

// seedRapid makes a run repeatable, unless the command line asks for another.
func seedRapid(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "1000"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			check(t, f.Value.Set(value))
		}
	}
}

func TestProxyAndGuardDecideAlike(t *testing.T) {
	seedRapid(t)
	seen := map[Reason]int{}
	rapid.Check(t, func(r *rapid.T) {
		policy := Policy{Mode: rapid.SampledFrom([]Mode{Allowlist, Allowlist, Allowlist, Allowlist, Deny, ""}).Draw(r, "mode")}
		rules := rapid.SliceOfN(rapid.Custom(drawRule), 0, 12).Draw(r, "rules")
		for _, rule := range rules {
			if len(rule.labels) > 2 && rapid.Bool().Draw(r, "wild") {
				rule.labels[0] = "*"
			}
			policy.Destinations = append(policy.Destinations, Destination{spell(r, rule.labels), []int{rule.port}})
		}
		asked := drawRule(r)
		answer := rapid.SliceOfN(rapid.SampledFrom(slices.Sorted(maps.Keys(addressVerdicts))), 0, 3).Draw(r, "answer")
		want := oracle(policy.Mode, rules, asked, answer)
		seen[want]++

		host := spell(r, asked.labels)
		authority := fmt.Sprint(host, ":", asked.port)
		byProxy := func(request string) func(*Evaluator) Reason {
			return func(e *Evaluator) Reason {
				answer := serveText(t, e, request)
				if strings.HasPrefix(answer, "HTTP/1.1 200 ") {
					return Listed
				}
				_, rest, _ := strings.Cut(answer, reasonHeader+": ")
				reason, _, _ := strings.Cut(rest, "\r\n")
				return Reason(reason)
			}
		}
		for way, decide := range map[string]func(*Evaluator) Reason{
			"CONNECT":    byProxy(connectRequest(authority)),
			"plain HTTP": byProxy(fmt.Sprintf("GET http://%s/ HTTP/1.1\r\nHost: %s:%d\r\n\r\n", authority, spell(r, asked.labels), asked.port)),
			"Decide":     func(e *Evaluator) Reason { return e.Decide(t.Context(), host, asked.port).Reason },
			"the guard": func(e *Evaluator) Reason {
				body, err := get(t.Context(), e, "http://"+authority)
				if refusal, ok := errors.AsType[*Error](err); ok {
					return refusal.Decision.Reason
				} else if body != "ok" {
					r.Fatalf("the guard got %q, %v", body, err)
				}
				return Listed
			},
		} {
			w := &world{answer: answering(answer...), serve: replying(okResponse)}
			if got := decide(mustNew(t, policy, w.options())); got != want {
				r.Fatalf("%s gave %s for %s, want %s", way, got, authority, want)
			}
			var lookups []string
			if want != EgressDenied && want != HostNotAllowed && want != PortNotAllowed {
				lookups = []string{strings.Join(asked.labels, ".")}
			}
			if !slices.Equal(w.lookups, lookups) || (len(w.dials) > 0) != (want == Listed && way != "Decide") {
				r.Fatalf("%s looked up %q and dialled %q, for %s", way, w.lookups, w.dials, want)
			}
			for _, dialled := range w.dials {
				if !slices.ContainsFunc(addresses(answer...), func(address netip.Addr) bool {
					return netip.AddrPortFrom(address.Unmap(), uint16(asked.port)).String() == dialled
				}) {
					r.Fatalf("%s dialled %s, which is not in the answer", way, dialled)
				}
			}
		}
	})
	for _, reason := range []Reason{Listed, EgressDenied, HostNotAllowed, PortNotAllowed, LookupFailed, PrivateAddress} {
		if seen[reason] == 0 {
			t.Errorf("no case gave %s, of %v", reason, seen)
		}
	}
}
