// Package server tests one real `glovebox serve`, on real gVisor, through plain
// HTTP. Every JSON reply that any of its tests gets is also held to the server's
// own OpenAPI document.
package server
