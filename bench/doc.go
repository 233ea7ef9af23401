// Package bench measures Glovebox beside a peer, in the same run. `make bench`
// runs it. Each benchmark takes its own samples, and reports only the figures
// that it names.
package bench
