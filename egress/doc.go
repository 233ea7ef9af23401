// Package egress lets a program, or a sandbox, reach named hosts and nothing else.
//
// Start at [New], which turns a [Policy] into an [Evaluator]. An Evaluator is an
// [net/http.RoundTripper] that guards a program's own requests, and it can serve
// as an HTTP proxy for someone else's. [NewPublicHTTPS] makes one that allows
// any public name on port 443.
//
// Every connection takes the same steps:
//
//  1. The name and port must match the rule. A name that doesn't is never looked up.
//  2. The name is resolved, once.
//  3. If any of its addresses is private, reserved or this machine's own, the
//     whole name is refused. Nothing turns this off.
//  4. The checked addresses are dialled, never the name.
//  5. The [Decision] is logged.
//
// An allowlist says where data may go, not what may be sent there. Nor can it
// see inside TLS, so it doesn't stop domain fronting.
//
// What this package exports stays compatible. New reasons, and new fields in
// its structs, may appear.
package egress
