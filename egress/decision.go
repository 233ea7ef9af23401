package egress

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strconv"
)

// Reason says why a connection was allowed, was refused or failed. Its values
// are stable, for logs and metrics.
type Reason string

// Reasons to allow.
const (
	Listed     Reason = "listed"
	PublicName Reason = "public_name"
)

// Reasons to refuse a name, before it is looked up.
const (
	EgressDenied   Reason = "egress_denied"
	BadHost        Reason = "bad_host"
	IPAddress      Reason = "ip_address"
	HostNotAllowed Reason = "host_not_allowed"
	PortNotAllowed Reason = "port_not_allowed"
	NotPublicName  Reason = "not_public_name"
)

// Reasons to refuse a name for one of its addresses.
const (
	PrivateAddress   Reason = "private_address"
	LinkLocalAddress Reason = "link_local_address"
	MetadataAddress  Reason = "metadata_address"
	LoopbackAddress  Reason = "loopback_address"
	ReservedAddress  Reason = "reserved_address"
	OwnAddress       Reason = "own_address"
	// DeniedAddress is for [Options.DeniedAddresses].
	DeniedAddress Reason = "denied_address"
)

// Reasons to refuse what a client sent.
const (
	SNIMismatch         Reason = "sni_mismatch"
	HostMismatch        Reason = "host_mismatch"
	UnsupportedProtocol Reason = "unsupported_protocol"
	HTTPSOnly           Reason = "https_only"
	MalformedRequest    Reason = "malformed_request"
	HeaderTooLarge      Reason = "header_too_large"
	TooManyConnections  Reason = "too_many_connections"
)

// Reasons for which an allowed name could not be reached.
const (
	LookupFailed Reason = "lookup_failed"
	Unreachable  Reason = "unreachable"
)

var explanations = map[Reason]string{
	Listed:              "it is on the allowlist",
	PublicName:          "it is a public name",
	EgressDenied:        "the policy allows no host",
	BadHost:             "that is not a host name and a port",
	IPAddress:           "an IP address is never allowed, only a name",
	HostNotAllowed:      "the host is not on the allowlist",
	PortNotAllowed:      "the host is on the allowlist, but not with this port",
	NotPublicName:       "that is not a name on the Internet",
	PrivateAddress:      "the name has a private address",
	LinkLocalAddress:    "the name has a link-local address",
	MetadataAddress:     "the name has the address of a cloud's metadata service",
	LoopbackAddress:     "the name has a loopback address",
	ReservedAddress:     "the name has a reserved address",
	OwnAddress:          "the name has an address of the proxy's own machine",
	DeniedAddress:       "the name has an address that the operator denies",
	SNIMismatch:         "the TLS handshake names another host, or none",
	HostMismatch:        "the Host header names another host or port",
	UnsupportedProtocol: "only TLS and HTTP are carried",
	HTTPSOnly:           "only HTTPS on port 443 is allowed",
	MalformedRequest:    "that is not a request to an HTTP proxy",
	HeaderTooLarge:      fmt.Sprintf("the request's header is over %d KiB", maxHeaderBytes>>10),
	TooManyConnections:  fmt.Sprintf("%d connections are open already", maxConnections),
	LookupFailed:        "the name could not be resolved",
	Unreachable:         "none of the name's addresses took a connection",
}

// Outcome is what became of a connection.
type Outcome string

// The outcomes.
const (
	Allowed Outcome = "allowed"
	Refused Outcome = "refused"
	// Failed means that no rule stood in the way, but the network did.
	Failed Outcome = "failed"
)

// Decision is the verdict on one connection.
type Decision struct {
	// Host is in canonical form if it is a name. Otherwise it is the client's own
	// text, cut to 253 bytes of valid UTF-8, and empty if the request was never read.
	Host    string
	Port    int
	Outcome Outcome
	Reason  Reason
	// Addresses are all that the name resolved to, if it was looked up.
	Addresses []netip.Addr
	// Address is the one that was connected to, or the one that was denied.
	Address netip.Addr
	// Purpose is set by an evaluator from [NewPublicHTTPS].
	Purpose Purpose
}

func (d Decision) because(outcome Outcome, reason Reason) Decision {
	d.Outcome, d.Reason = outcome, reason
	return d
}

// String explains the decision in one line. It names no address, so that it
// can be shown to a client that must learn nothing of the network.
func (d Decision) String() string {
	subject := "a connection"
	if d.Host != "" {
		subject = net.JoinHostPort(d.Host, strconv.Itoa(d.Port))
		if !namePattern.MatchString(d.Host) {
			subject = strconv.QuoteToASCII(subject)
		}
	}
	verb := map[Outcome]string{Allowed: "allowed", Refused: "refused", Failed: "could not reach"}[d.Outcome]
	return fmt.Sprintf("%s %s (%s): %s", verb, subject, d.label(), cmp.Or(explanations[d.Reason], "no more is known"))
}

// label is the reason, with the purpose if there is one.
func (d Decision) label() string {
	if d.Purpose != "" {
		return string(d.Purpose) + ": " + string(d.Reason)
	}
	return string(d.Reason)
}

// Error is the error for a connection that was refused, or that failed.
type Error struct {
	Decision Decision
	// Err is the network's error behind [Failed].
	Err error
}

func (e *Error) Error() string {
	if e.Err != nil {
		return fmt.Sprintf("egress: %s: %v", e.Decision, e.Err)
	}
	return "egress: " + e.Decision.String()
}

// Unwrap returns the network's error, if any.
func (e *Error) Unwrap() error { return e.Err }

// record gives a decision its one log line, whose fields never change.
func (e *Evaluator) record(ctx context.Context, d Decision, cause error) {
	address, _ := d.Address.MarshalText() // It can't fail, and is empty for no address.
	fields := []any{"host", d.Host, "port", d.Port, "address", string(address), "outcome", d.Outcome, "reason", d.Reason}
	if d.Purpose != "" {
		fields = append(fields, "purpose", d.Purpose)
	}
	if cause != nil {
		fields = append(fields, "error", cause)
	}
	cmp.Or(e.options.Log, slog.Default()).InfoContext(ctx, "egress", fields...)
	if e.options.OnDecision != nil {
		e.options.OnDecision(ctx, d)
	}
}

// reject records a decision against a connection, and returns its error.
func (e *Evaluator) reject(ctx context.Context, d Decision, cause error) *Error {
	e.record(ctx, d, cause)
	return &Error{Decision: d, Err: cause}
}
