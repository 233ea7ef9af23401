// Package gates holds the tests that define the product, one to a file. Each
// first proves that its probe can succeed, so that none can pass by being blind.
// A probe looks only for canaries that its own test has planted.
package gates
