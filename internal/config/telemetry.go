package config

import (
	"cmp"
	"errors"
	"net/url"
	"strings"
)

func (s *Settings) checkTelemetry() error {
	return cmp.Or(
		oneOf(s, "telemetry.log_format", s.Telemetry.LogFormat, "text", "json"),
		oneOf(s, "telemetry.log_level", s.Telemetry.LogLevel, "debug", "info", "warn", "error"),
		s.Blame("telemetry.traces.endpoint", checkCollector(s.Telemetry.Traces.Endpoint)),
		s.countIn("telemetry.traces.sample_percent", s.Telemetry.Traces.SamplePercent, 0, 100),
	)
}

// checkCollector refuses a login, since a node gets the URL and may hold no secret.
func checkCollector(endpoint string) error {
	parsed, err := url.Parse(endpoint)
	if endpoint != "" && (err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" || parsed.User != nil || strings.ContainsAny(endpoint, "?# ")) {
		return errors.New("telemetry.traces.endpoint is not a plain URL; write it like http://collector.internal:4318, with no login or query")
	}
	return nil
}
