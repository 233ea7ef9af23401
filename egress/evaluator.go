package egress

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const lookupTimeout = 15 * time.Second

// Options say where an evaluator stands. None of them can allow more than its
// rule does. The zero Options use this machine's resolver and network.
type Options struct {
	// DeniedAddresses add to those that are always denied.
	DeniedAddresses []netip.Prefix
	// ParentProxy is an HTTP proxy, as HOST:PORT, through which every connection
	// is made. It alone may have a private address. It is asked to CONNECT to the
	// checked address, and is never given the name.
	ParentProxy string

	// Log gets one line for each decision. The default is [slog.Default].
	Log *slog.Logger
	// OnDecision is told of each too, with the context of the request or of
	// [Evaluator.ServeProxy]. Calls may overlap.
	OnDecision func(context.Context, Decision)

	// Lookup replaces the system's resolver. Its answers are checked all the same.
	Lookup func(ctx context.Context, name string) ([]netip.Addr, error)
	// Dial replaces the system's dialer. It is given only checked addresses, and ParentProxy.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// TLS configures [Evaluator.RoundTrip], say with a private CA. Its ServerName is ignored.
	TLS *tls.Config
}

// Evaluator enforces one rule. It is safe for concurrent use, and holds nothing
// open between calls.
type Evaluator struct {
	judgeName func(name string, port int) Reason
	purpose   Purpose
	options   Options
	transport *http.Transport

	// These bound the proxy's clients, together.
	connections atomic.Int64
	requests    *rate.Limiter
}

// New returns an evaluator of the policy, which it copies.
func New(policy Policy, options Options) (*Evaluator, error) {
	list, err := policy.compile()
	if err != nil {
		return nil, err
	}
	return newEvaluator(list.judge, "", options)
}

// Purpose says what an evaluator from [NewPublicHTTPS] is for. Its log lines and
// refusals carry it. It is up to 64 of a-z, 0-9 and _.
type Purpose string

// Some purposes.
const (
	BrowserResources    Purpose = "browser_resources"
	OneClickUnsubscribe Purpose = "one_click_unsubscribe"
)

var purposePattern = regexp.MustCompile(`^[a-z0-9_]+$`)

// NewPublicHTTPS returns an evaluator that allows HTTPS on port 443 to any name
// under a public top-level domain, with the usual check of its addresses. As a
// proxy it takes only CONNECT. No [Policy] can select this rule.
func NewPublicHTTPS(purpose Purpose, options Options) (*Evaluator, error) {
	if len(purpose) > 64 || !purposePattern.MatchString(string(purpose)) {
		return nil, fmt.Errorf("the purpose is %.80q; write it like %q", purpose, BrowserResources)
	}
	return newEvaluator(func(name string, port int) Reason {
		switch {
		case !looksPublic(name):
			return NotPublicName
		case port != 443:
			return HTTPSOnly
		}
		return PublicName
	}, purpose, options)
}

func (e *Evaluator) httpsOnly() bool { return e.purpose != "" }

func newEvaluator(judgeName func(string, int) Reason, purpose Purpose, options Options) (*Evaluator, error) {
	if slices.ContainsFunc(options.DeniedAddresses, func(prefix netip.Prefix) bool { return !prefix.IsValid() }) {
		return nil, errors.New("a denied address range is not valid; make each with netip.ParsePrefix")
	}
	if err := checkParent(options.ParentProxy); err != nil {
		return nil, err
	}
	options.DeniedAddresses = slices.Clone(options.DeniedAddresses)
	if options.Lookup == nil {
		options.Lookup = func(ctx context.Context, name string) ([]netip.Addr, error) {
			// The dot keeps the machine's search domains from being tried.
			return net.DefaultResolver.LookupNetIP(ctx, "ip", name+".")
		}
	}
	if options.Dial == nil {
		options.Dial = new(net.Dialer).DialContext
	}
	e := &Evaluator{judgeName: judgeName, purpose: purpose, options: options, requests: rate.NewLimiter(requestsPerSecond, requestBurst)}
	e.transport = newTransport(options.TLS)
	return e, nil
}

// Decide says what would become of a connection, as far as that can be known
// without making it. It logs nothing.
func (e *Evaluator) Decide(ctx context.Context, host string, port int) Decision {
	d, _ := e.resolve(ctx, e.match(host, port)) // The decision says that the lookup failed.
	return d
}

// match is the first step, which touches no network.
func (e *Evaluator) match(host string, port int) Decision {
	name, err := canonicalHost(host)
	d := Decision{Host: name, Port: port, Purpose: e.purpose}
	if err != nil {
		d.Host = strings.ToValidUTF8(host[:min(len(host), 253)], "?")
	}
	switch {
	case errors.Is(err, errAddress):
		return d.because(Refused, IPAddress)
	case err != nil || port < 1 || port > 65535:
		return d.because(Refused, BadHost)
	}
	reason := e.judgeName(name, port)
	if reason != Listed && reason != PublicName {
		return d.because(Refused, reason)
	}
	return d.because(Allowed, reason)
}

// resolve looks up a name that is allowed so far, and checks every address.
func (e *Evaluator) resolve(ctx context.Context, d Decision) (Decision, error) {
	if d.Outcome != Allowed {
		return d, nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	addresses, lookupErr := e.options.Lookup(ctx, d.Host)
	own, ownErr := ownAddresses()
	if err := errors.Join(lookupErr, ownErr); err != nil || len(addresses) == 0 {
		return d.because(Failed, LookupFailed), err
	}
	for _, address := range addresses {
		d.Addresses = append(d.Addresses, address.Unmap())
	}
	for _, address := range d.Addresses {
		if reason, denied := judgeAddress(address, own, e.options.DeniedAddresses); denied {
			d.Address = address
			return d.because(Refused, reason), nil
		}
	}
	return d, nil
}

// connect takes the remaining steps for a decision from match. It is the only
// way to the network.
func (e *Evaluator) connect(ctx context.Context, d Decision) (net.Conn, Decision, *Error) {
	d, err := e.resolve(ctx, d)
	if d.Outcome != Allowed {
		return nil, d, e.reject(ctx, d, err)
	}
	conn, address, err := e.dialAny(ctx, d.Addresses, d.Port)
	if err != nil {
		return nil, d, e.reject(ctx, d.because(Failed, Unreachable), err)
	}
	d.Address = address
	e.record(ctx, d, nil)
	return conn, d, nil
}
