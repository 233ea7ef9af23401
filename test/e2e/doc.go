// Package e2e tests the four programs together, on real gVisor: the ports'
// contracts, what users of other sandboxes have reported, and what is left
// after every way of ending.
package e2e
