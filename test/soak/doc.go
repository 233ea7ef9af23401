// Package soak runs the long test of faults. `make soak` is its full form.
package soak
