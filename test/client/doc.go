// Package client tests the Go client against a real server.
package client
