// Package installed tests the chart through its API, from inside a cluster that
// package kubernetes has started.
package installed
