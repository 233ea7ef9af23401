// Package telemetry watches a real server and node as an operator would: through
// Prometheus and promtool, a collector of spans, and the logs.
package telemetry
