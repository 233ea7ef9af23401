// Package mcp tests `glovebox mcp` and /mcp on real sandboxes, with the official
// TypeScript SDK and conformance suite.
package mcp
