// Package client runs untrusted code on a Glovebox server.
//
// Start at [FromEnvironment] or [New]. [Client.Conversation] gives a [Sandbox]
// that the server starts on first use, and [Sandbox.Run] runs a command in it:
//
//	c, err := client.FromEnvironment()
//	...
//	result, err := c.Conversation("chat-1").Run(ctx, client.Command{Python: "print(6 * 7)"})
//
// A command that fails or is killed has a [Result] like any other. An error means
// that the server refused or could not be reached; see [Error]. Output and paths
// are exact bytes. They need not be UTF-8, and the sandbox chose them, so check a
// path before using it on this machine.
//
// Where the policy allows it, [Sandbox.Start] starts a background process or a
// terminal, and [Sandbox.RunCell] runs Python in an interpreter that keeps its state.
//
// # Retries
//
// A request is sent again if its reply is lost or the server is unavailable, but
// only if a repeat can't take effect twice. Commands and creates go under an
// Idempotency-Key for that reason, and a broken stream of output resumes where it
// stopped. These are sent once: uploads, imports, links, a process's input, updates
// of configurations, and deletions by a name that something else may since have
// taken. Nothing has a time-out but that of its context. See [WithRetries].
//
// # Compatibility
//
// What is exported stays. Structs may gain fields, so name the fields in a literal.
// A newer server may send states, reasons and codes that aren't listed here, which
// arrive as they are. Unknown events are skipped, and unknown fields are left to
// the JSON method that each record has. The text of an error may change; its
// [Code] doesn't.
package client
