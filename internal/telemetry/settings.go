// Package telemetry is what control and the node have in common in being watched:
// their logs, and the request id and the trace that follow a call from one to the other.
package telemetry

// Settings are the operator's. They hold no secret, and a node gets them whole.
type Settings struct {
	LogFormat string `yaml:"log_format" json:"log_format"`
	LogLevel  string `yaml:"log_level" json:"log_level"`
	// MetricsTenant is the operator's own, and the only one that may read /metrics.
	MetricsTenant string `yaml:"metrics_tenant" json:"-"`
	Traces        Traces `yaml:"traces" json:"traces"`
}

// Traces says where spans go.
type Traces struct {
	// Endpoint is that of a collector which takes OTLP over HTTP, or is empty for no traces.
	Endpoint string `yaml:"endpoint" json:"endpoint"`
	// SamplePercent is the share of requests that control traces. A node follows it.
	SamplePercent int64 `yaml:"sample_percent" json:"sample_percent"`
}
