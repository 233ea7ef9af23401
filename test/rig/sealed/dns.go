//go:build linux

package sealed

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/miekg/dns"
)

// DNS is the sealed network's name server. It knows only the names that the
// test sets, lets nothing be cached, and forwards nothing. Names compare
// without case or a trailing dot.
type DNS struct {
	mu      sync.Mutex
	records map[string]*record
	queries []Query
}

// A Query is a question that the server was asked.
type Query struct {
	Name string // in lower case, with no trailing dot
	Type string // such as "A" or "AAAA"
}

type record struct {
	answers [][]netip.Addr
	// One look-up asks for A and for AAAA, so each type is counted by itself.
	asked map[uint16]int
}

// Set makes name resolve to addresses, IPv4 or IPv6, in place of whatever it
// did before. A real metadata address fails tb.
func (d *DNS) Set(tb testing.TB, name string, addresses ...string) {
	tb.Helper()
	d.SetSequence(tb, name, addresses)
}

// SetSequence is like [DNS.Set], but each look-up gets the next of the
// answers, as in a rebinding attack. The last one repeats.
func (d *DNS) SetSequence(tb testing.TB, name string, first []string, later ...[]string) {
	tb.Helper()
	entry := &record{asked: map[uint16]int{}}
	for _, texts := range append([][]string{first}, later...) {
		var answer []netip.Addr
		for _, text := range texts {
			address, err := netip.ParseAddr(text)
			if err == nil {
				err = refuseMetadata(address)
			}
			if err != nil {
				tb.Fatalf("sealed: set %s: %v", name, err)
			}
			answer = append(answer, address)
		}
		entry.answers = append(entry.answers, answer)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.records[canonical(name)] = entry
}

// Queries returns the questions so far, oldest first. Each is logged before it
// is answered.
func (d *DNS) Queries() []Query {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.queries)
}

func startDNS(tb testing.TB, network *Network) *DNS {
	tb.Helper()
	d := &DNS{records: map[string]*record{}}
	address := net.JoinHostPort(gatewayAddress, "53")
	var udp, tcp dns.Server
	err := network.inFarNamespace(func() (err error) {
		if udp.PacketConn, err = net.ListenPacket("udp", address); err != nil {
			return err
		}
		tcp.Listener, err = net.Listen("tcp", address)
		return err
	})
	if err != nil {
		tb.Fatalf("sealed: listen for DNS: %v", err)
	}

	for _, server := range []*dns.Server{&udp, &tcp} {
		started, stopped := make(chan struct{}), make(chan error, 1)
		server.Handler = dns.HandlerFunc(d.serve)
		server.NotifyStartedFunc = func() { close(started) }
		go func() { stopped <- server.ActivateAndServe() }()
		select {
		case <-started:
		case err := <-stopped:
			tb.Fatalf("sealed: serve DNS: %v", err)
		}
		tb.Cleanup(func() {
			if err := errors.Join(server.Shutdown(), <-stopped); err != nil {
				tb.Errorf("sealed: serve DNS: %v", err)
			}
		})
	}
	return d
}

// serve sees only requests with one question; the server rejects the rest.
func (d *DNS) serve(w dns.ResponseWriter, request *dns.Msg) {
	question := request.Question[0]
	reply := new(dns.Msg).SetReply(request)
	reply.Authoritative, reply.RecursionAvailable = true, true

	addresses, known := d.lookUp(question)
	if !known {
		reply.Rcode = dns.RcodeNameError
	}
	header := dns.RR_Header{Name: question.Name, Rrtype: question.Qtype, Class: dns.ClassINET}
	for _, address := range addresses {
		switch {
		case question.Qtype == dns.TypeA && address.Is4():
			reply.Answer = append(reply.Answer, &dns.A{Hdr: header, A: address.AsSlice()})
		case question.Qtype == dns.TypeAAAA && address.Is6():
			reply.Answer = append(reply.Answer, &dns.AAAA{Hdr: header, AAAA: address.AsSlice()})
		}
	}
	if w.LocalAddr().Network() == "udp" {
		reply.Truncate(dns.MinMsgSize)
	}
	_ = w.WriteMsg(reply) // The client may have given up.
}

func (d *DNS) lookUp(question dns.Question) (addresses []netip.Addr, known bool) {
	name := canonical(question.Name)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.queries = append(d.queries, Query{Name: name, Type: dns.Type(question.Qtype).String()})
	entry, known := d.records[name]
	if !known {
		return nil, false
	}
	turn := min(entry.asked[question.Qtype], len(entry.answers)-1)
	entry.asked[question.Qtype]++
	return entry.answers[turn], true
}

func canonical(name string) string {
	return strings.ToLower(strings.TrimSuffix(name, "."))
}
