// Package kubernetes installs the chart on a gVisor cluster and on a runc cluster,
// and runs the contract, the gates and package installed against each.
package kubernetes
