//go:build linux

package product

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
)

// Metrics is one reading of /metrics, by each series as it is written there.
type Metrics map[string]float64

// Metrics takes a reading.
func (c *Caller) Metrics(tb testing.TB) Metrics {
	tb.Helper()
	m := Metrics{}
	for line := range strings.Lines(string(c.Expect(tb, http.StatusOK, "GET /metrics", nil))) {
		if space := strings.LastIndex(line, " "); !strings.HasPrefix(line, "#") {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[space:]), 64)
			must(tb, err)
			m[line[:space]] = value
		}
	}
	return m
}

// Sum adds up the series of a name that have all of the labels, each written like reason="MEMORY".
func (m Metrics) Sum(name string, labels ...string) (sum float64) {
	for series, value := range m {
		own, has, _ := strings.Cut(series, "{")
		matches := own == name
		for _, label := range labels {
			matches = matches && strings.Contains(has, label)
		}
		if matches {
			sum += value
		}
	}
	return sum
}
