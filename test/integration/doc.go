// Package integration holds the slow tests, behind the build tag integration.
package integration
